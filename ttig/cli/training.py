"""`ttig pretrain`, `ttig train` and `ttig export`."""

import argparse
from typing import Any

from ttig import api
from ttig.cli.arguments import Commands, add_command, add_config, add_hosts, add_path, add_step, join_hosts


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "pretrain", pretrain, "ttig pretrain --config toy --data DATA --workdir ENCODERS")
    add_config(parser)
    add_path(parser, "--data", "a folder written by `ttig prepare`")
    add_path(parser, "--workdir", "where the encoders go")
    add_path(
        parser, "--init-from", "encoders to fine-tune, or their run or model; the vocabulary grows", required=False
    )
    _add_run_options(parser)

    example = "ttig train --config toy --data DATA --encoders ENCODERS --workdir RUN --config.train.steps=100"
    parser = add_command(commands, "train", train, example)
    add_config(parser)
    add_path(parser, "--data", "a folder written by `ttig prepare`")
    add_path(parser, "--encoders", "the workdir of `ttig pretrain`")
    add_path(parser, "--workdir", "where checkpoints, summaries and previews go")
    add_path(
        parser, "--init-from", "a run or model to fine-tune: its weights start this one, at step 0", required=False
    )
    _add_run_options(parser)

    parser = add_command(commands, "export", export, "ttig export --workdir RUN --out MODEL")
    add_path(parser, "--workdir", "the workdir of `ttig train`")
    add_path(parser, "--out", "a new folder for the model")
    add_step(parser)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", action="store_true", help="trace five steps into the workdir's summaries")
    add_hosts(parser)


def pretrain(args: argparse.Namespace) -> None:
    """Trains the text and image encoders. Rerun it to resume."""
    api.pretrain(args.data, args.workdir, **_run_options(args))


def train(args: argparse.Namespace) -> None:
    """Trains the GAN. Rerun it to resume."""
    api.train(args.data, args.encoders, args.workdir, **_run_options(args))


def export(args: argparse.Namespace) -> None:
    """Writes a run's generator as a model that samples on its own, with a model card."""
    api.export(args.workdir, args.out, step=args.step)


def _run_options(args: argparse.Namespace) -> dict[str, Any]:
    from ttig import config

    settings = config.load(args.config, args.overrides)  # So that a typo does not wait for the other hosts.
    join_hosts(args, catch_sigterm=True)
    return {"config": settings, "init_from": args.init_from, "profile": args.profile}
