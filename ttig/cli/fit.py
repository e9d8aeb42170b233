"""`ttig fit`."""

import argparse

from ttig.cli import arguments
from ttig.cli.arguments import Commands, add_command, add_config, add_path
from ttig.cli.data import STORED_SIZE, add_reading_options


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "fit", fit, "ttig fit --source photos/manifest.csv --workdir WORK")
    add_path(parser, "--source", "a manifest, a folder of photos in a form of docs/data.md, or a prepared data set")
    add_path(parser, "--workdir", "where data, encoders, run, model and samples.png go")
    add_config(parser, default="photos64")
    parser.add_argument("--init-from", metavar="MODEL_OR_RUN", help="fine-tune this instead of starting from nothing")
    add_reading_options(parser)
    arguments.add_background(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a model or sheet that fit did not write")


def fit(args: argparse.Namespace) -> None:
    """Turns photos into a model: prepares, pre-trains, trains, scores and exports. Rerun it to resume."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    arguments.start_jax(args, training=settings)
    from ttig.storage import hub
    from ttig.training import fit

    # Photos are stored larger than the crops need, if they can be, so that JPEG's losses do not show.
    size = max(STORED_SIZE, round(settings.generator.image_size * settings.data.zoom))
    photos = fit.Photos(args.source, size, args.skip_faulty, args.mask_frame, args.background)
    parent = hub.model_folder(args.init_from) if args.init_from else None
    fit.fit(settings, photos, args.workdir, parent, args.overwrite)
