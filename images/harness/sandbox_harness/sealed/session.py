"""Connects the evaluator to the solution's process.

Each of the evaluator's processes has its own worker on the solution's side, and each of its threads
has its own connection to that worker.
"""

from __future__ import annotations

import _socket
import _thread
import os
import sys
from _weakref import ref

from ..plain import text
from . import cores, pickled_calls, sockets
from .clocks import CallTracker
from .connection import MAX_TREE_BYTES, Connection, pack
from .decoding import Decoder
from .encoding import Encoder
from .endpoint import DECODING_ERRORS, Endpoint, malformed
from .errors import SealError
from .exports import ExportTable
from .handles import CallableHandle, Handle, IteratorHandle, Reference, is_special, reference_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .clocks import Stopwatch

_HANDLES = {"callable": CallableHandle, "iterator": IteratorHandle}
_READ_ONLY_ACTIONS = frozenset({"get", "dir", "globals", "signature", "is", "release"})
_RELEASE_BATCH_SIZE = 64


class Session(Endpoint):
    """Sends the evaluator's requests, and answers the solution's callbacks."""

    is_solution = False

    def __init__(self, socket_path: str, uid: int) -> None:
        super().__init__()
        self._socket_path, self._uid = socket_path, uid
        self.call_tracker = CallTracker()
        self._current_core = cores.load_getcpu()
        self._exports = ExportTable()
        self._handles: dict[int, ref[Handle]] = {}
        self._released: list[int] = []
        self._attributes: dict[tuple[int, str], tuple[Reference, object]] = {}
        self._control: _socket.socket | None = None
        self._has_forked = False
        self._start_process(inherited=False)
        os.register_at_fork(
            before=lambda: setattr(self, "_has_forked", True),
            after_in_child=lambda: self._start_process(inherited=True),
        )

    def ask(self, action: str, *arguments: object) -> Any:
        """Has the worker perform `action`, and returns the result."""
        stopwatch = self.call_tracker.begin()
        try:
            connection = self._connection()
            if action not in _READ_ONLY_ACTIONS:
                self._attributes.clear()
            if len(self._released) >= _RELEASE_BATCH_SIZE:
                released, self._released = self._released, []
                gone = [number for number in released if self._live_handle(number) is None]
                self.exchange(connection, "release", (gone,))
            if action != "call" or connection.is_in_call:
                return self.exchange(connection, action, arguments)
            connection.is_in_call = True
            try:
                return self._timed_call(connection, arguments, stopwatch)
            finally:
                connection.is_in_call = False
        finally:
            self.call_tracker.end(stopwatch, gave_input=action != "get")

    def load(self, request: dict[str, object], environment: dict[str, str]) -> Any:
        """Has the worker set these variables and load a module, and returns its handle."""
        if environment:
            # These go first: the random state imports numpy, which reads its variables only once.
            self.exchange(self._connection(), "environment", (environment,), with_rng=False)
        return self.ask("load", request)

    def call(self, target: object, arguments: object, keywords: object) -> Any:
        if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
            return self.ask("call", target, arguments, keywords or None)
        # The evaluator is collecting what the solution prints.
        printed: list[object] = []
        try:
            return self.ask("capture", target, arguments, keywords or None, printed)
        finally:
            for stream, output in zip((sys.stdout, sys.stderr), printed):
                if output and stream is not None:
                    stream.write(text(output, MAX_TREE_BYTES))

    def attribute(self, owner: object, reference: Reference, name: str) -> object:
        """Returns an attribute of a solution's object.

        It is read only once between two calls, so that a check and a count see the same value.
        """
        known = self._attributes.get((reference.number, name))
        if known is None:
            known = self._attributes[reference.number, name] = (
                reference,
                self.ask("get", owner, name),
            )
        return known[1]

    def globals_of(self, module: object) -> dict[str, object]:
        values = dict(self.ask("globals", module))
        return {n: value for n, value in values.items() if type(n) is str and not is_special(n)}

    def release(self, number: int) -> None:
        """Queues an object for the worker to free, now that no handle refers to it."""
        # A child's worker is forked only when it is first used, and must still have the object.
        if not self._has_forked and self._live_handle(number) is None:
            self._handles.pop(number, None)
            self._released.append(number)

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        reference = reference_of(value)
        return ["handle", reference.number] if reference else self._exports.write(value, encoder)

    def read_other(self, tree: Any, decoder: Decoder) -> Any:
        if tree[0] == "exported":
            return self._exports.find(tree[1])
        tag, number, kind, form, has_own_truth = tree
        if tag != "handle" or type(number) is not int:
            raise ValueError("not a value")
        handle = self._live_handle(number)
        if handle is None:
            reference = Reference(self, number, text(kind, 100))
            reference.has_own_truth = has_own_truth is True
            handle = _HANDLES.get(form, Handle)(reference)
            self._handles[number] = ref(handle)
        return handle

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        self._attributes.clear()
        return self._exports.perform(action, arguments)

    def abandon(self, connection: Connection) -> None:
        """Closes the connection and interrupts the solution, as an alarm would without the seal."""
        if getattr(self._thread, "connection", None) is not connection:
            return
        self._thread.connection = None
        connection.close()
        if self._control is not None and self._thread.is_first:
            try:
                self._control.send(sockets.INTERRUPT, _socket.MSG_NOSIGNAL)
            except OSError:
                return

    def forget_ended_worker(self) -> None:
        """Forgets a worker that has crashed, so that the next load starts a new one."""
        if self._control is None:
            return
        try:
            self._control.recv(1, _socket.MSG_DONTWAIT | _socket.MSG_PEEK)
        except BlockingIOError:
            return
        except ConnectionError:
            pass
        self._control = None
        self.generators.forget()
        self._start_process(inherited=False)

    def _timed_call(
        self, connection: Connection, arguments: tuple[Any, ...], stopwatch: Stopwatch
    ) -> Any:
        """Makes an outermost call, and records its moments on `stopwatch`."""
        send, request, nodes = self._prepare_call(connection, arguments)
        value = decoding_error = None
        try:
            core = self._current_core()
            connection.affinity.pin(core)
            stopwatch.sending()
            send(request)
            tree, buffers = self._next_reply(connection, stopwatch)
            has_early_result = tree[0] == "result"
            if has_early_result:
                try:
                    value = Decoder(self.read_other, nodes, buffers).value(tree[1])
                except DECODING_ERRORS as error:
                    decoding_error = malformed(error)
                stopwatch.decoded()
                connection.acknowledge(core)
                tree, buffers = self.receive(connection)
        except ConnectionError:
            self.abandon(connection)
            raise SealError("the solution's process has ended") from None
        except BaseException:
            self.abandon(connection)
            raise
        finally:
            connection.affinity.unpin()
        if decoding_error is not None:
            raise decoding_error
        replied = self._unwrap_reply("call", tree, Decoder(self.read_other, nodes, buffers))
        if not has_early_result:
            return replied
        if tree[2] == []:
            stopwatch.unchanged()
        return value

    def _prepare_call(
        self, connection: Connection, arguments: tuple[Any, ...]
    ) -> tuple[Callable[[Any], None], Any, list[Any]]:
        """Encodes a call but sends nothing.

        Returns the send function, the request and the nodes.
        """
        encoder = Encoder(self.write_other, [])
        items, rng = encoder.items(arguments), self._encode_rng(encoder)
        (_, number), positional, keywords = items[1][0], arguments[1], arguments[2]
        if not rng and sum(map(len, encoder.buffers)) <= pickled_calls.MAX_BYTES:
            pickle = pickled_calls.dump((number, positional, keywords or {}, encoder.nodes))
            if pickle is not None and connection.fits_shared_memory(len(pickle)):
                return connection.send_pickle, pickle, encoder.nodes
        request = pack(["call", "call", items, rng], encoder.buffers, bounded=False)
        return connection.share, request, encoder.nodes

    def _live_handle(self, number: int) -> Handle | None:
        known = self._handles.get(number)
        return None if known is None else known()

    def _start_process(self, *, inherited: bool) -> None:
        self._is_inherited = inherited
        self._has_connection = False
        self._thread = _thread._local()
        self._lock = _thread.allocate_lock()
        if inherited:
            # Our worker will be forked later, from one that may have drawn numbers meanwhile.
            self.generators.forget()

    def _connection(self) -> Connection:
        """Returns the calling thread's connection, and opens it on first use."""
        connection: Connection | None = getattr(self._thread, "connection", None)
        if connection is None:
            try:
                with self._lock:
                    socket = sockets.offer(self._worker(), sockets.NEW_CONNECTION)
                    connection = self._thread.connection = Connection(socket, is_solution=False)
                    self._thread.is_first, self._has_connection = not self._has_connection, True
            except (ConnectionError, FileNotFoundError, PermissionError):
                raise SealError("the solution's process has ended") from None
        return connection

    def _worker(self) -> _socket.socket:
        """Returns the control socket of this process's worker, which starts on first use."""
        if self._control is None:
            control = _socket.socket(_socket.AF_UNIX)
            control.setblocking(True)
            control.connect(self._socket_path)
            if sockets.peer_uid(control) != self._uid:
                raise SealError("another user answers on the solution's socket")
            self._control = control
        elif self._is_inherited:
            self._control = sockets.offer(self._control, sockets.FORK)
        self._is_inherited = False
        return self._control
