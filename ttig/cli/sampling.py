"""The commands that use an exported model."""

import argparse
import importlib
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ttig.cli.arguments import (
    Commands,
    add_background,
    add_command,
    add_overwrite,
    add_path,
    path,
    positive,
    require_writable,
    start_jax,
)
from ttig.errors import UserError
from ttig.runtime import process

if TYPE_CHECKING:
    from etils import epath

    from ttig.sampling.model import Model

_MODEL = "flowers, which comes with ttig; a folder written by `ttig export`; or a Hugging Face repository, owner/name"
_MOST_SEEDS = 1_000
_PHOTO = "a photo of any size"
_MASK = "a picture of any size, with white objects on black"


def add_commands(commands: Commands) -> None:
    parser = _add_painter(commands, sample, '--mask mask.png --caption "a red ball on the grass" --out ball.png')
    parser.epilog = f"{parser.epilog}\n  ttig sample --model MODEL --manifest list.csv --out SAMPLES --sheet sheet.png"
    one, many = parser.add_argument_group("one image"), parser.add_argument_group("many, into the folder --out")
    add_path(one, "--mask", _MASK, required=False)
    one.add_argument("--caption", help="what to show")
    counting = "so many seeds, from --seed on: --out gets a sheet, and each picture is saved beside it as OUT-SEED"
    one.add_argument("--count", type=positive, metavar="N", help=counting)
    add_path(many, "--manifest", "CSV or JSON Lines with mask, caption and optionally seed and out", required=False)
    add_path(many, "--sheet", "also draw a contact sheet of the first 200", required=False)

    example = '--mask mask.png --caption "a red ball at night" --new-caption "a blue ball at night" --out blue.png'
    parser = _add_painter(commands, edit, example)
    add_path(parser, "--mask", _MASK)
    parser.add_argument("--caption", required=True, help="the caption of the image to edit")
    parser.add_argument("--new-caption", required=True, help="what the region should follow")
    add_path(parser, "--region", "a mask of what may change (default: the objects)", required=False)
    parser.add_argument("--region-background", help="as --background, for an ambiguous region")

    parser = _add_painter(commands, repaint, '--photo mine.jpg --caption "a flower with blue petals" --out blue.jpg')
    add_path(parser, "--photo", _PHOTO)
    parser.add_argument("--caption", required=True, help="what the region should follow")
    add_path(parser, "--mask", "the photo's objects, in white (default: what `ttig segment` finds)", required=False)
    parser.add_argument("--where", choices=("objects", "background"), default="objects", help="(default: objects)")
    parser.add_argument("--keep", type=float, help="how much of its structure stays, from 0 to 1 (default: 0.8)")

    parser = add_command(commands, "segment", segment, "ttig segment --photo mine.jpg --out mask.png")
    _add_model(parser)
    add_path(parser, "--photo", _PHOTO)
    add_path(parser, "--out", "the mask to write")
    add_overwrite(parser)

    example = '--part left.png "a red ball" --part right.png "a striped blue box" --setting "at night" --out two.png'
    parser = _add_painter(commands, compose, example)
    part = "an object's mask and its caption; repeat it, from back to front"
    parser.add_argument("--part", nargs=2, action="append", required=True, metavar=("MASK", "CAPTION"), help=part)
    parser.add_argument("--setting", required=True, help="the caption of everything else")

    example = '--mask mask.png --caption "a red ball at night" --to-caption "a blue ball on the sand" --out dawn.gif'
    parser = _add_painter(commands, interpolate, example)
    add_path(parser, "--mask", _MASK)
    parser.add_argument("--caption", required=True, help="the first frame's caption")
    parser.add_argument("--to-caption", help="the last frame's caption (default: the same)")
    parser.add_argument("--to-seed", type=int, help="the last frame's seed (default: the same)")
    parser.add_argument("--frames", type=int, default=8, help="how many, with both ends (default: 8)")

    parser = add_command(commands, "legend", legend, "ttig legend MODEL")
    parser.add_argument("model", metavar="MODEL", help=_MODEL)

    parser = add_command(commands, "demo", demo, "ttig demo --model quickstart/model")
    _add_model(parser)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: this machine only)")
    parser.add_argument("--port", type=positive, help="(default: the first free one from 7860)")
    parser.add_argument("--share", action="store_true", help="also open a public link, through Gradio's servers")


