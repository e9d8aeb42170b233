"""What this machine's CPU can do, and how training shares its cores."""

import contextlib
import importlib.metadata
import importlib.util
import math
import os
from pathlib import Path

import jax

from ttig.runtime import memory


def have_bfloat16() -> bool:
    """XLA's bfloat16 convolutions are oneDNN's, which need these x86 instructions."""
    description = Path("/proc/cpuinfo")
    return description.exists() and "avx512_bf16" in description.read_text()


def usable() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def split(most: int, *batch_sizes: int) -> None:
    """Splits the CPU into devices, each of which takes its share of the batch.

    XLA spreads each float32 operation over all cores, which gains little when operations are small.
    It does nothing beside a GPU or TPU, if the user has set the number, or once JAX has started.
    """
    count = max(n for n in range(1, min(most, usable()) + 1) if math.gcd(*batch_sizes) % n == 0)
    is_users_choice = jax.config.values["jax_num_cpu_devices"] > 0
    if count > 1 and not is_users_choice and not _has_accelerator_plugin():
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", count)
            memory.share_one_heap()


def _has_accelerator_plugin() -> bool:
    return bool(importlib.metadata.entry_points(group="jax_plugins") or importlib.util.find_spec("libtpu"))
