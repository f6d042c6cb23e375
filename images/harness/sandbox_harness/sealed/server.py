"""Listens on the solution's side, and forks a worker for each evaluator process that connects."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import json
import os
import sys

from .. import blas, imports, streams
from . import sockets
from .connection import Connection
from .timing import switch
from .worker import Worker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

_READY_DESCRIPTOR = 3


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    streams.prepare()
    blas.limit_spinning()
    listener = _socket.socket(_socket.AF_UNIX)
    listener.bind(request["socket"])
    os.chmod(request["socket"], 0o666)
    listener.listen(128)
    os.write(_READY_DESCRIPTOR, b"ready\n")
    os.close(_READY_DESCRIPTOR)
    if request.get("evaluator"):
        from ..preload import preload_numpy

        preload_numpy(request["evaluator"], request["shunned"])
    imports.enter_task([request["folder"]], request["shunned"])
    _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)
    while True:
        control = _socket.socket(fileno=listener._accept()[0])  # type: ignore[attr-defined]
        if sockets.peer_uid(control) == request["scorer_uid"] and _fork():
            listener.close()
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
            _run_worker(Worker(), control)
        control.close()


def _fork() -> bool:
    """Forks, and returns True in the child. If it fails, the evaluator finds its socket closed."""
    try:
        return os.fork() == 0
    except OSError as error:
        sys.stderr.write(f"cannot start a process for the solution: {error}\n")
        return False


def _run_worker(worker: Worker, control: _socket.socket) -> NoReturn:
    """Runs a worker. Its first connection is served on the main thread, where signals work."""
    try:
        worker.start_process(control)
        control.setblocking(True)
        _signal.signal(_signal.SIGINT, _signal.default_int_handler)
        _, reader = sockets.receive_descriptor(control)
        if reader is not None:
            switch.obey(reader)
        control.sendall(os.getpid().to_bytes(4, "big"))
        _, first = sockets.receive_command(control)
        if first is not None:
            connection = Connection(first)
            if reader is not None:
                worker.follow_clocks(connection)
            _thread.start_new_thread(_serve_control, (worker, control, _thread.get_ident()))
            _serve_then_idle(worker, connection)
    except Exception as error:
        sys.stderr.write(f"the solution's process failed: {error!r}\n")
    finally:
        os._exit(1)


def _serve_then_idle(worker: Worker, connection: Connection) -> None:
    """Serves one connection, and then keeps the main thread alive for the others."""
    is_served = False
    while True:
        try:
            if not is_served:
                is_served = True
                worker.serve(connection)
            _signal.pause()
        except KeyboardInterrupt:
            continue


def _serve_control(worker: Worker, control: _socket.socket, main_thread: int) -> None:
    """Carries out the commands on the control socket.

    It ends the worker when the evaluator's process has ended, whatever the solution is doing.
    """
    try:
        while True:
            command, socket = sockets.receive_command(control)
            if command == sockets.INTERRUPT:
                _signal.pthread_kill(main_thread, _signal.SIGINT)
            elif socket is None:
                return
            elif command == sockets.NEW_CONNECTION:
                _thread.start_new_thread(worker.serve, (Connection(socket),))
            elif _fork():
                _run_worker(worker, socket)
            else:
                socket.close()
    finally:
        streams.flush()
        os._exit(0)
