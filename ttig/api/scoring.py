"""`ttig.evaluate` and `ttig.figures`."""

from collections.abc import Sequence
from typing import Any, Literal

from ttig.api import calls
from ttig.api.calls import PathLike, optional_path, whole_number
from ttig.errors import UserError


@calls.public
def evaluate(
    workdir: PathLike,
    *,
    step: int | Literal["best"] | None = None,
    watch: bool = False,
    split: Literal["val", "test"] = "val",
    data: PathLike | None = None,
    features: str | None = None,
    judge: PathLike | None = None,
    inception: PathLike | None = None,
    samples: int | None = None,
    seed: int = 0,
    batch_size: int | None = None,
    filter_captions: bool = False,
    save_images: PathLike | None = None,
    cache: PathLike | None = None,
    poll: float = 10,
) -> dict[str, Any] | None:
    """Scores a checkpoint beside the real photos, prints the table, and adds a line to the run's results.jsonl.

    Args:
        workdir: That of `train`.
        step: A checkpoint's, or "best". By default, the latest.
        watch: Whether to score each checkpoint instead, until training ends.
        split: The photos to score on. Only "val" chooses the best step.
        data: A data set, whose held-out photos are used. By default, the run's.
        features: The frozen backbone behind the default scores, or "none". By default, the config's.
        judge: Of R-precision: a folder of encoders, or "run" for the run's own. By default, one is fitted.
        inception: The weights behind IS, FID and KID, or "none". By default, the config's.
        samples: How many. By default, the config's.
        seed: Picks the samples and their noise.
        batch_size: Over all devices. It changes no score.
        filter_captions: Whether to apply the POS filter to a model that was trained without it.
        save_images: A new folder for the samples.
        cache: A folder for the real photos' statistics.
        poll: The seconds between a watcher's looks.

    Returns:
        The line, whose "scores" and "real" hold the numbers by name. None after watching.
    """
    if watch and save_images:
        raise UserError("--save-images holds the samples of one step. Use it without --watch.")
    if watch and step is not None:
        raise UserError("--step names one checkpoint. Use it without --watch.")
    from ttig.runtime import startup

    startup.start_jax()
    from ttig.evaluation.job import Evaluation
    from ttig.evaluation.scorer import Options
    from ttig.reports import tables

    options = Options(
        samples=None if samples is None else whole_number("samples", samples, least=1),
        seed=whole_number("seed", seed, least=0),
        split=split,
        batch_size=None if batch_size is None else whole_number("batch_size", batch_size, least=1),
        filter_captions=bool(filter_captions),
        cache=optional_path("cache", cache),
    )
    evaluation = Evaluation(
        workdir=calls.path("workdir", workdir),
        data=optional_path("data", data),
        features=features,
        judge="run" if judge == "run" else optional_path("judge", judge),
        inception=None if inception is None else str(calls.path("inception", inception)),
        options=options,
        show=tables.print_result,
    )
    if watch:
        evaluation.watch(poll)
        return None
    return evaluation.score(step, optional_path("save_images", save_images))


@calls.public
def figures(models: Sequence[PathLike], data: PathLike, out: PathLike, *, examples: int = 4, seed: int = 0) -> None:
    """Draws the counterparts of the paper's Figs. 3 to 8, and each word's attention map.

    Args:
        models: Folders written by `export`. The full model comes first.
        data: A data set, whose held-out masks and captions are used.
        out: A new folder for the pictures.
        examples: How many.
        seed: Picks them.
    """
    if not isinstance(models, list | tuple) or not models:
        raise UserError(f"models={models!r} must be a list of one folder or more.")
    paths = [calls.path("models", model) for model in models]
    data, out = calls.path("data", data), calls.path("out", out)
    examples, seed = whole_number("examples", examples, least=1), whole_number("seed", seed, least=0)
    from ttig.runtime import startup

    startup.start_jax()
    from ttig.data.schema import Prepared
    from ttig.imaging import images
    from ttig.reports.figures import Figures, held_out
    from ttig.sampling.model import Model
    from ttig.storage import folders

    names_differ = len({path.name for path in paths}) == len(paths)
    named = {path.name if names_differ else str(path): Model.load(path) for path in paths}
    prepared = Prepared.open(data)
    with folders.creating(out) as draft:
        chosen = held_out(prepared, next(iter(named.values())), examples, seed)
        for name, picture in Figures(named, chosen, prepared.classes).all():
            images.write(draft / f"{name}.png", picture)
    print(f"Wrote {out}.")
