"""Connects the evaluator to the solution's process.

Each of the evaluator's processes has its own worker on the solution's side, and each of its threads
has its own connection to that worker. A new thread takes over the connection of one that has ended.
"""

from __future__ import annotations

import _thread
import os
import resource
import sys
from _weakref import ref
from collections import deque
from functools import partial
from time import monotonic_ns

from ..imports import StandardLibraryFirst
from ..plain import text
from . import arrays, pickled_calls, sockets
from .connection import MAX_TREE_BYTES, REPEAT, Connection, pack
from .control import WorkerControl
from .decoding import Decoder
from .encoding import Encoder
from .endpoint import Endpoint
from .errors import SealError
from .exports import ExportTable
from .handles import CallableHandle, Handle, IteratorHandle, Reference, is_special, reference_of
from .loans import Loan
from .repeats import SentCall
from .timing import cores
from .timing.clocks import CpuClocks, PausableClock
from .timing.timer import CallTimer, Request

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_HANDLES = {"callable": CallableHandle, "iterator": IteratorHandle}
_READ_ONLY_ACTIONS = frozenset({"get", "dir", "globals", "signature", "is", "release"})
_RELEASE_BATCH_SIZE = 64
_MAX_IDLE_CONNECTIONS = 4
# Each direction of a connection has this much shared memory, and only the used pages take any.
_SHARED_BYTES, _TIMED_SHARED_BYTES = 16 << 20, 128 << 20


class _Lease:
    """Puts a thread's connection among the idle ones when the thread ends.

    Evaluators often start a thread for each call, and connecting takes longer than many calls do.
    """

    def __init__(self, connection: Connection, idle: deque[Connection]) -> None:
        self._connection, self._idle = connection, idle

    def __del__(self) -> None:
        if self._connection.is_open():
            self._idle.append(self._connection)


