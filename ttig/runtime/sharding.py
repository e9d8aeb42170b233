"""The device mesh. Batches are split along its one axis, and so, on request, is the training state."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int

from ttig.errors import UserError

type AnyMesh = Mesh | AbstractMesh

DATA_AXIS = "data"

_CPU_OPTIONS = {
    # The time goes to library kernels, so LLVM's slower passes would only delay the start.
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_experimental_onednn_custom_call": True,  # Without it, bfloat16 is convolved as float32.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def make_mesh(device_count: int | None = None) -> Mesh:
    """A mesh over all devices of all hosts, or the first few."""
    if jax.process_count() > 1 and not jax.distributed.is_initialized():
        raise UserError(f"This slice has {jax.process_count()} hosts. Add --distributed, on each of them.")
    # Explicit axes, the default, reject embedding look-ups, batch rolls and the DAMSM matrix.
    return Mesh(in_mesh_order(jax.devices()[:device_count]), (DATA_AXIS,), axis_types=(AxisType.Auto,))


def in_mesh_order(devices: Sequence[Any]) -> np.ndarray:
    """Slice by slice, each as suits its links. `jax.make_mesh` refuses several slices, and each GPU node is one."""
    slices: dict[int, list[Any]] = {}
    for device in devices:
        slices.setdefault(getattr(device, "slice_index", 0), []).append(device)
    return np.concatenate(
        [
            mesh_utils.create_device_mesh((len(its_own),), its_own, allow_split_physical_axes=True)
            for _, its_own in sorted(slices.items())
        ]
    )


def abstract_mesh(device_count: int) -> AbstractMesh:
    """A mesh of devices that are not here, to lower programs for."""
    return AbstractMesh((device_count,), (DATA_AXIS,), (AxisType.Auto,))


def replicated(mesh: AnyMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def along_batch(mesh: AnyMesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(DATA_AXIS))


def state_layout(shapes: Any, mesh: AnyMesh, shard: bool) -> Any:
    """A sharding for each array. If `shard`, each kernel is split along its longest axis that divides evenly."""

    def layout(array: jax.ShapeDtypeStruct) -> NamedSharding:
        axes = [axis for axis, length in enumerate(array.shape) if length % mesh.size == 0]
        if not shard or array.ndim < 2 or not axes:
            return replicated(mesh)
        longest = max(axes, key=lambda axis: array.shape[axis])
        return NamedSharding(
            mesh, PartitionSpec(*(DATA_AXIS if axis == longest else None for axis in range(longest + 1)))
        )

    return jax.tree.map(layout, shapes)


def gathered[Tree](params: Tree) -> Tree:
    """Inside a step, the whole of each weight. Left to choose, XLA may gather the activations instead."""
    if jax.sharding.get_abstract_mesh().size <= 1:
        return params
    return jax.lax.with_sharding_constraint(params, PartitionSpec())


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit`, with ttig's compiler options."""
    return jax.jit(function, compiler_options=_CPU_OPTIONS if jax.default_backend() == "cpu" else None, **options)


def jit_over(mesh: AnyMesh, function: Callable[..., Any], split: bool = False) -> Any:
    """Compiles `function(weights, frozen, batch)` for the mesh. Unless `split`, every host gets the whole result."""

    def with_whole_weights(weights: Any, frozen: Any, batch: Any) -> Any:
        return function(gathered(weights), frozen, batch)

    inputs = None, replicated(mesh), along_batch(mesh)
    outputs = along_batch(mesh) if split else replicated(mesh)
    return jit(_on(mesh, with_whole_weights), in_shardings=inputs, out_shardings=outputs)


def jit_step(mesh: AnyMesh, step: Callable[..., Any], layout: Any) -> Any:
    """Compiles `step(state, frozen, batch) -> (state, terms)`. The new state takes the old one's memory."""
    inputs = layout, replicated(mesh), along_batch(mesh)
    return jit(_on(mesh, step), in_shardings=inputs, out_shardings=(layout, replicated(mesh)), donate_argnums=0)


def _on(mesh: AnyMesh, function: Callable[..., Any]) -> Callable[..., Any]:
    def on_mesh(*args: Any) -> Any:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):  # Lets layers see the device count.
            return function(*args)

    return on_mesh


def local_rows(mesh: Mesh, batch_size: int) -> Int[np.ndarray, " rows"]:
    """The slots of a global batch that this host's devices compute."""
    spans = along_batch(mesh).addressable_devices_indices_map((batch_size,)).values()
    return np.unique([np.arange(batch_size)[span] for span in spans])


def put_batch[Tree](mesh: Mesh, local: Tree) -> Tree:
    """Joins each host's `local_rows` into a global batch."""
    return jax.tree.map(lambda rows: jax.make_array_from_process_local_data(along_batch(mesh), rows), local)


def put[Tree](tree: Tree, layout: Any) -> Tree:
    """Lays out arrays that every host holds whole, by one sharding or one for each."""

    def place(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
        return jax.make_array_from_callback(array.shape, sharding, lambda index: np.array(array[index]))

    return jax.tree.map(place, jax.tree.map(np.asarray, tree), jax.tree.broadcast(layout, tree))


def fetch[Tree](mesh: Mesh, tree: Tree) -> Tree:
    """Whole NumPy arrays, however they were split. Every host must call it."""
    return jax.device_get(jit(_identity, out_shardings=replicated(mesh))(tree))


def _identity[Tree](tree: Tree) -> Tree:
    return tree


def check_batch_size(setting: str, batch_size: int, devices: int) -> None:
    """`setting` is a config's key, or a flag."""
    if batch_size % devices:
        flag = setting if setting.startswith("--") else f"--config.{setting}"
        raise UserError(
            f"{setting}={batch_size} does not split over {devices} devices. Use a multiple of "
            f"{devices}, such as {flag}={batch_size + -batch_size % devices}."
        )
