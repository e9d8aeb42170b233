"""The matrices of Winograd's algorithm along one axis, for each form of convolution."""

import enum
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_POINTS = (0, 1, -1, 0.5, -2, 2, -0.5)  # Where the polynomials are evaluated. Larger ones would round worse.
_SYMMETRIC_POINTS = (-1, 0, 1, 2, -2)


class Scheme(NamedTuple):
    data: Float[np.ndarray, "P inputs"]  # Bᵀ
    kernel: Float[np.ndarray, "P taps"]  # G
    output: Float[np.ndarray, "outputs P"]  # Aᵀ
    step: int  # From one tile's first input to the next one's.


class Form(enum.Enum):
    """All but the plain one have a padding of 1."""

    PLAIN = "a kernel of up to 5×5"
    STRIDED = "a 4×4 kernel with stride 2"
    TRANSPOSED = "the transpose of the strided form"
    REPEATED = "every pixel repeated 2×2, then a 3×3 kernel"
    POOLED = "a 3×3 kernel, then the sum of every 2×2 pixels"

    @property
    def scale(self) -> float:
        """The output's side over the input's."""
        return {Form.STRIDED: 0.5, Form.POOLED: 0.5, Form.TRANSPOSED: 2, Form.REPEATED: 2}.get(self, 1)

    @property
    def adjoint(self) -> "Form":
        """With the flipped kernel, it gives the gradient of this form's input."""
        return {
            Form.STRIDED: Form.TRANSPOSED,
            Form.TRANSPOSED: Form.STRIDED,
            Form.REPEATED: Form.POOLED,
            Form.POOLED: Form.REPEATED,
        }.get(self, self)


@functools.cache
def choices(form: Form, taps: int) -> list[Scheme]:
    """One for each side of a tile. Larger tiles would save little more, and round worse."""
    if form is Form.REPEATED:
        return [_repeated()]
    if form is Form.POOLED:
        return [_pooled()]
    make = {Form.STRIDED: _strided, Form.TRANSPOSED: _transposed}.get(form, functools.partial(_plain, taps))
    return [make(tile) for tile in (4, 3, 2)]


def _plain(taps: int, tile: int, points: tuple[float, ...] = _POINTS) -> Scheme:
    """Toom-Cook: evaluate at P points, of which the last is infinity, multiply, and interpolate."""
    count = tile + taps - 1

    def evaluate(terms: int) -> np.ndarray:
        return np.vstack([np.vander(points[: count - 1], terms, increasing=True), np.eye(terms)[-1]])

    return Scheme(np.linalg.inv(evaluate(count)).T, evaluate(taps), evaluate(tile).T, tile)


def _strided(tile: int) -> Scheme:
    """Four taps with stride 2 are two taps on the even inputs, plus two on the odd ones."""
    data, kernel, output, _ = _plain(2, tile)
    data, kernel = (np.vstack([np.kron(matrix, parity) for parity in np.eye(2)]) for matrix in (data, kernel))
    return Scheme(data, kernel, np.hstack([output, output]), 2 * tile)


def _transposed(tile: int) -> Scheme:
    """Two taps make the even outputs, and two the odd ones, from one input later."""
    data, kernel, output, _ = _plain(2, tile)
    return Scheme(
        np.vstack([np.pad(data, ((0, 0), (shift, 1 - shift))) for shift in (0, 1)]),
        np.vstack([np.kron(kernel, parity) for parity in np.eye(2)]),
        np.hstack([np.kron(output, parity[:, None]) for parity in np.eye(2)]),
        tile,
    )


def _repeated() -> Scheme:
    """If the points are symmetric, inputs a, b, b, c, c, d give zero at −1. So four outputs take five products."""
    data, kernel, output, _ = _plain(3, 4, _SYMMETRIC_POINTS)
    repeating = np.eye(4).repeat(2, axis=0)[1:-1]
    return Scheme((data @ repeating)[1:], kernel[1:], output[:, 1:], 2)


def _pooled() -> Scheme:
    """The product at −1 enters two neighbouring outputs with opposite signs, so their sum does without it."""
    data, kernel, output, step = _plain(3, 4, _SYMMETRIC_POINTS)
    return Scheme(data[1:], kernel[1:], (output[::2] + output[1::2])[:, 1:], step)
