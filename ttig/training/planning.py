"""`ttig plan`: lowers and measures the GAN's step from shapes alone, with no data, weights or accelerator."""

import collections
import copy
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ttig import build, ops
from ttig.config import Config
from ttig.runtime import sharding
from ttig.training.state import Frozen, placeholder_batch
from ttig.training.step import Gan

# COCO's, roughly. Only the frozen embedding and the mask encoders depend on them.
VOCABULARY_SIZE = 25_000
_CLASSES = 80

_COLLECTIVE = re.compile(r"= (.+?) (all-reduce|all-gather|reduce-scatter|all-to-all|collective-permute)(?:-done)?\(")
_ARRAY = re.compile(r"[a-z]+(\d*)\[([\d,]*)\]")


class Exchange(NamedTuple):
    """One array that a collective operation leaves on each device."""

    operation: str
    shape: tuple[int, ...]
    size: int  # In bytes.


class AbstractStep:
    """The step as an accelerator would run it."""

    def __init__(self, config: Config) -> None:
        self.config = config = copy.deepcopy(config)
        config.precision = config.precision.replace("auto", "bfloat16")
        networks = build.networks(config, VOCABULARY_SIZE, _CLASSES if config.generator.class_labels else 0)
        self.gan, one = Gan(config, networks), placeholder_batch(config)

        def frozen_weights() -> Frozen:
            key, (images, objects) = jax.random.key(0), ops.images_and_objects(one)
            text, text_encoder = networks.text_encoder.init_with_output(key, one.word_ids)
            features, image_encoder = networks.image_encoder.init_with_output(key, images, objects)
            variation = {}
            if networks.variation:
                variation["variation"] = networks.variation.init(key, features.pooled, text.sentence)["params"]
            return Frozen(
                text_encoder=text_encoder["params"],
                image_encoder=image_encoder["params"] | variation,
                vgg=networks.vgg.init(key, images)["params"],
            )

        self.state, self.frozen = jax.eval_shape(self.gan.initial_state), jax.eval_shape(frozen_weights)
        words = jnp.ones((1, config.train.max_words), jnp.int32)
        self.batch = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((config.train.batch_size, *x.shape[1:]), x.dtype),
            one._replace(word_ids=words),
        )

    def lower(self, mesh: sharding.AnyMesh, platforms: Sequence[str]) -> jax.stages.Lowered:
        layout = sharding.state_layout(self.state, mesh, self.config.memory.shard_state)
        traced = sharding.jit_step(mesh, self.gan.step, layout).trace(self.state, self.frozen, self.batch)
        return traced.lower(lowering_platforms=tuple(platforms))

    def flops(self, devices: int) -> float:
        """Lowers the step for a TPU, and counts its operations."""
        cost: Any = self.lower(sharding.abstract_mesh(devices), ["tpu"]).cost_analysis()
        return cost["flops"]


def exchanges(program: str) -> list[Exchange]:
    """Reads the collective operations out of a compiled program's text."""
    found = []
    for result, operation in _COLLECTIVE.findall(program):
        for bits, axes in _ARRAY.findall(result):
            shape = tuple(int(axis) for axis in axes.split(",") if axis)
            found.append(Exchange(operation, shape, math.prod(shape) * int(bits or 8) // 8))
    return found


def describe(config: Config, devices: int) -> Iterator[str]:
    """Lines of text. This process must have as many CPU devices, for which XLA then partitions the step."""
    for phase in ("pretrain", "train"):
        sharding.check_batch_size(f"{phase}.batch_size", config[phase].batch_size, devices)
    step, settings = AbstractStep(config), config.train
    yield f"batch: {settings.batch_size:,} images, {settings.batch_size // devices:,} on each of {devices} devices"
    parts = {
        "generator": step.state.generator.params,
        "discriminators": step.state.discriminators.params,
        "frozen": step.frozen._replace(vgg=step.frozen.vgg if config.perceptual_network == "vgg" else {}),
    }
    yield "parameters: " + ", ".join(f"{name} {_count(params) / 1e6:,.2f} M" for name, params in parts.items())

    mesh = sharding.make_mesh(devices)
    flops = step.flops(devices)
    yield "lowering for TPU: succeeded"
    yield f"work: {flops / 1e12:,.3f} TFLOP in each of {settings.steps:,} steps"

    options: Any = {"xla_backend_optimization_level": 0}  # It is never run.
    compiled = step.lower(mesh, ["cpu"]).compile(options)
    memory: Any = compiled.memory_analysis()
    held, working = memory.argument_size_in_bytes / 1e9, memory.temp_size_in_bytes / 1e9
    yield f"memory on each device: about {held + working:,.2f} GB, of which {held:,.2f} is state and inputs"
    totals: collections.Counter[str] = collections.Counter()
    for exchange in exchanges(compiled.as_text() or ""):
        totals[exchange.operation] += exchange.size
    shares = "".join(f", {name} {size / 1e6:,.1f}" for name, size in totals.most_common())
    yield f"exchanged by each device in a step: {totals.total() / 1e6:,.1f} MB{shares}"
    yield "The last two are from XLA's CPU compiler, which widens bfloat16 and undoes rematerialisation."


def _count(params: Any) -> int:
    return sum(array.size for array in jax.tree.leaves(params))
