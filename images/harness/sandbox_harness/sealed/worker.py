"""Holds the solution's objects, and performs the requests of one of the evaluator's processes."""

from __future__ import annotations

import _thread
import io
import os
import resource
import sys
from _pickle import loads
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count
from time import monotonic_ns
from types import FunctionType, MethodType, ModuleType

from .. import failure, streams
from . import arrays, generators, loans, program_streams, tables
from .changes import Snapshot
from .connection import PICKLED, REPEATED, Connection, parse
from .endpoint import Endpoint
from .errors import SealError
from .sockets import CORE, HAS_ARGUMENTS, IS_TARGET_SAME, LAG, LOAN_END, OWN_CPU, OWN_TIME, THREADS
from .timing.clocks import replace_wall_clocks

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from collections.abc import Callable
    from typing import Any

    from .decoding import Decoder
    from .encoding import Encoder


class Worker(Endpoint):
    """Answers the evaluator's requests, and sends the solution's callbacks."""

    is_solution = True

    def __init__(self) -> None:
        super().__init__()
        self._objects: dict[int, object] = {}
        self._numbers: dict[int, int] = {}
        self._proxies: dict[int, EvaluatorProxy] = {}
        self._is_timed = False
        self._loaded: list[object] = []
        self._actions: dict[str, Callable[..., object]] = {
            "environment": os.environ.update,
            "load": self._load,
            "release": self._release,
            "call": _call,
            "capture": _capture,
            "get": self._get,
            "set": setattr,
            "delete": delattr,
            "dir": dir,
            "next": next,
            "is": isinstance,
            "globals": lambda module: {n: v for n, v in vars(module).items() if n[:2] != "__"},
            "copy": _copy,
            "signature": _signature,
        }
        # Gives the owner and the name by which each function or method was last found.
        self._origins: dict[int, tuple[object, str]] = {}
        # These functions have returned a value that is not plain, and so are likely to again.
        self._needs_tree: set[int] = set()
        self._connections: set[Connection] = set()
        self._control: _socket.socket | None = None
        # A child that kept the sockets open would hide the end of this process from the evaluator.
        os.register_at_fork(after_in_child=self._close_sockets)
        loans.copy_for_children()

    def _close_sockets(self) -> None:
        for socket in (*self._connections, self._control):
            if socket is not None:
                socket.close()
        self._connections.clear()

    def start_process(self, control: _socket.socket) -> None:
        """Resets the state that belongs to one process, after the fork that made this worker."""
        self._control = control
        # No two workers give the same number to different objects.
        self._counter = count(os.getpid() << 32)
        self._pid = os.getpid()
        self._thread = _thread._local()
        self._busy: list[Connection] = []
        self._callback_lock = _thread.RLock()

    def follow_clocks(self, connection: Connection) -> None:
        """Has the clocks lag as the evaluator's do, so that a deadline means the same here."""
        notes, latest = connection.notes, 0

        def read() -> int:
            nonlocal latest
            now = monotonic_ns() - notes[LAG]
            latest = now = now if now > latest else latest
            return now

        self._is_timed = True
        replace_wall_clocks(read)

    def serve(self, connection: Connection) -> None:
        """Answers the requests on a connection, until the evaluator closes it."""
        self._thread.connection = connection
        self._connections.add(connection)
        borrower, affinity = loans.Borrower(connection), connection.affinity
        try:
            while True:
                header = connection.await_header()
                self._busy.append(connection)
                try:
                    affinity.unpin()
                    reply = self._answer(connection, header, borrower.borrow())
                    borrower.report_kept()
                    # The count leaves out the main thread, and includes the control socket's.
                    connection.notes[THREADS] = _thread._count() - len(self._connections)
                    affinity.pin(connection.notes[CORE])
                    connection.send(reply)
                    del reply
                finally:
                    self._busy.remove(connection)
        except (SealError, EOFError, OSError, KeyboardInterrupt):
            self._connections.discard(connection)
            connection.close()

    def _answer(self, connection: Connection, header: Any, lent: Any) -> list[Any]:
        """Performs an outermost request, and returns what to send. Its values are then freed."""
        notes, connection.callback_time = connection.notes, 0
        call, connection.last_call, states = connection.last_call, None, None
        if header[2] < PICKLED:
            message, buffers = connection.receive(header)
            reply, took = self._handle_request(parse(message), buffers, lent)
            notes[OWN_TIME], notes[OWN_CPU] = took[0] - connection.callback_time, took[1]
            return connection.share(reply)
        try:
            if header[2] != REPEATED:
                call = None
                *call, states = loads(connection.requests[notes[LOAN_END] :], buffers=lent)
                call.append(Snapshot(call[-1]))
            number, arguments, keywords, nodes, snapshot = call
            target = self._object(number)
        except Exception as error:
            notes[HAS_ARGUMENTS] = 0
            return connection.share(self._make_reply("raised", self._describe(error), [], []))
        outcome, value, changed, took = self._run(target, arguments, keywords, snapshot, states)
        notes[OWN_TIME], notes[OWN_CPU] = took[0] - connection.callback_time, took[1]
        if changed or outcome != "returned":
            notes[HAS_ARGUMENTS] = 0
        elif notes[HAS_ARGUMENTS]:
            connection.last_call = call
        if notes[IS_TARGET_SAME]:
            origin = self._origins.get(number)
            notes[IS_TARGET_SAME] = origin is not None and _plain_attribute(*origin) == target
        is_plain = self._is_timed and outcome == "returned" and number not in self._needs_tree
        if is_plain and not changed and not self.generators.may_have_changed():
            shared = connection.share_result(value, nodes)
            if shared:
                return shared
            self._needs_tree.add(number)
        return connection.share(self._make_reply(outcome, value, nodes, changed))

    def call_back(self, action: str, *arguments: object) -> Any:
        """Has the evaluator perform `action` on an object that it has exported."""
        if os.getpid() != self._pid:
            raise RuntimeError("under sealed scoring, a child process cannot call the evaluator")
        connection = getattr(self._thread, "connection", None)
        if connection is None and not self._busy:
            raise RuntimeError("the evaluator can be called only while it waits for the solution")
        # The solution's own threads share the connection of a call in progress, one at a time.
        with self._callback_lock if connection is None or len(self._busy) == 1 else _thread.RLock():
            self._thread.connection = connection or self._busy[-1]
            used, began = self._thread.connection, monotonic_ns()
            earlier = used.callback_time
            try:
                return self.exchange(used, action, arguments)
            finally:
                used.callback_time = earlier + monotonic_ns() - began
                self._thread.connection = connection

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        return self._actions[action](*arguments)

    def after_work(self) -> None:
        streams.flush()
        # A child that the solution has forked ends here, since only the parent may answer.
        if os.getpid() != self._pid:
            os._exit(0)

    def traceback_of(self, error: BaseException) -> str:
        return failure.traceback_of(error) or ""

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        kind = type(value)
        if issubclass(kind, EvaluatorProxy):
            return ["exported", value._sealed_number]
        if tables.is_table(kind):
            return ["table", encoder.items(tables.parts(value))]
        number = self._number_of(value)
        form = "callable" if callable(value) else "iterator" if hasattr(kind, "__next__") else ""
        has_own_truth = hasattr(kind, "__bool__") or hasattr(kind, "__len__")
        return ["handle", number, kind.__name__, form, has_own_truth]

    def read_other(self, tree: Any, decoder: Decoder) -> Any:
        tag = tree[0]
        if tag == "handle":
            return self._object(tree[1])
        if tag == "lent":
            _, shape, dtype, start, order = tree
            array_type, owner = decoder.lent
            return decoder.node(array_type(shape, dtype, owner, start, None, order))
        if tag == "module":
            return arrays.library(tree[1])
        if tag == "pickle":
            value = arrays.library("pickle").loads(decoder.next_buffer())
            return decoder.node(value) if generators.is_generator(value) else value
        _, number, kind, is_callable = tree
        if number not in self._proxies:
            self._proxies[number] = (CallableEvaluatorProxy if is_callable else EvaluatorProxy)(
                self, number, kind
            )
        return self._proxies[number]

    def _number_of(self, value: object) -> int:
        number = self._numbers.get(id(value))
        if number is None:
            number = self._numbers[id(value)] = next(self._counter)
            self._objects[number] = value
        return number

    def _get(self, owner: object, name: str) -> object:
        value = getattr(owner, name)
        if type(value) in (FunctionType, MethodType):
            self._origins[self._number_of(value)] = (owner, name)
        return value

    def _object(self, number: int) -> Any:
        if number not in self._objects:
            raise RuntimeError("that object was lost when the solution's process ended")
        return self._objects[number]

    def _release(self, numbers: list[int]) -> None:
        for number in numbers:
            self._origins.pop(number, None)
            self._needs_tree.discard(number)
            if number in self._objects:
                del self._numbers[id(self._objects.pop(number))]

    def _load(self, request: dict[str, Any]) -> object:
        _mirror_evaluator(request)
        name, file = request["name"], request["file"]
        present = sys.modules.get(name)
        is_same_file = getattr(present, "__file__", None) == file
        if request["is_imported"] and is_same_file and present not in self._loaded:
            return present  # Another file of the solution has imported it already.
        loader = (SourcelessFileLoader if file.endswith(".pyc") else SourceFileLoader)(name, file)
        spec = spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        module = module_from_spec(spec)
        vars(module).update(request["globals"], __package__=request["package"])
        self._loaded.append(module)
        if present is None or is_same_file or name == "__main__":
            sys.modules[name] = module
        with program_streams.use(request.get("streams")):
            if request.get("result"):
                vars(module)[request["result"]] = eval(loader.get_data(file).strip(), vars(module))
            else:
                loader.exec_module(module)
        return module


