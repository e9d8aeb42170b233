"""Hears SIGTERM and Ctrl-C, so that training can save before it stops."""

import contextlib
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator

import jax
from jax.experimental import multihost_utils

from ttig.runtime import process


@contextlib.contextmanager
def catching_sigterm() -> Iterator[Callable[[int], bool]]:
    """Yields a function to call after every step. After any host's SIGTERM, it is true on all at the same step."""
    if jax.distributed.is_initialized():
        yield multihost_utils.reached_preemption_sync_point
    elif not _may_handle_signals():
        yield lambda _: False
    else:
        received: list[int] = []
        previous = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
        try:
            yield lambda _: bool(received)
        finally:
            signal.signal(signal.SIGTERM, previous)


@contextlib.contextmanager
def catching_ctrl_c() -> Iterator[threading.Event]:
    """Within `catching_sigterm`, the first Ctrl-C sets the event and acts as SIGTERM.

    The second ends a command at once. In a user's own program or notebook, it raises KeyboardInterrupt instead.
    """
    pressed = threading.Event()
    if not _may_handle_signals() or signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        yield pressed
        return

    def pass_on(*_: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()
        os.kill(os.getpid(), signal.SIGTERM)

    # Python's handlers wait for the step, which can take a minute. A thread hears of each signal at once.
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    threading.Thread(target=_count_presses, args=(reader, process.is_command()), daemon=True).start()
    previous_handler, previous_socket = signal.signal(signal.SIGINT, pass_on), signal.set_wakeup_fd(writer.fileno())
    try:
        yield pressed
    finally:
        signal.set_wakeup_fd(previous_socket)
        signal.signal(signal.SIGINT, previous_handler)
        writer.close()


def _count_presses(signals: socket.socket, may_exit: bool) -> None:
    presses = 0
    with signals:
        while number := signals.recv(1):
            if number[0] != signal.SIGINT:
                continue
            presses += 1
            if presses == 1:
                os.write(2, b"\nttig: Saving after this step. To stop at once, press Ctrl-C again.\n")
            elif may_exit:
                os._exit(128 + signal.SIGINT)  # An ordinary exit would wait for the step and the save.


def _may_handle_signals() -> bool:
    return threading.current_thread() is threading.main_thread()
