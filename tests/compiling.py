"""Many tests train the same tiny networks, and JAX compiles each new closure afresh. This compiles a program once.

JAX's own cache on disk cannot serve: a reloaded program can deadlock between CPU devices.
"""

import functools

from jax._src import compiler


def remember_programs():
    compile_and_load, programs = compiler.backend_compile_and_load, {}

    @functools.wraps(compile_and_load)
    def compile_once(backend, module, executable_devices, options, host_callbacks):
        if host_callbacks:
            return compile_and_load(backend, module, executable_devices, options, host_callbacks)
        text = module.operation.get_asm(enable_debug_info=False)
        key = text, tuple(executable_devices), options.SerializeAsString()
        if key not in programs:
            programs[key] = compile_and_load(backend, module, executable_devices, options, host_callbacks)
        return programs[key]

    compiler.backend_compile_and_load = compile_once