class EvaluatorProxy:
    """Forwards each use to an object that stays with the evaluator, which may refuse it."""

    __slots__ = ("_sealed_kind", "_sealed_number", "_sealed_worker")

    def __init__(self, worker: Worker, number: int, kind: str) -> None:
        self._sealed_worker, self._sealed_number, self._sealed_kind = worker, number, kind

    def _sealed_ask(self, action: str, *arguments: object) -> Any:
        return self._sealed_worker.call_back(action, self._sealed_number, *arguments)

    def __repr__(self) -> str:
        return f"<the evaluator's {self._sealed_kind} object>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"sealed scoring does not show {name!r} of {self!r}")
        return self._sealed_ask("get", name)

    def __deepcopy__(self, _: object) -> EvaluatorProxy:
        return self

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> Any:
        return self._sealed_ask("len")

    def __getitem__(self, key: object) -> Any:
        return self._sealed_ask("item", key)

    def __iter__(self) -> Any:
        return self._sealed_ask("iter")

    def __next__(self) -> Any:
        return self._sealed_ask("next")


class CallableEvaluatorProxy(EvaluatorProxy):
    __slots__ = ()

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        return self._sealed_ask("call", arguments, keywords)


def _mirror_evaluator(request: dict[str, Any]) -> None:
    """Gives the solution the imports, path, arguments and folder of the evaluator's process."""
    for name in request["preload"]:
        arrays.library(name)
    for kind, limits in request["limits"]:
        if limits != resource.getrlimit(kind):
            resource.setrlimit(kind, limits)
    sys.path[:] = request["path"]
    sys.argv = request["argv"]
    if os.access(request["folder"], os.X_OK):
        os.chdir(request["folder"])


