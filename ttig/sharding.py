"""The device mesh: batches are split along its one axis, and everything else is replicated."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ttig.errors import UserError

Tree = TypeVar("Tree")

DATA_AXIS = "data"


def make_mesh(device_count: int | None = None) -> Mesh:
    """A mesh over all devices, or the first few."""
    devices = jax.devices()[:device_count]
    # Explicit axes, the default, reject embedding look-ups, batch rolls and the DAMSM matrix.
    return jax.make_mesh((len(devices),), (DATA_AXIS,), axis_types=(AxisType.Auto,), devices=devices)


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def along_batch(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(DATA_AXIS))


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`. On a CPU the time goes to library kernels, so LLVM's slower passes would only delay the start."""
    quick = {"xla_backend_optimization_level": 1, "xla_llvm_disable_expensive_passes": True}
    return jax.jit(function, compiler_options=quick if jax.default_backend() == "cpu" else None, **options)


def jit_over(mesh: Mesh, function: Callable[..., Tree], donate: bool = False) -> Callable[..., Tree]:
    """Compiles `function(state, frozen, batch)` for the mesh, optionally reusing the state's memory."""

    def on_mesh(*args: Any) -> Tree:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):  # Lets layers see the device count.
            return function(*args)

    return jit(
        on_mesh,
        in_shardings=(replicated(mesh), replicated(mesh), along_batch(mesh)),
        out_shardings=replicated(mesh),
        donate_argnums=(0,) if donate else (),
    )


def check_batch_size(setting: str, batch_size: int, mesh: Mesh) -> None:
    if batch_size % mesh.size:
        raise UserError(
            f"{setting}={batch_size} does not split over {mesh.size} devices. Use a multiple of "
            f"{mesh.size}, such as --config.{setting}={batch_size + -batch_size % mesh.size}."
        )
