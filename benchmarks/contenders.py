"""The training step and sampling of each side, ready to be timed. Each function runs in a process of its own."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import workload
from benchmarks.processes import peak_gb
from ttig import build
from ttig.config import Config
from ttig.runtime import cores, memory, sharding, startup
from ttig.sampling.model import Model
from ttig.storage.exported import Exported
from ttig.text.tagging import Tagger
from ttig.text.vocabulary import Vocabulary
from ttig.training.planning import VOCABULARY_SIZE
from ttig.training.step import Gan

Timings = dict[str, dict[str, float]]

SAMPLE_BATCHES = (8, 1)
_LEAST_SECONDS = 3  # Quick calls repeat until this much has been timed.


def timed(call: Callable[[], Any], repeats: int) -> dict[str, float]:
    """`call` must wait for its result. The first call is not among the repeats."""
    seconds: list[float] = []
    while len(seconds) <= repeats or sum(seconds[1:]) < _LEAST_SECONDS:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return {"s": statistics.median(seconds[1:]), "first_call_s": seconds[0]}


def device_rates() -> dict[str, Any]:
    """The device, and its FLOP/s on a large matmul at each precision."""
    side, rates = 2048 if jax.default_backend() == "cpu" else 8192, {}
    multiply = jax.jit(lambda a: jnp.dot(a, a, preferred_element_type=jnp.float32))
    for dtype in ("float32", "bfloat16"):
        a = jax.random.normal(jax.random.key(0), (side, side), dtype)
        rates[dtype] = 2 * side**3 / timed(partial(lambda a: multiply(a).block_until_ready(), a), 3)["s"]
    return {"backend": jax.default_backend(), "kind": jax.devices()[0].device_kind, "matmul_flops": rates}


def ours_sampling(config: Config, repeats: int) -> Timings:
    """`Model.generate`, from masks and captions as users give them."""
    memory.allocate_on_the_calling_thread()
    work, words = workload.draw(config), [f"w{number}" for number in range(1, VOCABULARY_SIZE)]
    generator = {"params": work.generator, "batch_stats": work.batch_stats}
    tagger, vocabulary = Tagger.train([[("w", "NN")]]), Vocabulary(words)
    model = Model(Exported(config, 0, [], tagger, vocabulary, work.frozen.text_encoder, generator))
    masks, captions = np.asarray(work.batch.segmentation), list(map(vocabulary.spell, np.asarray(work.batch.word_ids)))
    return {
        f"sample_batch{n}": timed(partial(model.generate, masks[:n], captions[:n]), repeats) for n in SAMPLE_BATCHES
    }


def ours_training(config: Config, repeats: int) -> Timings:
    """The step as `ttig train` compiles and calls it."""
    startup.start_jax(config)
    jax.config.update("jax_enable_compilation_cache", False)
    gan = Gan(config, build.networks(config, VOCABULARY_SIZE, training=True))
    mesh = sharding.make_mesh(None if jax.default_backend() == "cpu" else 1)
    work, everywhere = workload.draw(config), sharding.replicated(mesh)
    state = jax.jit(gan.start_from, out_shardings=everywhere)(*work[:3])
    frozen, batch = sharding.put(work.frozen, everywhere), work.batch
    del work
    before = time.perf_counter()
    step = sharding.jit_step(mesh, gan.step, everywhere).lower(state, frozen, sharding.put_batch(mesh, batch)).compile()
    compile_s = time.perf_counter() - before
    memory.keep_freed_blocks()

    def call() -> None:
        nonlocal state
        state, terms = jax.block_until_ready(step(state, frozen, sharding.put_batch(mesh, batch)))
        assert np.isfinite(terms["generator/total"])

    timings = timed(call, repeats) | {"compile_s": compile_s}
    on_device = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0) / 1e9
    return {"train_step": timings | {"peak_gb": on_device or peak_gb()}}


def pytorch(
    config: Config, repeats: int, *, trains: bool, tuned: bool = False, bfloat16: bool = False, compiled: bool = False
) -> Timings:
    import torch
    import torch._inductor.config

    from benchmarks.baseline.photo_step import PhotoBaseline
    from benchmarks.baseline.step import Baseline

    jax.config.update("jax_platforms", "cpu")  # It would take most of the GPU's memory.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = tuned
    torch._dynamo.config.recompile_limit = 64  # Each discriminator sees two batch sizes, and VGG three image sizes.
    torch._inductor.config.freezing = True  # Where no gradient is wanted, it folds norms and packs the weights.
    torch.set_num_threads(cores.usable())
    work, recipe = workload.draw(config), PhotoBaseline if config.generator.architecture == "styled" else Baseline
    baseline, batch = recipe(config, work, device, tuned, bfloat16), list(map(torch.tensor, work.batch))
    del work
    if compiled:
        baseline.compile_networks()

    def sample(count: int) -> Callable[[], Any]:
        return lambda: baseline.sample(*(x[:count].to(device) for x in batch[1:3]), baseline.noise(count)).cpu()

    def step() -> None:
        count = len(batch[0])
        losses = baseline.step([x.to(device) for x in batch], baseline.noise(count), baseline.corners(count))
        assert losses["generator/total"].isfinite()

    timings = {f"sample_batch{count}": timed(sample(count), repeats) for count in SAMPLE_BATCHES}
    if trains:
        timings["train_step"] = timed(step, repeats)
        timings["train_step"]["peak_gb"] = torch.cuda.max_memory_allocated() / 1e9 if device == "cuda" else peak_gb()
    return timings