def _plain_attribute(owner: object, name: str) -> object:
    """Returns a module's function or an object's method, if it can be found by running no code."""
    kind: Any = type(owner)
    if kind is ModuleType:
        found = vars(owner).get(name)
    elif kind.__getattribute__ is object.__getattribute__ and (
        type(getattr(kind, name, None)) is FunctionType
    ):
        found = getattr(owner, name)
    else:
        return None
    return found if type(found) in (FunctionType, MethodType) else None


def _call(target: Any, arguments: Any, keywords: Any) -> object:
    return target(*arguments, **(keywords or {}))


def _capture(target: Any, arguments: Any, keywords: Any, printed: list[str]) -> object:
    """Calls `target`, and appends what it wrote to stdout and to stderr to `printed`."""
    before, out, err = (sys.stdout, sys.stderr), io.StringIO(), io.StringIO()
    sys.stdout, sys.stderr = out, err
    try:
        return _call(target, arguments, keywords)
    finally:
        sys.stdout, sys.stderr = before
        printed += [out.getvalue(), err.getvalue()]


def _copy(value: object, is_deep: bool) -> object:
    copy = arrays.library("copy")
    return copy.deepcopy(value) if is_deep else copy.copy(value)


def _signature(target: Any) -> object:
    parameters = arrays.library("inspect").signature(target).parameters.values()
    return [(p.name, int(p.kind), () if p.default is p.empty else (p.default,)) for p in parameters]