def _add_painter(
    commands: Commands, run: Callable[[argparse.Namespace], None], example: str
) -> argparse.ArgumentParser:
    parser = add_command(commands, run.__name__, run, f"ttig {run.__name__} --model MODEL {example}")
    _add_model(parser)
    add_path(parser, "--out", "the picture to write")
    add_overwrite(parser)
    parser.add_argument("--seed", type=int, default=0, help="fixes the noise (default: 0)")
    parser.add_argument("--truncation", type=float, default=1.0, help="scales the noise, from 1 (the default) to 0")
    add_background(parser)
    return parser


def _add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", default="flowers", help=f"{_MODEL} (default: flowers)")


def sample(args: argparse.Namespace) -> None:
    """Makes an image from a mask and a caption, or one for each of several seeds, or for each row of a manifest."""
    given = {flag for flag in ("mask", "caption", "count", "manifest", "sheet") if getattr(args, flag) is not None}
    if given in ({"manifest"}, {"manifest", "sheet"}):
        return _sample_manifest(args)
    if given == {"mask", "caption", "count"}:
        return _sample_seeds(args)
    if given != {"mask", "caption"}:
        raise UserError("Give --mask and --caption for one image, or --manifest (and perhaps --sheet) for many.")
    _sample_one(args)


@process.uncollected()
def _sample_one(args: argparse.Namespace) -> None:
    model = _open_model(args, args.mask)
    from ttig.imaging import images

    segmentation = model.read_mask(args.mask, args.background)
    images.write(args.out, model.generate(segmentation, args.caption, args.seed, truncation=args.truncation))
    _show_words(model, args.caption)
    print(f"Objects cover {(segmentation > 0).mean():.1%} of the mask. Wrote {args.out}.")


def _sample_seeds(args: argparse.Namespace) -> None:
    if args.count > _MOST_SEEDS:
        raise UserError(f"--count {args.count} is over the limit of {_MOST_SEEDS:,}. For more, use --manifest.")
    require_writable(args, args.mask)
    seeds = range(args.seed, args.seed + args.count)
    paths = [args.out.parent / f"{args.out.stem}-{seed}{args.out.suffix}" for seed in seeds]
    for each in paths:
        require_writable(args, args.mask, out=each)
    model = _load(args)
    from ttig.imaging import images, sheets

    pictures = model.generate(args.mask, args.caption, seeds, **_options(args))
    for each, picture in zip(paths, pictures, strict=True):
        images.write(each, picture)
    images.write(args.out, sheets.of_seeds(pictures, seeds))
    _show_words(model, args.caption)
    print(f"Wrote the sheet {args.out}, and each picture beside it, from {paths[0].name} on.")


def _sample_manifest(args: argparse.Namespace) -> None:
    model = _load(args)
    from ttig.sampling import bulk

    options = bulk.Options(args.seed, args.background, args.truncation, args.sheet, args.overwrite)
    count = bulk.sample(model, args.manifest, args.out, options)
    print(f"Wrote {count:,} images to {args.out}. {bulk.INDEX} there lists the words that each one got.")


@process.uncollected()
def edit(args: argparse.Namespace) -> None:
    """Remakes a sampled image so that one region follows a new caption, and the rest stays."""
    model = _open_model(args, args.mask, args.region)
    from ttig.imaging import images

    region = {"region": args.region, "region_background": args.region_background}
    images.write(args.out, model.edit(args.mask, args.caption, args.new_caption, args.seed, **region, **_options(args)))
    _show_words(model, args.caption, args.new_caption)
    print(f"Wrote {args.out}.")


