"""Chooses the checkpoints that stay."""

from collections.abc import Collection, Iterable


def kept(steps: Iterable[int], pinned: Collection[int], series: int) -> set[int]:
    """The pinned steps, and up to `series` of the others, spread as evenly as they can be over the whole run.

    The last step must be pinned.
    """
    remaining = [0, *sorted(steps)]
    while len(spare := [index for index, step in enumerate(remaining) if step and step not in pinned]) > series:
        # Whichever leaves the smallest gap goes. Of equals, the later does, as a GAN changes most at first.
        del remaining[min(reversed(spare), key=lambda index: remaining[index + 1] - remaining[index - 1])]
    return set(remaining[1:])
