"""`ttig pretrain`: trains the text and image encoders, and keeps the ones with the best held-out retrieval."""

import functools
import math
from collections.abc import Iterable

import jax
import numpy as np
from etils import epath
from tqdm.auto import tqdm

from ttig import build, ops
from ttig.config import Config
from ttig.data.pipeline import Pipeline
from ttig.data.schema import Prepared
from ttig.losses.damsm import sentence_scores
from ttig.metrics.retrieval import hit_chances
from ttig.runtime import hosts, sharding
from ttig.storage import encoders, folders, workdirs
from ttig.structs import Params
from ttig.training import finetune, loop
from ttig.training.pretrain_inputs import Inputs, Towers
from ttig.training.pretrain_step import Damsm
from ttig.training.state import PretrainState
from ttig.training.summaries import Summaries

# A model has no image encoder to inherit. For this share of the steps, a new one adapts to its text encoder.
_CATCHING_UP = 0.25


def pretrain(
    config: Config,
    data_folder: epath.Path,
    folder: epath.Path,
    init_from: epath.Path | None,
    watching: loop.Watching,
) -> None:
    """Runs or resumes pre-training in `folder`. `init_from` names encoders to fine-tune, or their run or model."""
    settings, mesh = config.pretrain, sharding.make_mesh()
    sharding.check_batch_size("pretrain.batch_size", settings.batch_size, mesh.size)
    data = Prepared.open(data_folder)
    parent = finetune.encoders_to_fine_tune(init_from, folder, config)
    vocabulary = parent.vocabulary.extended(data.vocabulary.words) if parent else data.vocabulary
    earlier_towers = hosts.on_lead(lambda: encoders.towers_of(folder))
    towers = Towers.load(config, earlier_towers | (parent.towers if parent else {}))
    networks = build.networks(config, vocabulary.size, training=True)
    text_waits = round(_CATCHING_UP * settings.steps) if parent and not parent.image_encoder else 0
    damsm = Damsm(config, networks, data.count("train"), text_waits)
    exact = Damsm(config, build.networks(build.in_float32(config), vocabulary.size), data.count("train"))
    embed = sharding.jit_over(mesh, exact.embed)
    samples = min(settings.retrieval_samples, data.count("val", "captions"))

    def keep_if_best(step: int, state: PretrainState) -> None:
        params = state.text_encoder.params, state.image_encoder.params
        batches = inputs.held_out(math.ceil(samples / settings.batch_size))
        with jax.default_matmul_precision("highest"):  # Accelerators would round to bfloat16 or TF32.
            embedded = (embed(params, fixed, sharding.put_batch(mesh, batch)) for batch in batches)
            retrieval = held_out_retrieval(embedded, samples)
        summaries.scalars(step, {"retrieval": retrieval})
        learnt = sharding.fetch(mesh, params)
        hosts.on_lead(lambda: _keep_if_best(folder, inputs.to_store(*learnt), step, retrieval))

    def furnish(draft: epath.Path) -> None:
        folders.write_text_tools(draft, folders.read_tagger(data_folder), vocabulary)
        if parent:
            finetune.keep_copy(parent, draft)

    with workdirs.claim(
        folder,
        folders.Kind.ENCODERS,
        config,
        data_folder,
        fingerprints={"data": data.fingerprint, "init-from": parent.fingerprint() if parent else None},
        furnish=furnish,
        ancestors=[*parent.ancestors, parent.fingerprint()] if parent else [],
        towers=towers.hashes,
    ) as workdir:
        if workdir.is_finished:
            return
        rows = sharding.local_rows(mesh, settings.batch_size)
        pipeline = Pipeline(data, vocabulary, config, settings.batch_size, settings.max_words, rows)
        inputs = Inputs.prepare(networks, towers, parent, mesh, pipeline)
        fixed, summaries = sharding.put(inputs.fixed, sharding.replicated(mesh)), Summaries(folder)
        job = loop.Job(
            name="pretrain",
            initial_state=damsm.initial_state,
            warm_start=functools.partial(finetune.start_encoders, parent) if parent else None,
            shard_state=config.memory.shard_state,
            step=damsm.step,
            frozen=fixed,
            batches=inputs.training,
            log=summaries.scalars,
            review=keep_if_best,
        )
        schedule = loop.Schedule(settings.steps, settings.log_every, settings.checkpoint_every)
        loop.run(job, schedule, mesh, workdir, watching)


def held_out_retrieval(embedded: Iterable[tuple[jax.Array, ...]], samples: int) -> float:
    columns = zip(*map(jax.device_get, embedded), strict=True)
    overall, sentence, image_id, word_ids = (np.concatenate(column)[:samples] for column in columns)
    scores, related = jax.jit(sentence_scores)(overall, sentence), jax.jit(ops.related)(image_id, word_ids)
    return float(hit_chances(np.diagonal(scores), np.asarray(scores), np.asarray(related)).mean())


def _keep_if_best(folder: epath.Path, weights: tuple[Params, Params], step: int, retrieval: float) -> None:
    best = encoders.best_retrieval(folder)
    improved = best is None or retrieval >= best
    if improved:
        encoders.write_weights(folder, *weights, step, retrieval)
    verdict = ", the best so far" if improved else ""
    tqdm.write(f"pretrain: held-out retrieval at step {step:,} is {retrieval:.1%}{verdict}.")
