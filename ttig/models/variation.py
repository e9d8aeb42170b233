"""A photo's variation: a few numbers for what it shows that its caption does not say, such as its background.

They are the largest principal components of what the sentence leaves unexplained in its pooled features, scaled to be
uncorrelated with a variance of 1, like noise. In training, a photo's own variation takes the place of part of the
generator's noise. That gives the noise a meaning to learn. Sampling draws it at random, and needs no photo.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ttig.structs import Noise, Params

_COLOUR_WEIGHT, _BACKGROUND_WEIGHT = 5.0, 0.6  # Beside a standardised channel of a map, on the objects.
_RIDGE = 0.01  # As a share of each regressor's variance.
_LARGEST = 3.0  # In deviations. Sampling would hardly ever draw more.
_OWN_SHARE = 0.9  # Of the variance of the noise that a variation replaces. The rest fills the gaps between photos.


class Variation(nn.Module):
    """An affine map, whose weights come from `fit`."""

    width: int

    @nn.compact
    def __call__(self, pooled: Float[Array, "B 2 F"], sentence: Float[Array, "B D"]) -> Float[Array, "B K"]:
        inputs = jnp.concatenate([pooled.reshape(len(pooled), -1), sentence], axis=-1)
        return nn.Dense(self.width, precision="highest", name="components")(inputs)


def fit(
    pooled: Float[np.ndarray, "N 2 F"],
    sentences: Float[np.ndarray, "N D"],
    deviations: Float[np.ndarray, " F-3"],
    width: int,
) -> Params:
    """Fits the map to pairs of photos and captions.

    Args:
        pooled: Each pair's features.
        sentences: Each pair's sentence vector.
        deviations: Of each channel of the backbone's maps. The three colours follow those channels.
        width: The number of components. Any that the data lack are 0.
    """
    on_objects = np.concatenate([1 / deviations, np.full(3, _COLOUR_WEIGHT)])
    weights = np.concatenate([on_objects, _BACKGROUND_WEIGHT * on_objects])
    inputs = np.hstack([pooled.reshape(len(pooled), -1), sentences]).astype(np.float64)
    mean, columns = inputs.mean(axis=0), np.arange(inputs.shape[1])
    covariance = (inputs - mean).T @ (inputs - mean) / len(inputs)

    # Everything below is a linear map of the inputs, so it needs only their covariance.
    weighted = np.eye(len(columns), len(weights)) * weights
    # The objects' colour is regressed out beside the sentence, or the variation would overrule colour words.
    known = np.concatenate([columns[len(deviations) : len(on_objects)], columns[len(weights) :]])
    among_known = covariance[np.ix_(known, known)]
    regularised = among_known + np.diag(_RIDGE * np.diag(among_known) + 1e-9)
    residual = weighted.copy()
    residual[known] -= np.linalg.solve(regularised, covariance[known] @ weighted)

    variances, directions = np.linalg.eigh(residual.T @ covariance @ residual)
    variances, directions = variances[::-1][:width], directions[:, ::-1][:, :width]
    # An eigenvector's sign is arbitrary, so rounding could flip it between machines.
    directions = directions * np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(len(variances))])
    whitening = np.where(variances > 1e-6, 1 / np.sqrt(np.maximum(variances, 1e-6)), 0)
    matrix = np.pad(residual @ directions * whitening, ((0, 0), (0, width - len(variances))))
    return {"components": {"kernel": matrix.astype(np.float32), "bias": (-mean @ matrix).astype(np.float32)}}


def limited(variation: Float[Array, "B K"]) -> Float[Array, "B K"]:
    return jnp.clip(variation, -_LARGEST, _LARGEST)


def put_into(noise: Noise, variation: Float[Array, "B K"]) -> Noise:
    """Replaces most of the first K numbers of z. Their variance stays 1."""
    replaced, rest = jnp.split(noise.z, [variation.shape[1]], axis=1)
    mixed = _OWN_SHARE**0.5 * variation + (1 - _OWN_SHARE) ** 0.5 * replaced
    return noise._replace(z=jnp.concatenate([mixed, rest], axis=1))
