"""Parses the command line, and turns a user's mistake into a short message."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence

from ttig.cli import data, quickstart, sampling, training
from ttig.errors import UserError

_TRAINING_PACKAGES = (
    "array_record",
    "clu",
    "huggingface_hub",
    "pycocotools",
    "tensorflow",
    "tensorflow_datasets",
    "tqdm",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        "ttig", description="Paint a mask, type a caption, get an image that follows both."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (quickstart, data, training, sampling):
        module.add_commands(commands)
    args, overrides = parser.parse_known_args(argv)
    if overrides and "config" not in args:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    args.overrides = overrides
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # Decoding does not use it, and it announces itself.
    logging.getLogger("absl").setLevel(logging.ERROR)  # Orbax and TFDS warn about their own internals.
    try:
        args.run(args)
    except (UserError, OSError) as error:
        print(f"ttig: {error}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_PACKAGES:
            raise
        print(f'ttig: This command needs {error.name}. In the checkout, run: pip install ".[train]"', file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ttig: Interrupted.", file=sys.stderr)
        return 130
    return 0
