"""Starts a worker for one of the evaluator's processes, and sends it commands."""

from __future__ import annotations

import _socket
import select

from . import sockets
from .errors import SealError
from .timing.switch import Switch


class WorkerControl:
    """Holds a worker's control socket, its pid and, in a timed task, its switch."""

    def __init__(
        self, socket: _socket.socket, parent: WorkerControl | None, *, is_timed: bool
    ) -> None:
        self._socket = socket
        self.switch = Switch() if is_timed else None
        if self.switch is None:
            socket.sendall(sockets.UNTIMED, _socket.MSG_NOSIGNAL)
        else:
            sockets.send_descriptor(socket, sockets.TIMED, self.switch.reader)
        # The parent's worker must run in order to fork, and the parent may stop it at any time.
        while parent is not None and not self._is_readable(5 if is_timed else None):
            for switch in filter(None, (parent.switch, self.switch)):
                switch.resume()
                switch.drain()
        pid = socket.recv(4)
        if len(pid) < 4:
            raise ConnectionError
        self.pid = int.from_bytes(pid, "big")

    @classmethod
    def start(cls, path: str, uid: int, *, is_timed: bool) -> WorkerControl:
        """Has the server that listens at `path` start a new worker."""
        socket = _socket.socket(_socket.AF_UNIX)
        socket.setblocking(True)
        socket.connect(path)
        if sockets.peer_uid(socket) != uid:
            raise SealError("another user answers on the solution's socket")
        return cls(socket, None, is_timed=is_timed)

    def fork(self) -> WorkerControl:
        """Has the worker fork, for a child of the process that it serves."""
        socket = sockets.offer(self._socket, sockets.FORK)
        return WorkerControl(socket, self, is_timed=self.switch is not None)

    def open_connection(self) -> _socket.socket:
        return sockets.offer(self._socket, sockets.NEW_CONNECTION)

    def interrupt(self) -> None:
        """Interrupts the worker's first thread, unless the worker has ended."""
        try:
            self._socket.send(sockets.INTERRUPT, _socket.MSG_NOSIGNAL)
        except OSError:
            return

    def has_ended(self, milliseconds: int) -> bool:
        """Waits that long for the end. A worker sends nothing after its pid."""
        return self._is_readable(milliseconds)

    def _is_readable(self, milliseconds: int | None) -> bool:
        poll = select.poll()
        poll.register(self._socket, select.POLLIN)
        return bool(poll.poll(milliseconds))
