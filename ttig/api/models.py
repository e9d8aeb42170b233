"""`ttig.load` and `ttig.export`."""

from typing import TYPE_CHECKING, Literal

from ttig.api import calls
from ttig.api.calls import PathLike
from ttig.errors import as_os_errors
from ttig.runtime import process

if TYPE_CHECKING:
    from ttig.sampling.model import Model


def load(path: PathLike = "flowers") -> "Model":
    """Opens a model.

    Args:
        path: "flowers", which comes with ttig; a folder written by `fit` or `export`; or a Hugging Face repository
            of one, such as "owner/name".

    Returns:
        The model, ready to paint.
    """
    process.quieten_libraries()
    with process.naming_missing_extras(), as_os_errors():
        from ttig.sampling.model import Model

        return Model.load(path)


@calls.public
def export(workdir: PathLike, out: PathLike, *, step: int | Literal["best"] | None = None) -> None:
    """Writes a run's generator as a model that `load` opens, with a model card.

    Args:
        workdir: That of `train`.
        out: A new folder.
        step: A checkpoint's, or "best", as `evaluate` found. By default, the latest.
    """
    run, folder = calls.path("workdir", workdir), calls.path("out", out)
    from ttig.reports import card, tables
    from ttig.storage import results, runs

    model = runs.model_at(run, step)
    model.save(folder, card.write_up(model, run))
    if step == "best":
        print(tables.describe_choice(results.choosing(run)))
    print(f"Wrote the model of step {model.step:,} to {folder}.")
