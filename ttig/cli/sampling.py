"""`ttig sample` and `ttig legend`."""

import argparse
import importlib
import sys

from ttig.cli.arguments import (
    Commands,
    add_background,
    add_command,
    add_overwrite,
    add_path,
    path,
    require_writable,
    start_jax,
)


def add_commands(commands: Commands) -> None:
    example = 'ttig sample --model MODEL --mask mask.png --caption "a red ball on the grass" --out ball.png'
    parser = add_command(commands, "sample", sample, example)
    add_path(parser, "--model", "a folder written by `ttig export`")
    add_path(parser, "--mask", "a picture of any size, with white objects on black")
    parser.add_argument("--caption", required=True, help="what to show")
    parser.add_argument("--seed", type=int, default=0, help="fixes the noise (default: 0)")
    add_path(parser, "--out", "the picture to write")
    add_overwrite(parser)
    add_background(parser)

    parser = add_command(commands, "legend", legend, "ttig legend MODEL")
    parser.add_argument("model", type=path, metavar="MODEL", help="a folder written by `ttig export`")


def sample(args: argparse.Namespace) -> None:
    """Makes an image from a mask and a caption."""
    require_writable(args)
    start_jax(args)
    _import_nltk_quickly()
    from ttig import images
    from ttig.inference import Model

    model = Model.load(args.model)
    segmentation = model.read_mask(args.mask, args.background)
    images.write(args.out, model.generate(segmentation, args.caption, args.seed))
    print(f"Words {model.read_caption(args.caption)}")
    print(f"Objects cover {(segmentation > 0).mean():.1%} of the mask. Wrote {args.out}.")


def legend(args: argparse.Namespace) -> None:
    """Prints what each value of a mask means to a model."""
    from ttig.storage import folders

    classes = folders.read_manifest(args.model, folders.Kind.MODEL)["classes"]
    for number, name in enumerate(["background", *(classes or ["any object: this model takes black-and-white masks"])]):
        print(f"{number:3} {name}")


def _import_nltk_quickly() -> None:
    """NLTK spends most of its import on SciPy, which it takes to be optional and which tagging does not use."""
    if "scipy" not in sys.modules:
        sys.modules["scipy"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("nltk")
        finally:
            del sys.modules["scipy"]
