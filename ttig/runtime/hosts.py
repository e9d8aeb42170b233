"""The processes of one job. Every function here also works when there is only one."""

import os
import pickle
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from tqdm.auto import tqdm

from ttig.errors import UserError, as_os_errors
from ttig.runtime import cores

_COMPILATION_CACHE_BYTES = 2 * 2**30
_SHUTDOWN_SECONDS = 30  # How long a host that failed alone waits for the others before it takes them down.


def join(coordinator: str | None, count: int | None, index: int | None, catch_sigterm: bool) -> None:
    """Connects this process to the others. Without a coordinator, JAX asks Cloud TPU, GKE or Slurm for all three."""
    jax.config.update("jax_enable_preemption_service", catch_sigterm)
    try:
        jax.distributed.initialize(
            coordinator,
            count,
            index,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator,  # JAX would listen on every interface.
            shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
        )
    except ValueError as error:
        raise UserError(
            f"Cannot join the other hosts: {error}\nOutside Cloud TPU, GKE and Slurm, give every host "
            "--coordinator HOST:PORT --hosts N --host-index I."
        ) from error


def cache_folder() -> Path:
    """Where this host keeps what it can make or fetch again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ttig"


def cache_compilations() -> None:
    """Keeps compiled programs between commands, in JAX_COMPILATION_CACHE_DIR if that is set."""
    # A reloaded program can deadlock in XLA's collectives between CPU devices.
    splits_a_cpu = jax.default_backend() == "cpu" and jax.device_count() > 1
    # Only the lead writes the cache. If it alone finds a program there, the others wait for its share of the tuning.
    may_be_private = jax.process_count() > 1 and "://" not in (jax.config.jax_compilation_cache_dir or "")
    if splits_a_cpu or may_be_private:
        jax.config.update("jax_enable_compilation_cache", False)
    elif not jax.config.jax_compilation_cache_dir:
        # XLA sizes a CPU program's scratch memory for the cores that it has, and aborts if it later gets more.
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla" / f"{cores.usable()}-cores"))
        jax.config.update("jax_compilation_cache_max_size", _COMPILATION_CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def is_lead() -> bool:
    """The lead writes everything but the checkpoints, in which all hosts take part."""
    return jax.process_index() == 0


def on_lead[Result](function: Callable[[], Result]) -> Result:
    """Runs on the lead alone. Every host waits, and gets its result or its error."""
    if jax.process_count() == 1:
        return function()
    outcome: Any = None
    if is_lead():
        try:
            with as_os_errors():
                outcome = function()
        except (UserError, OSError) as error:
            outcome = error
    message = np.frombuffer(pickle.dumps(outcome), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.int32(message.size)))
    padded = np.resize(message, 1 << max(length.bit_length(), 10))  # Each new size compiles a program.
    outcome = pickle.loads(np.asarray(multihost_utils.broadcast_one_to_all(padded), np.uint8)[:length].tobytes())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def is_failed_program(error: BaseException) -> bool:
    """Whether a compiled program failed, as when another host has died. JAX's quick call path raises ValueError."""
    has_xlas_status = type(error) is ValueError and re.match(r"[A-Z_]+: ", str(error))
    return isinstance(error, jax.errors.JaxRuntimeError) or bool(has_xlas_status)


def say(line: str) -> None:
    if is_lead():
        print(line, flush=True)


def with_progress[Item](batches: Iterable[Item], total: int) -> Iterable[Item]:
    """Shows a passing bar, on the lead alone, and only in a terminal or a notebook."""
    return tqdm(batches, total=total, unit="batch", leave=False, disable=None if is_lead() else True)
