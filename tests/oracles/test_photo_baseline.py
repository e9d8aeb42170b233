"""The photo recipe's whole step against its PyTorch baseline, on the same weights and noise."""

import jax
import numpy as np
import pytest

from ttig import build, config
from ttig.runtime import sharding
from ttig.training.planning import VOCABULARY_SIZE
from ttig.training.state import Stream, random_key
from ttig.training.step import Gan

torch = pytest.importorskip("torch", reason="run `make test-oracles`")

from benchmarks import workload  # noqa: E402
from benchmarks.baseline import weights  # noqa: E402
from benchmarks.baseline.photo_step import PhotoBaseline  # noqa: E402

SETTINGS = {"precision": "float32", "generator.width": 12, "discriminator.feature_head_width": 16}
CONFIG = config.load("photos64", SETTINGS | {"train.batch_size": 4, "image_encoder.input_size": 64})


@pytest.fixture(scope="module")
def ours():
    work, gan = workload.draw(CONFIG), Gan(CONFIG, build.networks(CONFIG, VOCABULARY_SIZE, training=True))
    state = gan.start_from(work.generator, work.batch_stats, work.discriminators)
    pictures = sharding.jit(Gan(CONFIG, build.networks(CONFIG, VOCABULARY_SIZE)).preview)(
        state.ema, work.frozen, work.batch
    )
    noise = {}
    for stream in (Stream.NOISE, Stream.PREVIEW):
        drawn = jax.device_get(gan.networks.generator.draw_noise(random_key(CONFIG, stream), 4))
        noise[stream] = [torch.tensor(drawn.z), *(torch.tensor(grain).movedim(-1, 1) for grain in drawn.grains)]
    return work, noise, pictures[-1], *jax.device_get(sharding.jit(gan.step)(state, work.frozen, work.batch))


@pytest.mark.parametrize("tuned", [False, True])
def test_samples_losses_and_updates_are_equal(ours, tuned):
    work, noise, pictures, state, terms = ours
    baseline, batch = PhotoBaseline(CONFIG, work, "cpu", tuned), list(map(torch.tensor, work.batch))
    assert pictures.std() > 20
    np.testing.assert_allclose(baseline.sample(*batch[1:3], noise[Stream.PREVIEW]), np.int16(pictures), atol=1)

    for name, loss in baseline.step(batch, noise[Stream.NOISE], {}).items():
        assert terms[name] == pytest.approx(loss.item(), rel=1e-3)
    before, after = weights.tensors(work.generator), weights.tensors(state.generator.params)
    for name, parameter in baseline.generator.named_parameters():
        start, end = before[weights.key(name)], after[weights.key(name)]
        # Adam's first step is each gradient's sign, which rounding can flip.
        assert (parameter - end).square().mean() <= 0.05 * (end - start).square().mean(), name
