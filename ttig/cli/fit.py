"""`ttig fit`."""

import argparse

from ttig import api
from ttig.cli.arguments import Commands, add_command, add_config, add_path
from ttig.cli.data import add_mask_options, add_reading_options


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "fit", fit, "ttig fit --source photos/manifest.csv --workdir WORK")
    add_path(parser, "--source", "a manifest, a folder of photos in a form of docs/data.md, or a prepared data set")
    add_path(parser, "--workdir", "where data, encoders, run, model and samples.png go")
    add_config(parser, default="photos64")
    parser.add_argument("--init-from", metavar="MODEL_OR_RUN", help="fine-tune this instead of starting from nothing")
    add_reading_options(parser)
    add_mask_options(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a model or sheet that fit did not write")


def fit(args: argparse.Namespace) -> None:
    """Turns photos into a model: prepares, pre-trains, trains, scores and exports. Rerun it to resume."""
    api.fit(
        args.source,
        args.workdir,
        config=args.config,
        overrides=args.overrides,
        init_from=args.init_from,
        skip_faulty=args.skip_faulty,
        mask_frame=args.mask_frame,
        background=args.background,
        fill_masks=args.fill_masks,
        overwrite=args.overwrite,
    )
