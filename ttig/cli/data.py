"""`ttig prepare` and `ttig inspect`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ttig import api
from ttig.api import STORED_SIZE
from ttig.cli import arguments
from ttig.cli.arguments import Commands, add_command, add_path, described, positive
from ttig.errors import UserError

if TYPE_CHECKING:
    from ttig.data.source import Source

TOY_SCENES = (4096, 256)

_SHEET = "inspect.png"


def add_commands(commands: Commands) -> None:
    description = "Writes a data set for pretrain and train."
    parser = commands.add_parser("prepare", help=description, **described(description, "ttig prepare toy --out DATA"))
    sources = parser.add_subparsers(title="sources", metavar="SOURCE", required=True)
    parser = add_command(sources, "toy", prepare_toy, "ttig prepare toy --out DATA")
    add_path(parser, "--out", "a new folder for the data set")
    for split, count in zip(("train", "val"), TOY_SCENES, strict=True):
        parser.add_argument(f"--{split}-scenes", type=positive, default=count, metavar="N", help=f"(default: {count})")

    parser = add_command(
        sources, "coco", prepare_coco, "ttig prepare coco --source COCO --out DATA --categories bus,zebra"
    )
    _add_photo_options(parser, "the folder of official COCO, or of a labelling tool's COCO export")
    parser.add_argument(
        "--year", choices=("2014", "2017"), help="if the folder has both, or to download (default: 2014)"
    )
    parser.add_argument("--download", action="store_true", help="first fetch official COCO into --source (20 GB)")
    parser.add_argument("--mirror", metavar="URL", help="download from here instead of images.cocodataset.org")
    parser.add_argument("--categories", type=_names, default=[], metavar="A,B", help="keep only these objects")
    parser.add_argument("--min-area", type=positive, default=0, metavar="PIXELS", help="drop smaller objects")
    parser.add_argument(
        "--empty", choices=("keep", "drop"), help="photos without objects (default: keep, or drop with --categories)"
    )

    parser = add_command(
        sources, "folder", prepare_folder, "ttig prepare folder --source photos/manifest.csv --out DATA"
    )
    _add_photo_options(
        parser, "a manifest with image, mask, caption and optionally split, or a folder: see docs/data.md"
    )
    parser.add_argument(
        "--classes", type=_names, default=[], metavar="A,B", help="keep the masks' ids 1, 2, ... under these names"
    )
    add_mask_options(parser)

    parser = add_command(commands, "inspect", inspect, "ttig inspect DATA --out batches.png")
    parser.add_argument("data", type=arguments.path, metavar="DATA", help="a folder written by `ttig prepare`")
    add_path(parser, "--out", "the sheet of training examples (default: DATA/inspect.png)", required=False)
    arguments.add_overwrite(parser)
    arguments.add_config(parser, default="coco")


def prepare_toy(args: argparse.Namespace) -> None:
    """Generates the toy world, offline."""
    from ttig.data.sources import toy

    _write(toy.source(args.train_scenes, args.val_scenes), args, toy.SIZE, skip_faulty=False)


def prepare_coco(args: argparse.Namespace) -> None:
    """Reads official COCO, or any annotations in its format."""
    from ttig.data.sources import coco, coco_download
    from ttig.storage import files, folders

    folders.require_unused(args.out)  # Before hours of downloading.
    year = args.year or ("2014" if args.download else None)
    if year and args.download:
        if files.is_remote(args.source):
            raise UserError(f"--download needs a local --source, not {args.source}. --out may still be remote.")
        coco_download.download(Path(args.source), year, args.mirror or coco_download.OFFICIAL_SITE)
    keep_empty = args.empty == "keep" if args.empty else not args.categories
    options = coco.Options(year, args.categories, args.min_area, keep_empty, args.mask_frame)
    _write(coco.source(args.source, options), args, args.size, args.skip_faulty)


def prepare_folder(args: argparse.Namespace) -> None:
    """Reads your own photos, masks and captions."""
    api.prepare(
        args.source,
        args.out,
        size=args.size,
        classes=args.classes,
        skip_faulty=args.skip_faulty,
        mask_frame=args.mask_frame,
        background=args.background,
        fill_masks=args.fill_masks,
    )


def inspect(args: argparse.Namespace) -> None:
    """Describes a data set, and draws training examples as the networks get them."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    if args.out:
        arguments.require_writable(args)
    from ttig.data import inspection
    from ttig.data.schema import Prepared
    from ttig.imaging import images
    from ttig.storage.ledger import Ledger

    data, out = Prepared.open(args.data), args.out or args.data / _SHEET
    for line in inspection.describe(data, settings):
        print(line)
    if args.out:
        images.write(out, inspection.sheet(data, settings))
    else:
        with Ledger(args.data, [_SHEET], args.overwrite).replacing() as draft:
            images.write(draft / _SHEET, inspection.sheet(data, settings))
    print(f"\nOpen {out} to see training examples.")


def _add_photo_options(parser: argparse.ArgumentParser, source: str) -> None:
    add_path(parser, "--source", source)
    add_path(parser, "--out", "a new folder for the data set")
    parser.add_argument(
        "--size", type=positive, default=STORED_SIZE, help=f"the stored short side, at most (default: {STORED_SIZE})"
    )
    add_reading_options(parser)


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--skip-faulty", action="store_true", help="leave faulty records out instead of stopping")
    parser.add_argument(
        "--mask-frame",
        choices=("upright", "stored"),
        help="for a photo with an EXIF rotation that keeps its shape: which way up its mask was drawn",
    )


def add_mask_options(parser: argparse.ArgumentParser) -> None:
    arguments.add_background(parser)
    parser.add_argument("--fill-masks", action="store_true", help="make the masks that photos lack, from the others")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _write(source: "Source", args: argparse.Namespace, size: int, skip_faulty: bool) -> None:
    from ttig.data import prepare

    prepare.write_and_report(source, args.out, size, skip_faulty)
