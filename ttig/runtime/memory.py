"""Keeps a CPU's step from paying the operating system for its working memory again and again.

XLA allocates that memory in one block for each call. glibc would map it afresh, at a page fault for every 4 KB.
"""

import ctypes
import platform

import jax

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -3, -4, -8  # From malloc.h.
# Where glibc's own settings end up in a program that frees large blocks.
_USUAL = {_M_MMAP_MAX: 65_536, _M_MMAP_THRESHOLD: 32 * 2**20, _M_TRIM_THRESHOLD: 64 * 2**20}


def allocate_on_the_calling_thread() -> None:
    """Only the main thread's heap can hold large blocks. Call this before JAX starts. Accelerators are unaffected."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def share_one_heap() -> None:
    """Lets every thread hold large blocks, as each of several CPU devices has its own. Call this before JAX starts."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def keep_freed_blocks() -> None:
    """Returns what compiling has left over, and from then on reuses whatever is freed.

    That affects the whole process, so it is done only in one that has asked to allocate on the calling thread.
    """
    asked = not jax.config.values["jax_cpu_enable_async_dispatch"]
    if asked and jax.default_backend() == "cpu" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_blocks() -> None:
    """Undoes `keep_freed_blocks`, for a program that goes on after training."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for setting, value in _USUAL.items():
            libc.mallopt(setting, value)
        libc.malloc_trim(0)
