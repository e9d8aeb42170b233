"""Our whole step against the PyTorch baseline, which shares nothing with it but the weights and the random draws."""

import jax
import numpy as np
import pytest

from tests.support import flags
from ttig import build, config
from ttig.losses import patch
from ttig.runtime import sharding
from ttig.training.planning import VOCABULARY_SIZE
from ttig.training.state import Stream, random_key
from ttig.training.step import Gan

torch = pytest.importorskip("torch", reason="run `make test-oracles`")

from benchmarks import workload  # noqa: E402
from benchmarks.baseline import weights  # noqa: E402
from benchmarks.baseline.step import Baseline  # noqa: E402

# Wide enough for Winograd's convolution, and deep enough for the discriminator's narrowing blocks.
SETTINGS = {"generator.image_size": 128, "generator.width": 8, "generator.residual_blocks": 1, "discriminator.width": 6}
SETTINGS |= {"text.width": 10, "image_encoder.inception_size": 91, "train.batch_size": 6, "train.damsm_group": 3}
SETTINGS |= {"loss.damsm": 0.7, "loss.patch": 1.3, "loss.structure": 0.6, "loss.word_level": 1.7, "loss.kl": 2.0}
CONFIG = config.load("coco", flags(SETTINGS))


@pytest.fixture(scope="module")
def ours():
    work, gan = workload.draw(CONFIG), Gan(CONFIG, build.networks(CONFIG, VOCABULARY_SIZE))
    mesh, generator = sharding.make_mesh(1), gan.networks.generator
    state = gan.start_from(work.generator, work.batch_stats, work.discriminators)
    previews = sharding.jit(gan.preview)(state.ema, work.frozen, work.batch)
    stepped = sharding.jit_step(mesh, gan.step, sharding.replicated(mesh))(state, work.frozen, work.batch)
    noise = {
        stream: [torch.tensor(np.array(x)) for x in generator.draw_noise(random_key(CONFIG, stream), 6)[:2]]
        for stream in (Stream.NOISE, Stream.PREVIEW)
    }
    keys, sizes, corners = jax.random.split(random_key(CONFIG, Stream.CROPS), (3, 3)), generator.sizes, {}
    for i, k in ((0, 1), (0, 2), (1, 2)):  # A crop of an image of coordinates shows where it was taken.
        coordinates = np.stack([np.dstack(np.indices((sizes[k], sizes[k])))] * 6)
        corners[i, k] = torch.tensor(np.array(patch.random_crops(keys[i, k], coordinates, sizes[i])[:, 0, 0]))
    return work, noise, corners, previews[-1], *jax.device_get(stepped)


@pytest.mark.parametrize("tuned", [False, True])
def test_samples_losses_and_gradients_are_equal(ours, tuned):
    work, noise, corners, pictures, state, terms = ours
    baseline, batch = Baseline(CONFIG, work, "cpu", tuned), list(map(torch.tensor, work.batch))
    assert pictures.std() > 20
    np.testing.assert_allclose(baseline.sample(*batch[1:3], noise[Stream.PREVIEW]), np.int16(pictures), atol=1)

    for name, loss in baseline.step(batch, noise[Stream.NOISE], corners).items():
        assert terms[name] == pytest.approx(loss.item(), rel=1e-4)
    for learner, module in ((state.generator, baseline.generator), (state.discriminators, baseline.discriminators)):
        first_moments = weights.tensors(learner.optimizer_state[0].mu)
        for name, parameter in module.named_parameters():
            gradient = first_moments.pop(weights.key(name)) / (1 - CONFIG.adam.beta1)
            assert (gradient - parameter.grad).norm() <= 0.01 * parameter.grad.norm() + 1e-6, name
        assert not first_moments
