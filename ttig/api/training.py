"""`ttig.fit`, and its first steps on their own: `ttig.prepare`, `ttig.pretrain` and `ttig.train`."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ttig.api import calls
from ttig.api.calls import PathLike, optional_path
from ttig.errors import UserError

if TYPE_CHECKING:
    from ttig.config import Config
    from ttig.sampling.model import Model
    from ttig.training.loop import Watching

type Overrides = Mapping[str, Any] | Sequence[str]
type OnLog = Callable[[int, dict[str, float]], object]

STORED_SIZE = 304  # What a 256 px crop needs at the paper's zoom.


@calls.public
def fit(
    source: PathLike,
    workdir: PathLike,
    *,
    config: "PathLike | Config" = "photos64",
    overrides: Overrides | None = None,
    on_log: OnLog | None = None,
    init_from: PathLike | None = None,
    skip_faulty: bool = False,
    mask_frame: str | None = None,
    background: str | None = None,
    fill_masks: bool = False,
    overwrite: bool = False,
) -> "Model":
    """Turns photos into a model: prepares, pre-trains, trains, scores and exports. Call it again to resume.

    Args:
        source: A manifest, a folder of photos in a form of docs/data.md, or a prepared data set.
        workdir: Where data, encoders, run, model and samples.png go.
        config: A config's name, its Python file, or a config.
        overrides: Settings to change, such as `{"train.steps": 500}`.
        on_log: Gets the step and the values of each row of the GAN's losses.csv, as it is logged.
        init_from: A model or a run to fine-tune.
        skip_faulty: As for `prepare`.
        mask_frame: As for `prepare`.
        background: As for `prepare`.
        fill_masks: As for `prepare`.
        overwrite: Whether to replace a model or a sheet that `fit` did not write.

    Returns:
        The model of the last step, which is also in the workdir.
    """
    source, workdir = calls.path("source", source), calls.path("workdir", workdir)
    settings = _start(config, overrides)
    from ttig.storage import hub
    from ttig.training import fit as fitting

    # Photos are stored larger than the crops need, if they can be, so that JPEG's losses do not show.
    size = max(STORED_SIZE, round(settings.generator.image_size * settings.data.zoom))
    photos = fitting.Photos(source, size, skip_faulty, mask_frame, background, fill_masks)
    parent = hub.model_folder(init_from) if init_from else None
    return fitting.fit(settings, photos, workdir, parent, overwrite, _watching(on_log))


@calls.public
def prepare(
    source: PathLike,
    out: PathLike,
    *,
    size: int = STORED_SIZE,
    classes: Sequence[str] = (),
    skip_faulty: bool = False,
    mask_frame: str | None = None,
    background: str | None = None,
    fill_masks: bool = False,
) -> dict[str, Any]:
    """Writes a data set for `pretrain` and `train`, as `ttig prepare folder` does.

    Args:
        source: A manifest, or a folder of photos in a form of docs/data.md.
        out: A new folder.
        size: The stored short side, at most.
        classes: The names of the masks' ids 1, 2, ... Without any, all objects are of one class.
        skip_faulty: Whether to leave faulty records out instead of stopping.
        mask_frame: "upright" or "stored": which way up the masks of photos with an EXIF rotation were drawn.
        background: Of ambiguous masks: "white", "black", "transparent", or values such as "0,255".
        fill_masks: Whether to make the masks that photos lack, from those that others have.

    Returns:
        The report of what was found and left out, which is also the data set's report.json.
    """
    source, out, size = calls.path("source", source), calls.path("out", out), calls.whole_number("size", size, least=1)
    from ttig.data.prepare import write_and_report
    from ttig.data.sources import folder
    from ttig.storage import folders

    folders.require_unused(out)
    found = folder.source(source, folder.Options(classes, background, mask_frame, fill_masks))
    return write_and_report(found, out, size, skip_faulty)


@calls.public
def pretrain(
    data: PathLike,
    workdir: PathLike,
    *,
    config: "PathLike | Config",
    overrides: Overrides | None = None,
    on_log: OnLog | None = None,
    init_from: PathLike | None = None,
    profile: bool = False,
) -> None:
    """Trains the text and image encoders. Call it again to resume.

    Args:
        data: A folder written by `prepare`.
        workdir: Where the encoders go.
        config: A config's name, its Python file, or a config.
        overrides: Settings to change, such as `{"pretrain.steps": 500}`.
        on_log: Gets the step and the values of each row of losses.csv, as it is logged.
        init_from: Encoders to fine-tune, or their run or model.
        profile: Whether to trace five steps into the workdir's summaries.
    """
    paths = calls.path("data", data), calls.path("workdir", workdir), optional_path("init_from", init_from)
    settings = _start(config, overrides)
    from ttig.training import pretrain as pretraining

    pretraining.pretrain(settings, *paths, _watching(on_log, profile))


@calls.public
def train(
    data: PathLike,
    encoders: PathLike,
    workdir: PathLike,
    *,
    config: "PathLike | Config",
    overrides: Overrides | None = None,
    on_log: OnLog | None = None,
    init_from: PathLike | None = None,
    profile: bool = False,
) -> None:
    """Trains the GAN. Call it again to resume.

    Args:
        data: A folder written by `prepare`.
        encoders: The workdir of `pretrain`.
        workdir: Where checkpoints, losses and previews go.
        config: A config's name, its Python file, or a config.
        overrides: Settings to change, such as `{"train.steps": 500}`.
        on_log: Gets the step and the values of each row of losses.csv, as it is logged.
        init_from: A run or a model to fine-tune.
        profile: Whether to trace five steps into the workdir's summaries.
    """
    paths = calls.path("data", data), calls.path("encoders", encoders), calls.path("workdir", workdir)
    settings = _start(config, overrides)
    from ttig.training import train as training

    training.train(settings, *paths, optional_path("init_from", init_from), _watching(on_log, profile))


def _start(config: "PathLike | Config", overrides: Overrides | None) -> "Config":
    """Loads the config before TensorFlow, so that a typo fails at once."""
    from ttig import config as configs
    from ttig.runtime import startup

    settings = configs.load(config, overrides or ())
    startup.start_jax(settings)
    return settings


def _watching(on_log: OnLog | None, profile: bool = False) -> "Watching":
    from ttig.training.loop import Watching

    if on_log is not None and not callable(on_log):
        raise UserError(f"on_log={on_log!r} must be a function of the step and the values.")
    return Watching(on_log, profile)