class Session(Endpoint):
    """Sends the evaluator's requests, and answers the solution's callbacks."""

    is_solution = False

    def __init__(
        self, socket_path: str, uid: int, ledger: str | None, supervisor: int | None
    ) -> None:
        """The task is timed if it has a `ledger`, which is the file that records its calls."""
        super().__init__()
        self._socket_path, self._uid = socket_path, uid
        clock = PausableClock()
        self._cpu_clocks = CpuClocks(clock)
        self.timer = CallTimer(clock, ledger, uid, supervisor) if ledger else None
        # The worker has freed a result on the clock, so the evaluator's copy is freed in a pause.
        self._results: deque[object] = deque(maxlen=2)
        self._current_core = cores.load_getcpu()
        self._exports = ExportTable()
        self._handles: dict[int, ref[Handle]] = {}
        self._released: list[int] = []
        self._attributes: dict[tuple[int, str], tuple[Reference, object]] = {}
        self._control: WorkerControl | None = None
        self._has_forked = self._imports_numpy = False
        # This replaces each argument of a call, if it is set.
        self.map_argument: Callable[[object], object] | None = None
        self._start_process(inherited=False)
        os.register_at_fork(
            before=lambda: setattr(self, "_has_forked", True),
            after_in_child=lambda: self._start_process(inherited=True),
        )

    def install_clocks(self) -> None:
        self._cpu_clocks.install()
        if self.timer is not None:
            self.timer.install()

    def ask(self, action: str, *arguments: object, began: int = 0) -> Any:
        """Has the worker perform `action`, and returns the result.

        `began` is the moment at which the evaluator's own code handed over, if that was earlier.
        """
        if len(self._released) >= _RELEASE_BATCH_SIZE:
            released, self._released = self._released, []
            self.ask("release", [n for n in released if self._live_handle(n) is None])
            began = 0
        connection = getattr(self._thread, "connection", None)
        if connection is None:
            connection, began = self._lease(), 0
        if connection.is_in_call:
            if action not in _READ_ONLY_ACTIONS:
                self._attributes.clear()
            return self.exchange(connection, action, arguments)
        request, timer = Request(began or monotonic_ns()), self.timer
        connection.is_in_call = True
        try:
            if timer is not None:
                timer.begin(request)
            return self._outermost(connection, action, arguments, request)
        finally:
            connection.is_in_call = False
            if timer is not None:
                timer.end(request)

    def load(
        self, request: dict[str, object], environment: dict[str, str], *, uses_numpy: bool
    ) -> Any:
        """Has the worker set these variables and load a module, and returns its handle."""
        if environment:
            # These go first: the random state imports numpy, which reads its variables only once.
            self.ask("environment", environment)
        # Its arrays will need numpy here too, so both sides import it at the same time.
        self._imports_numpy = uses_numpy and self.timer is None and "numpy" not in sys.modules
        return self.ask("load", request)

    def call(self, target: object, arguments: Any, keywords: Any, began: int) -> Any:
        if self.map_argument is not None:
            arguments = tuple(map(self.map_argument, arguments))
            keywords = {name: self.map_argument(value) for name, value in keywords.items()}
        if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
            return self.ask("call", target, arguments, keywords or None, began=began)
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
        self._may_be_ending = isinstance(sys.exc_info()[1], SealError)
        connection.close()
        if self._control is not None and connection.is_first:
            self._control.interrupt()

    def forget_ended_worker(self) -> None:
        """Forgets a worker that has crashed, so that the next load starts a new one."""
        # A process that exits closes its sockets one by one, and the control socket may be last.
        wait, self._may_be_ending = 1000 if self._may_be_ending else 0, False
        if self._control is None or not self._control.has_ended(wait):
            return
        self._control = None
        self.generators.forget()
        self._start_process(inherited=False)

    def _outermost(
        self, connection: Connection, action: str, arguments: tuple[Any, ...], request: Request
    ) -> Any:
        """Makes a request that is not within another, through the shared memory."""
        known, notes = self._attributes, connection.notes
        if action not in _READ_ONLY_ACTIONS:
            self._attributes = {}
        message, nodes, loan = self._prepare(connection, action, arguments)
        # So `program.solve(problem)` in a loop needs one request each time, and not two.
        sent = connection.last_call
        sources = {key: it for key, it in known.items() if sent and it[1] is arguments[0]}
        notes[sockets.IS_TARGET_SAME] = len(sources) == 1
        notes[sockets.OWN_TIME] = connection.callback_time = 0
        tree, buffers = self._transact(connection, message, request)
        request.own = notes[sockets.OWN_TIME] + connection.callback_time
        request.own_cpu = notes[sockets.OWN_CPU]
        if notes[sockets.IS_TARGET_SAME]:
            self._attributes.update(sources)
        if loan.take_back() or self.timer is None:
            connection.last_call = None
        result = self._unwrap_reply(action, tree, Decoder(self.read_other, nodes, buffers))
        if type(tree) is bytes:
            self._results.append(result)
        return result

    def _prepare(
        self, connection: Connection, action: str, arguments: tuple[Any, ...]
    ) -> tuple[list[Any], list[Any], Loan]:
        """Encodes a request, and returns what to send, its nodes, and its lent arrays."""
        notes, last, connection.last_call = connection.notes, connection.last_call, None
        is_repeat = action == "call" and last is not None and last.is_repeated_by(arguments)
        is_kept, notes[sockets.HAS_ARGUMENTS] = notes[sockets.HAS_ARGUMENTS], is_repeat
        if is_repeat and is_kept and not self.generators.may_have_changed():
            connection.last_call, notes[sockets.LOAN_END] = last, 0
            return [REPEAT], last.nodes, last.loan
        loan = Loan(connection)
        encoder = Encoder(self.write_other, [], loan)
        items, nodes = encoder.items(arguments), encoder.nodes
        states = None if action == "environment" else self.generators.changed_states()
        if action == "call":
            (_, number), (_, positional, keywords) = items[1][0], arguments
            pickle = pickled_calls.dump((number, positional, keywords or {}, nodes, states), loan)
            message = pickle and connection.share_pickle(pickle, loan.end)
            if message:
                # Only a timed task's arguments are watched, since that takes time.
                connection.last_call = SentCall(arguments, nodes if self.timer else [], loan)
                return message, nodes, loan
        tree = ["ask", action, items, encoder.value(states or None)]
        return connection.share(pack(tree, encoder.buffers, bounded=False)), nodes, loan

    def _transact(
        self, connection: Connection, message: list[Any], request: Request
    ) -> tuple[Any, list[bytearray]]:
        """Sends an outermost request, lets the solution run, and returns its reply."""
        timer = self.timer
        on_arrival = None if timer is None else partial(timer.stop, request)
        try:
            core = connection.notes[sockets.CORE] = self._current_core()
            connection.affinity.pin(core)
            # A short message can wait in the socket for a worker that is stopped.
            is_early = timer and timer.is_stopped and len(message) == 1 and len(message[0]) < 1024
            if is_early:
                self._send(connection, message)
            if timer is not None:
                timer.start(request)
            if not is_early:
                self._send(connection, message)
            if self._imports_numpy:
                self._import_numpy(connection)
            connection.await_reply()
            return self._next_reply(connection, on_arrival)
        except BaseException:
            self.abandon(connection)
            raise
        finally:
            connection.affinity.unpin()

    def _import_numpy(self, connection: Connection) -> None:
        self._imports_numpy = False
        # Its BLAS starts a thread for each core that it may use at this moment.
        connection.affinity.unpin()
        try:
            with StandardLibraryFirst():
                arrays.library("numpy")
        except ImportError:
            return  # The solution meets the same error, and reports it.

    def _live_handle(self, number: int) -> Handle | None:
        known = self._handles.get(number)
        return None if known is None else known()

    def _start_process(self, *, inherited: bool) -> None:
        self._is_inherited = inherited
        self._has_connection = self._may_be_ending = False
        self._idle: deque[Connection] = deque(maxlen=_MAX_IDLE_CONNECTIONS)
        self._thread: Any = _thread._local()
        self._lock = _thread.allocate_lock()
        if inherited:
            # Our worker will be forked later, from one that may have drawn numbers meanwhile.
            self.generators.forget()

    def _lease(self) -> Connection:
        """Gives the calling thread a connection."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        self._thread.connection, self._thread.lease = connection, _Lease(connection, self._idle)
        return connection

    def _connect(self) -> Connection:
        # Shared memory would count against a limit on this process's addresses.
        is_limited = resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
        is_large = self.timer is not None and not is_limited and not self._has_connection
        try:
            with self._lock:
                known = self._control
                if known is None:
                    is_timed = self.timer is not None
                    control = WorkerControl.start(self._socket_path, self._uid, is_timed=is_timed)
                else:
                    control = known.fork() if self._is_inherited else known
                self._control, self._is_inherited = control, False
                size = _TIMED_SHARED_BYTES if is_large else _SHARED_BYTES
                connection = Connection(control.open_connection(), size)
                connection.is_first, self._has_connection = not self._has_connection, True
                if control is not known:
                    self._cpu_clocks.follow(control.pid)
                    if self.timer is not None and control.switch is not None:
                        self.timer.control(control.switch, control.pid, connection.notes)
        except (ConnectionError, FileNotFoundError, PermissionError):
            raise SealError("the solution's process has ended") from None
        return connection
