"""`ttig train`: trains the GAN against frozen encoders."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from etils import epath

from ttig import build, images, sharding, sheets
from ttig import config as configs
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.errors import UserError
from ttig.storage import folders, pretrained, runs
from ttig.storage.encoders import Encoders
from ttig.structs import Batch
from ttig.text.vocabulary import Vocabulary
from ttig.training import finetune, loop, summaries
from ttig.training.state import Frozen, GanState
from ttig.training.step import Gan

_PREVIEW_ROWS = 8


def train(
    config: configs.Config,
    data_folder: epath.Path,
    encoders_folder: epath.Path,
    workdir: epath.Path,
    init_from: epath.Path | None = None,
) -> None:
    """Runs or resumes training. `init_from` names a run to fine-tune."""
    settings, mesh = config.train, sharding.make_mesh()
    sharding.check_batch_size("train.batch_size", settings.batch_size, mesh)
    data, encoders = Prepared.open(data_folder), runs.load_encoders(encoders_folder, config)
    _require_vocabulary(data, encoders, encoders_folder)
    classes = list(data.classes) if config.generator.class_labels else []
    if init_from:
        finetune.check_parent_run(init_from, workdir, config, encoders)
    frozen = jax.device_put(_frozen_weights(config, encoders), sharding.replicated(mesh))
    runs.open_workdir(
        workdir,
        folders.Kind.RUN,
        config,
        data_folder,
        fingerprints={
            "data": data.fingerprint,
            "encoders": encoders.fingerprint(),
            "init-from": init_from.name if init_from else None,
        },
        furnish=lambda draft: encoders.save(draft / runs.ENCODERS_FOLDER),
        classes=classes,
    )

    gan = Gan(config, build.networks(config, encoders.vocabulary.size, len(classes)))
    pipeline = Pipeline(data, encoders.vocabulary, config, settings.batch_size, settings.max_words)
    calibration = list(pipeline.batches("train", stop=settings.calibration_batches))
    (held_out,) = pipeline.batches("val", stop=1)
    measure, preview = sharding.jit_over(mesh, gan.batch_statistics), sharding.jit_over(mesh, gan.preview)

    with summaries.writing(workdir) as writer:

        def calibrate_and_preview(step: int, state: GanState) -> GanState:
            """Averaged weights have statistics of their own, which no training batch has measured."""
            measured = jax.device_get([measure(state.ema["params"], frozen, batch) for batch in calibration])
            statistics = jax.tree.map(lambda *values: np.mean(values, axis=0), *measured)
            ema = state.ema | {"batch_stats": jax.device_put(statistics, sharding.replicated(mesh))}
            sheet = _preview_sheet(held_out, jax.device_get(preview(ema, frozen, held_out)), encoders.vocabulary)
            images.write(workdir / "previews" / f"{step:08d}.png", sheet)
            writer.write_images(step, {"preview": sheet[None]})
            return state._replace(ema=ema)

        job = loop.Job(
            name="train",
            initial_state=gan.initial_state,
            warm_start=functools.partial(finetune.start_gan, init_from, classes) if init_from else None,
            step=gan.step,
            frozen=frozen,
            batches=functools.partial(pipeline.batches, "train"),
            log=writer.write_scalars,
            before_checkpoint=calibrate_and_preview,
        )
        schedule = loop.Schedule(
            settings.steps, settings.log_every, settings.checkpoint_every, settings.keep_checkpoints
        )
        loop.run(job, schedule, mesh, workdir)


def _require_vocabulary(data: Prepared, encoders: Encoders, folder: epath.Path) -> None:
    if unknown := [word for word in data.vocabulary.words if word not in encoders.vocabulary]:
        raise UserError(
            f"{folder} was pre-trained on other data: it lacks {len(unknown):,} words of {data.folder}, such as "
            f"{unknown[-1]!r}. Run `ttig pretrain` on this data, with --init-from {folder} to fine-tune."
        )


def _frozen_weights(config: configs.Config, encoders: Encoders) -> Frozen:
    uses_vgg = config.loss.perceptual and config.perceptual_network == "vgg"
    return Frozen(
        text_encoder=encoders.text_encoder,
        image_encoder=encoders.image_encoder | pretrained.frozen_backbone(config),
        vgg=pretrained.vgg(config.pretrained.vgg) if uses_vgg else {},
    )


def _preview_sheet(batch: Batch, stages: Sequence[np.ndarray], vocabulary: Vocabulary) -> np.ndarray:
    rows = [
        [
            sheets.Cell(np.asarray(batch.image[row])),
            sheets.Cell(np.asarray(batch.segmentation[row])),
            *(sheets.Cell(stage[row]) for stage in stages[:-1]),
            sheets.Cell(stages[-1][row], vocabulary.spell(np.asarray(batch.word_ids[row]))),
        ]
        for row in range(min(_PREVIEW_ROWS, len(batch.image)))
    ]
    return sheets.draw(["held-out photo", "mask", *(f"{stage.shape[1]} px" for stage in stages)], rows)
