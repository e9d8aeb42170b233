"""`ttig fit`: every step from a user's photos to a model. Each step resumes, or is skipped if it is done."""

import dataclasses
import itertools
import tempfile
import time
from collections.abc import Callable
from typing import Any

from etils import epath
from tqdm.auto import tqdm

from ttig.config import SCORE_GROUPS, Config, trained_with
from ttig.data import prepare
from ttig.data.schema import Prepared
from ttig.data.sources import folder
from ttig.errors import UserError
from ttig.evaluation.job import Evaluation
from ttig.imaging import images
from ttig.reports import card, figures, tables
from ttig.sampling.model import Model
from ttig.storage import exported, folders, runs
from ttig.storage.importers import pretrained
from ttig.storage.ledger import Ledger
from ttig.training import finetune, loop
from ttig.training.pretrain import pretrain
from ttig.training.train import train

_SHEET, _MODEL = "samples.png", "model"
_OUTPUTS = (_SHEET, *(f"{_MODEL}/{name}" for name in exported.ALL_FILES))
_STEPS = 5


@dataclasses.dataclass(frozen=True)
class Photos:
    """Where the photos are, and how to read them. The options are `ttig prepare`'s."""

    source: epath.Path
    size: int
    skip_faulty: bool = False
    mask_frame: str | None = None
    background: str | None = None
    fill_masks: bool = False

    def prepare(self, out: epath.Path) -> dict[str, Any]:
        options = folder.Options(background=self.background, mask_frame=self.mask_frame, fill_masks=self.fill_masks)
        source = folder.source(self.source, options)
        return prepare.prepare(source, out, self.size, self.skip_faulty)


def fit(
    config: Config,
    photos: Photos,
    workdir: epath.Path,
    init_from: epath.Path | None,
    overwrite: bool,
    watching: loop.Watching,
) -> Model:
    """Leaves data, encoders, run, model and samples.png in `workdir`. `init_from` names a run or a model."""
    encoders, run = workdir / "encoders", workdir / "run"
    ledger, announce = Ledger(workdir, _OUTPUTS, overwrite), _announcer()
    _check_before_starting(config, photos, workdir, init_from)
    ledger.require_own()

    announce("preparing the photos")
    data = _prepared(photos, workdir / "data")
    announce("pre-training the encoders")
    if config.pretrain.checkpoint_every < config.pretrain.steps:
        print("fit: the val photos choose which of pre-training's checkpoints is kept, so their scores may flatter.")
    pretrain(config, data, encoders, init_from, loop.Watching())
    announce("training")
    train(config, data, encoders, run, init_from, watching)
    announce("scoring the last step on the val photos")
    if Prepared.open(data).count("val", "captions") >= SCORE_GROUPS:
        Evaluation(run, data, inception="none", show=tables.print_result).score_if_new()
    else:
        print(f"fit: there are no scores, as they need {SCORE_GROUPS} val captions or more.")

    announce("exporting the last step")
    trained = runs.model_at(run)
    model = Model(trained)
    with ledger.replacing() as draft:
        trained.save(draft / _MODEL, card.write_up(trained, run))
        images.write(draft / _SHEET, figures.seeds_sheet(Prepared.open(data), model))
    print(f"The model is in {workdir / _MODEL}. Open {workdir / _SHEET}.")
    return model


def _check_before_starting(config: Config, photos: Photos, workdir: epath.Path, init_from: epath.Path | None) -> None:
    """Finds now what would otherwise fail after many minutes."""
    if not photos.source.exists():
        raise UserError(f"--source {photos.source} does not exist. Name a manifest or a folder of photos.")
    if init_from and not finetune.has_started(workdir / "run"):
        if workdir.resolve() in init_from.resolve().parents:
            raise UserError(f"--init-from {init_from} is inside --workdir, where fit writes. Name a new --workdir.")
        finetune.require_same_networks(init_from, config)
        finetune.parent_encoders(init_from, config)
    for network, source in pretrained.needed(config).items():
        is_only_for_papers = network == "inception" and network not in trained_with(config)
        if not is_only_for_papers and not pretrained.is_at_hand(source):
            print(f"fit: fetching {source}.", flush=True)
            pretrained.read(source, network)


def _prepared(photos: Photos, out: epath.Path) -> epath.Path:
    """The data set's folder. One that an earlier call left must hold what the source holds now."""
    if folders.kind_of(photos.source) == folders.Kind.DATA:
        return photos.source
    if not folders.is_ours(out):
        print(prepare.summary(photos.prepare(out)), flush=True)
        return out
    print(f"fit: checking that the photos have not changed. To skip that, give {out} as the source.", flush=True)
    with tempfile.TemporaryDirectory() as temporary:
        photos.prepare(epath.Path(temporary) / "data")
        now, before = (Prepared.open(each).fingerprint for each in (epath.Path(temporary) / "data", out))
    if now != before:
        raise UserError(
            f"{photos.source} ({now}) differs from what was prepared in {out} ({before}). "
            f"Name a new --workdir, or go on with the earlier photos by giving --source {out}."
        )
    return out


def _announcer() -> Callable[[str], None]:
    start, numbers = time.monotonic(), itertools.count(1)

    def announce(step: str) -> None:
        elapsed = tqdm.format_interval(time.monotonic() - start)
        print(f"fit: {next(numbers)} of {_STEPS}, after {elapsed}: {step}.", flush=True)

    return announce
