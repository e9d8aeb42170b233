"""`ttig pretrain`: trains the DAMSM encoders, and keeps the ones with the best held-out retrieval."""

import functools
import math
from collections.abc import Callable, Iterable

import jax
import numpy as np
from etils import epath
from tqdm.auto import tqdm

from ttig import build, ops, sharding
from ttig.config import Config
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.losses.damsm import sentence_scores
from ttig.metrics.retrieval import retrieval_rate
from ttig.storage import encoders, folders, pretrained, runs
from ttig.structs import Batch
from ttig.training import finetune, loop, summaries
from ttig.training.pretrain_step import Damsm
from ttig.training.state import PretrainState


def pretrain(config: Config, data_folder: epath.Path, workdir: epath.Path, init_from: epath.Path | None = None) -> None:
    """Runs or resumes pre-training. `init_from` names encoders to fine-tune."""
    settings, mesh = config.pretrain, sharding.make_mesh()
    sharding.check_batch_size("pretrain.batch_size", settings.batch_size, mesh)
    data = Prepared.open(data_folder)
    parent = runs.load_encoders(init_from, config) if init_from else None
    vocabulary = parent.vocabulary.extended(data.vocabulary.words) if parent else data.vocabulary
    frozen = jax.device_put(pretrained.frozen_backbone(config), sharding.replicated(mesh))
    runs.open_workdir(
        workdir,
        folders.Kind.ENCODERS,
        config,
        data_folder,
        fingerprints={"data": data.fingerprint, "init-from": parent.fingerprint() if parent else None},
        furnish=lambda draft: folders.write_text_tools(draft, folders.read_tagger(data_folder), vocabulary),
        ancestors=[*parent.ancestors, parent.fingerprint()] if parent else [],
    )

    damsm = Damsm(config, build.networks(config, vocabulary.size), data.count("train"))
    pipeline = Pipeline(data, vocabulary, config, settings.batch_size, settings.max_words)
    embed = sharding.jit_over(mesh, damsm.embed)
    samples = min(settings.retrieval_samples, data.count("val", "captions"))

    with summaries.writing(workdir) as writer:

        def keep_if_best(step: int, state: PretrainState) -> PretrainState:
            batches = pipeline.batches("val", stop=math.ceil(samples / settings.batch_size))
            retrieval = held_out_retrieval(functools.partial(embed, state, frozen), batches, samples)
            writer.write_scalars(step, {"retrieval": retrieval})
            best = encoders.best_retrieval(workdir)
            improved = best is None or retrieval >= best
            if improved:
                encoders.write_weights(workdir, state.text_encoder.params, state.image_encoder.params, step, retrieval)
            tqdm.write(
                f"pretrain: held-out retrieval at step {step:,} is {retrieval:.1%}{', the best so far' * improved}."
            )
            return state

        job = loop.Job(
            name="pretrain",
            initial_state=damsm.initial_state,
            warm_start=functools.partial(finetune.start_encoders, parent) if parent else None,
            step=damsm.step,
            frozen=frozen,
            batches=functools.partial(pipeline.batches, "train"),
            log=writer.write_scalars,
            before_checkpoint=keep_if_best,
        )
        schedule = loop.Schedule(settings.steps, settings.log_every, settings.checkpoint_every, keep_checkpoints=1)
        loop.run(job, schedule, mesh, workdir)


def held_out_retrieval(
    embed: Callable[[Batch], tuple[jax.Array, jax.Array]], batches: Iterable[Batch], samples: int
) -> float:
    columns = zip(*((*embed(batch), batch.image_id, batch.word_ids) for batch in batches), strict=True)
    overall, sentence, image_id, word_ids = (np.concatenate(column)[:samples] for column in columns)
    scores, related = jax.jit(sentence_scores)(overall, sentence), jax.jit(ops.related)(image_id, word_ids)
    return retrieval_rate(np.asarray(scores), np.asarray(related))
