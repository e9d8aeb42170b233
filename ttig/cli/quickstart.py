"""`ttig quickstart`: every command in turn, on the toy world."""

import argparse

from ttig import api
from ttig.cli.arguments import Commands, add_command, add_config, add_path, start_jax
from ttig.cli.data import TOY_SCENES


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "quickstart", quickstart, "ttig quickstart --workdir quickstart")
    add_path(parser, "--workdir", "where data, encoders, run, model, samples.png and mask.png go")
    add_config(parser, default="toy_fast")
    parser.add_argument("--overwrite", action="store_true", help="replace results that quickstart did not write")


def quickstart(args: argparse.Namespace) -> None:
    """Trains a toy model from nothing, scores it and draws a sheet of samples. Rerun it to resume."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    start_jax()
    from ttig.data import prepare
    from ttig.data.schema import Prepared
    from ttig.data.sources import toy
    from ttig.errors import UserError
    from ttig.imaging import images
    from ttig.reports import card, toy_report
    from ttig.sampling.model import Model
    from ttig.storage import exported, folders, runs
    from ttig.storage.ledger import Ledger

    if settings.generator.image_size != toy.SIZE:
        raise UserError(
            f"generator.image_size={settings.generator.image_size} must be {toy.SIZE}, the toy world's size."
        )
    data, encoders, run, out = (args.workdir / name for name in ("data", "encoders", "run", "model"))
    outputs = ["samples.png", "scores.json", *(f"model/{name}" for name in exported.ALL_FILES)]
    ledger = Ledger(args.workdir, outputs, args.overwrite)
    ledger.require_own()
    if not folders.is_ours(data):
        prepare.prepare(toy.source(*TOY_SCENES), data, toy.SIZE)
    found = Prepared.open(data)
    is_toy = tuple(found.classes) == tuple(toy.NOUNS) and folders.read_tagger(data).to_json() == toy.tagger().to_json()
    if not is_toy or (found.count("train"), found.count("val")) != TOY_SCENES:
        raise UserError(
            f"{data} is not the quickstart's toy data. Name a new --workdir, or train on it with `ttig fit`."
        )
    api.pretrain(data, encoders, config=settings)
    api.train(data, encoders, run, config=settings)
    trained = runs.model_at(run)
    model = Model(trained)
    scores = toy_report.scores(model)._asdict()
    with ledger.replacing() as draft:
        trained.save(draft / "model", card.write_up(trained, run, scores))
        images.write(draft / "samples.png", toy_report.sheet(model))
        folders.write_json(draft / "scores.json", scores, indent=2)
    if not (args.workdir / "mask.png").exists():  # One to try the model on. The user may have painted over it.
        images.write(args.workdir / "mask.png", toy_report.example_mask())
    print("On 256 unseen scenes: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    print(f"The model is in {out}. Open {args.workdir / 'samples.png'}.")
