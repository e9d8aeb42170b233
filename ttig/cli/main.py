"""Parses the command line, and turns a user's mistake into a short message."""

import argparse
import contextlib
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence

from ttig.cli import cluster, data, evaluation, quickstart, sampling, training
from ttig.errors import Preempted, UserError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "ttig", description="Paint a mask, type a caption, get an image that follows both."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (quickstart, data, training, evaluation, sampling, cluster):
        module.add_commands(commands)
    args, overrides = parser.parse_known_args(argv)
    if overrides and "config" not in args:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    args.overrides = overrides
    _quieten_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log in a narrow encoding must not end the command.
        sys.stdout.reconfigure(errors="replace")
    try:
        with _leaving_if_a_host_is_lost(args):
            args.run(args)
    except (UserError, OSError) as error:
        print(f"ttig: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if error.name not in cluster.TRAINING_MODULES:
            raise
        print(f'ttig: This command needs {error.name}. In the checkout, run: pip install ".[train]"', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ttig: Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except Preempted as error:
        print(f"ttig: {error}", file=sys.stderr)
        return 128 + signal.SIGTERM
    return 0


def _quieten_libraries() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Decoding does not use it, and it announces itself.
    logging.getLogger("absl").setLevel(logging.CRITICAL)  # Orbax logs a traceback for each error that it raises.

    def report(unraisable: "sys.UnraisableHookArgs") -> None:
        if str(unraisable.exc_value) != "Event loop is closed":  # TensorStore's, for each array of a failed save.
            sys.__unraisablehook__(unraisable)

    sys.unraisablehook = report


@contextlib.contextmanager
def _leaving_if_a_host_is_lost(args: argparse.Namespace) -> Iterator[None]:
    if not (getattr(args, "distributed", False) or getattr(args, "coordinator", None)):
        yield
        return
    import jax

    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        print(
            f"ttig: A step across the hosts failed: {str(error).splitlines()[0]}\nUnless that names another cause, "
            "a host has stopped. The checkpoints are intact: rerun the command on every host to resume.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(os.EX_TEMPFAIL)  # An ordinary exit would wait for the lost host.
