"""Sets JAX up for a command, or for a Python call that does a command's work."""

import jax
from ml_collections import ConfigDict

from ttig.runtime import cores, hosts, memory


def start_jax(training: ConfigDict | None = None) -> None:
    """Call this after joining any other hosts. If JAX has computed something already, it stays as it is.

    A lone host splits its CPU into as many devices as the config of its `training` asks for, unless that will be in
    bfloat16, whose convolutions share the cores well.
    """
    memory.allocate_on_the_calling_thread()
    is_alone = not jax.distributed.is_initialized()
    if training and is_alone and (training.precision == "float32" or not cores.have_bfloat16()):
        cores.split(training.cpu_devices, training.pretrain.batch_size, training.train.batch_size)
    hosts.cache_compilations()
