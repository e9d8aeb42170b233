"""`ttig pretrain`, `ttig train` and `ttig export`."""

import argparse

from ttig.cli.arguments import Commands, add_command, add_config, add_hosts, add_path, add_step, start_jax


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
    from ttig import config

    settings = config.load(args.config, args.overrides)  # Before the slow imports, so that a typo fails at once.
    start_jax(args, catch_sigterm=True)
    from ttig.training.pretrain import pretrain

    pretrain(settings, args.data, args.workdir, args.init_from, args.profile)


def train(args: argparse.Namespace) -> None:
    """Trains the GAN. Rerun it to resume."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    start_jax(args, catch_sigterm=True, training=settings)
    from ttig.training.train import train

    train(settings, args.data, args.encoders, args.workdir, args.init_from, args.profile)


def export(args: argparse.Namespace) -> None:
    """Writes a run's generator as a model that samples on its own, with a model card."""
    from ttig.reports import card
    from ttig.storage import runs

    model = runs.model_at(args.workdir, args.step)
    model.save(args.out, card.write_up(model, args.workdir))
    print(f"Wrote the model of step {model.step:,} to {args.out}.")
