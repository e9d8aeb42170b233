"""Parses the command line, and turns a user's mistake into a short message."""

import argparse
import contextlib
import io
import logging
import os
import runpy
import signal
import sys
from collections.abc import Iterator, Sequence

import ttig
from ttig.cli import arguments, cluster, data, evaluation, fit, quickstart, sampling, training
from ttig.errors import Preempted, UserError, as_os_errors
from ttig.runtime import process


def make_parser() -> argparse.ArgumentParser:
    example = 'ttig sample --mask mask.png --caption "a flower with yellow petals" --out flower.png\n  ttig demo'
    parser = argparse.ArgumentParser("ttig", **arguments.described(ttig.__doc__, example))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (quickstart, fit, sampling, data, training, evaluation, cluster):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = make_parser()
    args, overrides = parser.parse_known_args(argv)
    if overrides and "config" not in args:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    args.overrides = overrides
    _quieten_libraries()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log in a narrow encoding must not end the command.
        sys.stdout.reconfigure(errors="replace")
    try:
        with process.as_command(), process.naming_missing_extras(), as_os_errors(), _leaving_if_a_host_is_lost(args):
            for file in args.plugin:
                _run_plugin(file)
            args.run(args)
    except UserError as error:
        print(f"ttig: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        where = f"Cannot use {error.filename}: " if error.filename else ""
        print(f"ttig: {where}{error.strerror or error}.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ttig: Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    except Preempted as error:
        print(f"ttig: {error}", file=sys.stderr)
        return 128 + error.by
    return 0


def _run_plugin(file: str) -> None:
    """A fault in its code is shown with its traceback, which its author needs."""
    if not os.path.isfile(path := os.path.expanduser(file)):
        raise UserError(f"--plugin {file} is not a file. Name the Python file that adds to ttig.")
    runpy.run_path(path, run_name="ttig_plugin")


def _quieten_libraries() -> None:
    process.quieten_libraries()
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
    from ttig.runtime import hosts

    try:
        yield
    except Exception as error:
        if not hosts.is_failed_program(error):
            raise
        print(
            f"ttig: A step across the hosts failed: {str(error).splitlines()[0]}\nUnless that names another cause, "
            "a host has stopped. The checkpoints are intact: rerun the command on every host to resume.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(os.EX_TEMPFAIL)  # An ordinary exit would wait for the lost host.
