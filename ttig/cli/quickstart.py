"""`ttig quickstart`: every command in turn, on the toy world."""

import argparse

from ttig.cli.arguments import Commands, add_command, add_config, add_path, start_jax
from ttig.cli.data import TOY_SCENES


def add_commands(commands: Commands) -> None:
    parser = add_command(commands, "quickstart", quickstart, "ttig quickstart --workdir quickstart")
    add_path(parser, "--workdir", "where data, encoders, run, model, samples.png and mask.png go")
    add_config(parser, default="toy_fast")


def quickstart(args: argparse.Namespace) -> None:
    """Trains a toy model from nothing, scores it and draws a sheet of samples. Rerun it to resume."""
    from ttig import config

    settings = config.load(args.config, args.overrides)
    start_jax(args)
    from ttig import images
    from ttig.data import prepare, toy
    from ttig.errors import UserError
    from ttig.evaluation import card, toy_report
    from ttig.inference import Model
    from ttig.storage import folders, runs
    from ttig.training.pretrain import pretrain
    from ttig.training.train import train

    if settings.generator.image_size != toy.SIZE:
        raise UserError(
            f"generator.image_size={settings.generator.image_size} must be {toy.SIZE}, the toy world's size."
        )
    data, encoders, run, out = (args.workdir / name for name in ("data", "encoders", "run", "model"))
    if not folders.is_ours(data):
        prepare.prepare(toy.source(*TOY_SCENES), data, toy.SIZE)
    pretrain(settings, data, encoders)
    train(settings, data, encoders, run)
    exported = runs.model_at(run)
    model = Model(exported)
    scores = toy_report.scores(model)._asdict()
    model_card = card.write_up(exported, run, scores)
    if folders.is_ours(out):  # Left by an earlier quickstart, which may have stopped at fewer steps.
        folders.read_manifest(out, folders.Kind.MODEL)
        exported.write(out, model_card)
    else:
        exported.save(out, model_card)
    images.write(args.workdir / "samples.png", toy_report.sheet(model))
    if not (args.workdir / "mask.png").exists():  # One to try the model on. The user may have painted over it.
        images.write(args.workdir / "mask.png", toy_report.example_mask())
    folders.write_json(args.workdir / "scores.json", scores, indent=2)
    print("On 256 unseen scenes: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    print(f"The model is in {out}. Open {args.workdir / 'samples.png'}.")
