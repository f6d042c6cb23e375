"""Lets the evaluator stop and continue a worker's process group, although its uid is another.

The worker asks the kernel to signal its group whenever a pipe is written to. The evaluator holds
both ends of that pipe, and so chooses the signal. A solution can evade this, so `processes` checks
the effect.
"""

from __future__ import annotations

import fcntl
import os
from _signal import SIGCONT, SIGSTOP  # type: ignore[import-not-found]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_F_SETSIG = 10


def obey(reader: int) -> None:
    """Puts this process in a group of its own, which the switch with this descriptor controls."""
    fcntl.fcntl(reader, _F_SETSIG, SIGCONT)
    fcntl.fcntl(reader, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    os.setpgid(0, 0)


class Switch:
    """Holds the pipe. Closing it continues the worker, which then finds that it should exit."""

    def __init__(self) -> None:
        self.reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)

    def stop(self) -> None:
        self.drain()
        try:
            fcntl.fcntl(self.reader, _F_SETSIG, SIGSTOP)
            os.write(self._writer, b".")
        finally:
            fcntl.fcntl(self.reader, _F_SETSIG, SIGCONT)
        self.drain()

    def resume(self) -> None:
        os.write(self._writer, b".")

    def drain(self) -> None:
        """Empties the pipe, because some kernels send the signal only if it was empty."""
        try:
            os.read(self.reader, 4096)
        except BlockingIOError:
            return

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        close(self._writer)
        close(self.reader)
