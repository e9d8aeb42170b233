"""`ttig doctor`, `ttig plan` and `ttig stage`: what to run before renting accelerators."""

import argparse
import importlib.metadata
import importlib.util
import platform
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ttig.cli.arguments import Commands, add_command, add_config, add_hosts, add_path, join_hosts, positive, start_jax
from ttig.runtime import process

if TYPE_CHECKING:
    from ttig.config import Config

_PACKAGES = ("ttig", "jax", "jaxlib", "libtpu", "jax-cuda13-plugin", "flax", "optax", "orbax-checkpoint", "nltk")


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "doctor", doctor, "ttig doctor")
    add_config(parser, default="coco")
    add_hosts(parser)

    parser = add_command(commands, "plan", plan, "ttig plan --config coco --devices 32")
    add_config(parser)
    parser.add_argument("--devices", type=positive, required=True, metavar="N", help="how many TPU chips or GPUs")

    parser = add_command(commands, "stage", stage, "ttig stage --out gs://BUCKET/pretrained")
    add_path(parser, "--out", "the folder in which to put one for each network")
    add_config(parser, default="coco")


def doctor(args: argparse.Namespace) -> None:
    """Prints the devices, the versions, and whatever is missing."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    join_hosts(args)
    start_jax()
    import jax

    from ttig.runtime import hosts

    versions = [f"{name} {version}" for name in _PACKAGES if (version := _version(name))]
    hosts.say(f"versions: Python {platform.python_version()}, {', '.join(versions)}")
    hosts.say(f"devices: {jax.device_count()} × {jax.devices()[0].device_kind}; hosts: {jax.process_count()}")
    cache = jax.config.values["jax_enable_compilation_cache"] and jax.config.values["jax_compilation_cache_dir"]
    hosts.say(f"compilation cache: {cache or 'off'}")
    for line in list(_missing(settings, jax.default_backend())) or ["nothing"]:
        hosts.say(f"missing: {line}")


def plan(args: argparse.Namespace) -> None:
    """Checks a config for a number of devices, and estimates what its training step needs. It runs on any CPU."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", args.devices)
    from ttig.training import planning

    for line in planning.describe(settings, args.devices):
        print(line, flush=True)


def stage(args: argparse.Namespace) -> None:
    """Copies the pretrained weights that a config needs to a folder or bucket, so that workers download nothing."""
    from ttig import config
    from ttig.storage.importers import pretrained

    settings = config.load(args.config, args.overrides)
    pretrained.copy_to(settings, args.out)
    flags = " ".join(f"--config.pretrained.{network}={args.out / network}" for network in pretrained.needed(settings))
    print(f"Wrote {args.out}. To use it, add: {flags}")


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _missing(settings: "Config", backend: str) -> Iterator[str]:
    from ttig.text.tagging import has_english

    if backend == "cpu":
        yield 'an accelerator. If this machine has one, run: pip install ".[tpu]" or ".[cuda]"'
    if not has_english():
        yield "NLTK's English tagger. `ttig prepare` downloads it, or finds it under NLTK_DATA."
    if absent := [name for name in process.TRAINING_MODULES if not importlib.util.find_spec(name)]:
        yield f"{', '.join(absent)}, for all but sampling. {process.how_to_install('train')}"
        return
    from ttig.storage.importers import pretrained

    for network, source in pretrained.needed(settings).items():
        if not pretrained.is_at_hand(source):
            yield f"the {network} weights, {source}. A repository's are downloaded on first use."
