"""Runs ttig in processes of its own, to be killed or joined up. They fork from one that has done the imports."""

import functools
import multiprocessing
import os
import resource
import socket
import sys
import time

import jax
from jaxlib import _jax

from ttig.cli.main import main
from ttig.runtime import hosts

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["ttig.training.train", "ttig.training.pretrain", "ttig.evaluation.job", "tensorflow_datasets.public_api"]
)


def _main(commands, log, devices, largest_file):
    with open(log, "w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    jax.config.update("jax_num_cpu_devices", devices)
    # Gloo would listen on whichever interface has this machine's name.
    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    if largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    for command in commands:
        if status := main(command):
            break
        hosts.join = lambda *_: None  # A process joins once.
    jax.distributed.shutdown()  # Hosts wait for each other in JAX's exit handler, which a fork server drops.
    sys.exit(status)


class Process:
    """Runs commands in turn, and is killed on leaving a `with` block."""

    def __init__(self, log, *commands, devices=1, largest_file=None):
        self._log = log
        log.write_text("")
        commands = [[str(arg) for arg in command] for command in commands]
        self._process = _CONTEXT.Process(target=_main, args=(commands, log, devices, largest_file), daemon=True)
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()

    @property
    def output(self):
        return self._log.read_text()

    def signal(self, number):
        os.kill(self._process.pid, number)

    def wait_until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not condition():
            assert self._process.is_alive() or condition(), self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.005)

    def end(self):
        self._process.join(600)
        return self._process.exitcode, self.output

    def finish(self, status=0):
        assert self.end()[0] == status, self.output
        return self.output


def two_hosts(folder, *commands, devices=2):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        flags = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--hosts", 2, "--host-index"]
    return [
        Process(folder / f"host{index}.log", *([*command, *flags, index] for command in commands), devices=devices)
        for index in (0, 1)
    ]