@process.uncollected()
def repaint(args: argparse.Namespace) -> None:
    """Redraws the objects or the background of your own photo to follow a caption, at the photo's size."""
    model = _open_model(args, args.photo, args.mask)
    from ttig.imaging import images

    photo, options = images.read_photo(args.photo), _options(args) | ({} if args.keep is None else {"keep": args.keep})
    repainted = model.repaint(photo, args.caption, args.seed, mask=args.mask, where=args.where, **options)
    images.write_photo(args.out, repainted, like=photo)
    _show_words(model, args.caption)
    print(f"Wrote {args.out}.")


@process.uncollected()
def segment(args: argparse.Namespace) -> None:
    """Finds the objects in a photo, and writes their mask."""
    model = _open_model(args, args.photo)
    from ttig.imaging import images

    objects = model.segment(args.photo)
    images.write(args.out, 255 * objects.astype("uint8"))
    print(f"Objects cover {objects.mean():.1%} of the photo. Wrote {args.out}.")


@process.uncollected()
def compose(args: argparse.Namespace) -> None:
    """Makes an image with a caption for each object."""
    parts = [(path(mask), caption) for mask, caption in args.part]
    model = _open_model(args, *(mask for mask, _ in parts))
    from ttig.imaging import images

    images.write(args.out, model.compose(parts, args.setting, args.seed, **_options(args)))
    _show_words(model, *(caption for _, caption in parts), args.setting)
    print(f"Wrote {args.out}.")


def interpolate(args: argparse.Namespace) -> None:
    """Moves between two captions or seeds. It writes a strip, or an animation if --out ends in .gif."""
    model = _open_model(args, args.mask)
    from ttig.imaging import images
    from ttig.sampling.model import MAX_FRAMES

    if args.out.suffix.lower() != ".gif" and 0 < args.frames <= MAX_FRAMES:
        images.require_format(args.out, (args.frames * model.size, model.size))
    captions = args.caption, args.caption if args.to_caption is None else args.to_caption
    seeds = args.seed, args.seed if args.to_seed is None else args.to_seed
    images.write_frames(args.out, model.interpolate(args.mask, captions, seeds, args.frames, **_options(args)))
    _show_words(model, *dict.fromkeys(captions))
    print(f"Wrote {args.out}.")


def legend(args: argparse.Namespace) -> None:
    """Prints what each value of a mask means to a model."""
    from ttig.storage import folders, hub

    classes = folders.read_metadata(hub.model_folder(args.model), folders.Kind.MODEL)["classes"]
    for number, name in enumerate(["background", *(classes or ["any object: this model takes black-and-white masks"])]):
        print(f"{number:3} {name}")


def demo(args: argparse.Namespace) -> None:
    """Serves a page on which to paint a mask and type a caption."""
    from ttig.demo import launch

    launch(_load(args), args.host, args.port, args.share)
    threading.Event().wait()


def _open_model(args: argparse.Namespace, *inputs: "epath.Path | None") -> "Model":
    """For a command that writes one picture."""
    require_writable(args, *inputs)
    return _load(args)


@process.uncollected()
def _load(args: argparse.Namespace) -> "Model":
    start_jax()
    _import_nltk_quickly()
    from ttig.sampling.model import Model

    return Model.load(args.model)


def _options(args: argparse.Namespace) -> dict[str, Any]:
    return {"background": args.background, "truncation": args.truncation}


def _show_words(model: "Model", *captions: str) -> None:
    for caption in captions:
        print(f"Words {model.read_caption(caption)}")


def _import_nltk_quickly() -> None:
    """NLTK spends most of its import on SciPy, which it takes to be optional and which tagging does not use."""
    if "scipy" not in sys.modules:
        sys.modules["scipy"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("nltk")
        finally:
            del sys.modules["scipy"]
