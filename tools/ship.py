"""Puts a run's model into the package: python -m tools.ship --workdir RUN --data DATA --name flowers.

Its weights are halved, and its tagger distilled, to fit the limit. Its card is left for you to bring up to date.
"""

import argparse
import dataclasses
import tempfile

import jax
import numpy as np
from etils import epath

import ttig
from ttig.data.schema import Example, Prepared
from ttig.storage import exported, files, runs
from ttig.text.tagging import Tagger


def captions_of(data: Prepared, split: str) -> list[str]:
    return [text for example in map(Example.parse, data.records(split)) for text, _ in example.captions]


def agreement(first: Tagger, second: Tagger, captions: list[str]) -> float:
    """The share of words that both keep, or both filter."""
    ours, theirs = ([keep for caption in captions for keep in tagger.tag(caption).keep] for tagger in (first, second))
    return float(np.mean(np.equal(ours, theirs)))


def compact(model: exported.Exported, captions: list[str]) -> exported.Exported:
    return dataclasses.replace(
        model,
        tagger=model.tagger.distilled(np.random.default_rng(0).permutation(captions).tolist()),
        text_encoder=jax.tree.map(np.float16, model.text_encoder),
        generator=model.generator | {"params": jax.tree.map(np.float16, model.generator["params"])},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--workdir", type=epath.Path, required=True, help="a run that `ttig evaluate` has scored")
    parser.add_argument("--data", type=epath.Path, required=True, help="the data set that trained it")
    parser.add_argument("--english", type=epath.Path, help="a text file with more captions for the tagger, one a line")
    parser.add_argument("--name", default="flowers", help="(default: flowers)")
    parser.add_argument("--emphasis", type=float, help="takes the place of the run's sample.emphasis")
    args = parser.parse_args()
    data, whole = Prepared.open(args.data), runs.model_at(args.workdir)
    whole.config.sample.emphasis = args.emphasis or whole.config.sample.emphasis
    small = compact(whole, captions_of(data, "train") + (args.english.read_text().splitlines() if args.english else []))
    print(f"The taggers agree on {agreement(whole.tagger, small.tagger, captions_of(data, 'val')):.2%} of val's words.")

    out = epath.Path(ttig.__file__).parent / "shipped" / args.name
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        small.save(epath.Path(temporary))
        for file in epath.Path(temporary).iterdir():
            files.write(out / file.name, file.read_bytes())
    print(f"{out} holds {sum(file.stat().length for file in out.iterdir()) / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
