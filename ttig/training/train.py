"""`ttig train`: trains the GAN against frozen encoders."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import numpy as np
from etils import epath
from jax.sharding import Mesh

from ttig import build
from ttig import config as configs
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.errors import UserError
from ttig.imaging import images, sheets
from ttig.runtime import hosts, sharding
from ttig.storage import folders, runs, workdirs
from ttig.storage.encoders import Encoders
from ttig.structs import Batch
from ttig.text.vocabulary import Vocabulary
from ttig.training import finetune, loop
from ttig.training.state import Frozen, GanState
from ttig.training.step import Gan
from ttig.training.summaries import Summaries

_PREVIEW_ROWS = 8


def train(
    config: configs.Config,
    data_folder: epath.Path,
    encoders_folder: epath.Path,
    folder: epath.Path,
    init_from: epath.Path | None,
    watching: loop.Watching,
) -> None:
    """Runs or resumes training in `folder`. `init_from` names a run or a model to fine-tune."""
    settings, mesh = config.train, sharding.make_mesh()
    sharding.check_batch_size("train.batch_size", settings.batch_size, mesh.size)
    if not encoders_folder.exists() and finetune.has_started(folder):  # They may have gone with the run's parent.
        encoders_folder = folder / runs.ENCODERS_FOLDER
    data, encoders = Prepared.open(data_folder), runs.load_encoders(encoders_folder, config)
    _require_vocabulary(data, encoders, encoders_folder)
    classes = list(data.classes) if config.generator.class_labels else []
    parent = hosts.on_lead(lambda: finetune.lineage(init_from, folder, config, encoders))
    frozen = sharding.put(Frozen.load(config, encoders), sharding.replicated(mesh))
    gan = Gan(config, build.networks(config, encoders.vocabulary.size, len(classes), training=True))
    rows = sharding.local_rows(mesh, settings.batch_size)
    pipeline = Pipeline(data, encoders.vocabulary, config, settings.batch_size, settings.max_words, rows)

    with workdirs.claim(
        folder,
        folders.Kind.RUN,
        config,
        data_folder,
        fingerprints={
            "data": data.fingerprint,
            "encoders": encoders.fingerprint(),
            "init-from": parent.name,
        },
        furnish=lambda draft: encoders.save(draft / runs.ENCODERS_FOLDER),
        classes=classes,
        source=data.report.get("source"),
        parent_weights=parent.weights,
    ) as workdir:
        if workdir.is_finished:
            return
        summaries, calibrate = Summaries(folder), gan.calibrator(mesh, frozen)
        calibration = list(pipeline.batches("train", stop=settings.calibration_batches))
        job = loop.Job(
            name="train",
            initial_state=gan.initial_state,
            warm_start=functools.partial(finetune.start_gan, init_from, classes) if init_from else None,
            shard_state=config.memory.shard_state,
            step=gan.step,
            frozen=frozen,
            batches=functools.partial(pipeline.batches, "train"),
            log=summaries.scalars,
            preview=_previewer(gan, frozen, mesh, pipeline, folder, summaries),
            complete=functools.partial(calibrate, calibration),
            rehearse=functools.partial(calibrate, calibration[:1]),
        )
        schedule = loop.Schedule(
            settings.steps,
            settings.log_every,
            settings.checkpoint_every,
            settings.keep_checkpoints,
            settings.keep_every,
            settings.keep_series,
            settings.series_gb,
        )
        loop.run(job, schedule, mesh, workdir, watching)


def _previewer(
    gan: Gan, frozen: Frozen, mesh: Mesh, pipeline: Pipeline, folder: epath.Path, summaries: Summaries
) -> Callable[[int, GanState], None]:
    count = _PREVIEW_ROWS + -_PREVIEW_ROWS % mesh.size
    (held_out,) = dataclasses.replace(pipeline, batch_size=count, rows=None).batches("val", stop=1)
    paint = sharding.jit_over(mesh, gan.preview)

    def preview(step: int, state: GanState) -> None:
        stages = jax.device_get(paint(state.ema, frozen, sharding.put(held_out, sharding.along_batch(mesh))))
        sheet = _preview_sheet(held_out, stages, pipeline.vocabulary)
        hosts.on_lead(lambda: images.write(folder / "previews" / f"{step:08d}.png", sheet))
        summaries.picture(step, "preview", sheet)

    return preview


def _require_vocabulary(data: Prepared, encoders: Encoders, folder: epath.Path) -> None:
    if unknown := [word for word in data.vocabulary.words if word not in encoders.vocabulary]:
        raise UserError(
            f"{folder} was pre-trained on other data: it lacks {len(unknown):,} words of {data.folder}, such as "
            f"{unknown[-1]!r}. Run `ttig pretrain` on this data, with --init-from {folder} to fine-tune."
        )


def _preview_sheet(batch: Batch, stages: Sequence[np.ndarray], vocabulary: Vocabulary) -> np.ndarray:
    rows = [
        [
            sheets.Cell(np.asarray(batch.image[row])),
            sheets.Cell(np.asarray(batch.segmentation[row])),
            *(sheets.Cell(stage[row]) for stage in stages[:-1]),
            sheets.Cell(stages[-1][row], vocabulary.spell(np.asarray(batch.word_ids[row]))),
        ]
        for row in range(_PREVIEW_ROWS)
    ]
    return sheets.draw(["held-out photo", "mask", *(f"{stage.shape[1]} px" for stage in stages)], rows)
