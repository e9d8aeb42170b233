import jax
import numpy as np
import optax
import pytest

from ttig import config as configs
from ttig.training import optimizers


@pytest.mark.parametrize("rank", [0, 3, 32])
def test_muon_updates_as_optaxs_does(rank):
    """Gradients of low rank are where following XᵀX would round worst."""
    rng, config = np.random.default_rng(0), configs.load("photos64")
    ours = optimizers.for_gan(config, 0.01)
    theirs = optax.contrib.muon(
        0.01,
        ns_steps=4,
        beta=0.5,
        nesterov=False,
        adam_b1=config.adam.beta1,
        adam_b2=config.adam.beta2,
        muon_weight_dimension_numbers={"wide": optax.contrib.MuonDimensionNumbers((0, 1, 2), 3), "narrow": None},
        consistent_rms=0.4,
    )

    def draw():
        wide = rng.normal(size=(3, 3, 24, rank)) @ rng.normal(size=(rank, 32))
        return {"wide": np.float32(wide), "narrow": np.float32(rng.normal(size=(3, 3, 24, 3)))}

    params, gradients = draw(), [draw(), draw()]

    def second_update(optimizer):
        state = optimizer.init(params)
        for gradient in gradients:
            updates, state = optimizer.update(gradient, state, params)
        return updates

    found, expected = (jax.jit(lambda each=each: second_update(each))() for each in (ours, theirs))
    for name in params:
        np.testing.assert_allclose(found[name], expected[name], atol=2e-5)
