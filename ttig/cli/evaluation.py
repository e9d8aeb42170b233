"""`ttig evaluate`, `ttig compare`, `ttig figures` and `ttig import-attngan`."""

import argparse

from ttig import api
from ttig.cli import arguments
from ttig.cli.arguments import Commands, add_command, add_path, positive


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", evaluate, "ttig evaluate --workdir RUN --watch")
    add_path(parser, "--workdir", "the workdir of `ttig train`; scores go to its results.jsonl")
    add_path(parser, "--data", "a data set, whose held-out photos are used (default: the run's)", required=False)
    _add_split(parser)
    parser.add_argument("--features", metavar="NAME", help="the backbone behind the default scores, or none")
    parser.add_argument(
        "--judge", help="of R-precision: a folder of encoders, or run for the run's own (default: one is fitted)"
    )
    parser.add_argument(
        "--inception",
        metavar="SOURCE",
        help="for IS, FID and KID: pytorch-fid's .pth file, a folder, a repository, or none (default: torchvision's)",
    )
    which = parser.add_mutually_exclusive_group()
    arguments.add_step(which)
    which.add_argument("--watch", action="store_true", help="score each checkpoint once, until training ends")
    parser.add_argument(
        "--poll", type=arguments.seconds, default=10, metavar="SECONDS", help="between looks (default: 10)"
    )
    parser.add_argument("--samples", type=positive, metavar="N", help="(default: 30,000, or each held-out caption)")
    parser.add_argument("--seed", type=arguments.seed, default=0, help="picks the samples and their noise (default: 0)")
    parser.add_argument(
        "--batch-size", type=positive, metavar="N", help="changes no score (default: 32 a device; 1 on a CPU)"
    )
    parser.add_argument("--filter-captions", action="store_true", help="filter them though the model trained without")
    add_path(parser, "--save-images", "a new folder for the samples, as PNGs", required=False)
    add_path(parser, "--cache", "for the real photos' statistics (default: ~/.cache/ttig/evaluation)", required=False)
    arguments.add_hosts(parser)

    parser = add_command(commands, "compare", compare, "ttig compare RUN1 RUN2 --out curves.png")
    parser.add_argument("runs", type=arguments.path, nargs="+", metavar="RUN", help="scored by `ttig evaluate`")
    add_path(parser, "--out", "a picture of each score against the step", required=False)
    _add_split(parser)
    arguments.add_overwrite(parser)

    parser = add_command(commands, "figures", figures, "ttig figures FULL_MODEL OTHER_MODEL --data DATA --out FIGURES")
    parser.add_argument("models", type=arguments.path, nargs="+", metavar="MODEL", help="the full model comes first")
    add_path(parser, "--data", "a data set, whose held-out masks and captions are used")
    add_path(parser, "--out", "a new folder for the pictures")
    parser.add_argument("--examples", type=positive, default=4, metavar="N", help="(default: 4)")
    parser.add_argument("--seed", type=arguments.seed, default=0, help="picks the examples (default: 0)")

    example = "ttig import-attngan --text text_encoder100.pth --image image_encoder100.pth --captions captions.pickle"
    parser = add_command(commands, "import-attngan", import_attngan, f"{example} --out JUDGE")
    add_path(parser, "--text", "AttnGAN's text encoder")
    add_path(parser, "--image", "its image encoder")
    add_path(parser, "--captions", "the captions.pickle that holds its vocabulary")
    add_path(parser, "--out", "a new folder, for `ttig evaluate --judge`")


def _add_split(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", choices=("val", "test"), default="val", help="the held-out photos (default: val)")


def evaluate(args: argparse.Namespace) -> None:
    """Scores a checkpoint, beside the real photos' own scores."""
    arguments.join_hosts(args)
    api.evaluate(
        args.workdir,
        step=args.step,
        watch=args.watch,
        split=args.split,
        data=args.data,
        features=args.features,
        judge=args.judge,
        inception=args.inception,
        samples=args.samples,
        seed=args.seed,
        batch_size=args.batch_size,
        filter_captions=args.filter_captions,
        save_images=args.save_images,
        cache=args.cache,
        poll=args.poll,
    )


def compare(args: argparse.Namespace) -> None:
    """Prints the scores of several runs in one table, with seeds averaged, and plots their curves."""
    if args.out:
        arguments.require_writable(args)
    from ttig.imaging import images
    from ttig.reports.compare import Comparison

    comparison = Comparison.read(args.runs, args.split)
    print(comparison.table())
    if args.out:
        images.write(args.out, comparison.plot())
        print(f"Wrote {args.out}.")


def figures(args: argparse.Namespace) -> None:
    """Draws the counterparts of the paper's Figs. 3 to 8, and each word's attention map."""
    api.figures(args.models, args.data, args.out, examples=args.examples, seed=args.seed)


def import_attngan(args: argparse.Namespace) -> None:
    """Converts AttnGAN's published encoders into the judge whose R-precision papers report."""
    from ttig.storage.importers import attngan

    attngan.convert(args.text, args.image, args.captions, args.out)
    print(f"Wrote {args.out}.")
