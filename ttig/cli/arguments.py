"""What the commands' parsers share."""

import argparse
import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ttig.errors import UserError

if TYPE_CHECKING:
    from etils import epath


type Commands = argparse._SubParsersAction[argparse.ArgumentParser]

_DAY = 86_400


def add_command(
    commands: Commands, name: str, run: Callable[[argparse.Namespace], None], example: str
) -> argparse.ArgumentParser:
    """Adds a command, described by its handler's docstring."""
    parser = commands.add_parser(name, help=run.__doc__, **described(run.__doc__, example))
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE", help="first run this Python file, which extends ttig"
    )
    parser.set_defaults(run=run)
    return parser


def described(description: str | None, example: str) -> dict[str, Any]:
    """The arguments of a parser whose help ends in an example."""
    layout = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    return {"description": description, "epilog": f"example:\n  {example}", **layout}


def add_path(parser: "argparse._ActionsContainer", flag: str, description: str, required: bool = True) -> None:
    parser.add_argument(flag, type=path, required=required, help=description)


def add_config(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--config",
        required=default is None,
        default=default,
        help="a config's name, such as toy or coco, or a Python file; override settings with --config.KEY=VALUE",
    )


def add_hosts(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Run the same command on each.")
    group.add_argument("--distributed", action="store_true", help="find the others through Cloud TPU, GKE or Slurm")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="or name host 0's address and a free port")
    group.add_argument("--hosts", type=positive, metavar="N", help="with --coordinator: how many there are")
    group.add_argument("--host-index", type=int, metavar="I", help="with --coordinator: which this is, from 0")


def join_hosts(args: argparse.Namespace, catch_sigterm: bool = False) -> None:
    """Joins the other hosts, if the command has any."""
    by_hand = [args.coordinator, args.hosts, args.host_index]
    if by_hand.count(None) not in (0, 3):
        raise UserError("--coordinator, --hosts and --host-index go together. Give all three.")
    if args.coordinator and not re.fullmatch(r".+:[0-9]+", args.coordinator):
        raise UserError(
            f"--coordinator {args.coordinator} has no port. Write HOST:PORT, such as {args.coordinator}:8476."
        )
    if args.coordinator or args.distributed:
        from ttig.runtime import hosts, memory

        memory.allocate_on_the_calling_thread()
        hosts.join(args.coordinator, args.hosts, args.host_index, catch_sigterm)


def start_jax() -> None:
    from ttig.runtime import startup

    startup.start_jax()


def add_step(parser: "argparse._ActionsContainer") -> None:
    def step(text: str) -> int | str:
        return text if text == "best" else positive(text)

    parser.add_argument("--step", type=step, help="a number, or best, as `ttig evaluate` found (default: the latest)")


def add_background(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--background", help="of an ambiguous mask: white, black, transparent, or values such as 0,91-255,'#87ceeb'"
    )


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")


def require_writable(args: argparse.Namespace, *inputs: "epath.Path | None", out: "epath.Path | None" = None) -> None:
    """For a picture that a command is to write: by default, its --out."""
    from ttig.imaging import images
    from ttig.storage import files

    out = out or args.out
    if out.is_dir():
        raise UserError(f"--out {out} is a folder. Name a picture, such as {out / 'picture.png'}.")
    images.require_format(out)
    files.require_not_inputs([out], filter(None, inputs))
    if out.exists() and not args.overwrite:
        raise UserError(f"{out} already exists. Name another file, or add --overwrite.")


def path(text: str) -> "epath.Path":
    from etils import epath

    return epath.Path(os.path.expanduser(text))


def seconds(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,6}\.?[0-9]+", text) or float(text) > _DAY:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds from 0 to {_DAY}")
    return float(text)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)
