"""Holds the solution's objects, and performs the requests of one of the evaluator's processes."""

from __future__ import annotations

import _thread
import io
import os
import resource
import sys
from _weakrefset import WeakSet
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count

from .. import failure, streams
from . import arrays, generators, program_streams
from .changes import Snapshot
from .connection import Connection
from .endpoint import Endpoint
from .errors import SealError
from .pickled_calls import PickledCall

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
        self._loaded: list[object] = []
        self._actions: dict[str, Callable[..., object]] = {
            "environment": os.environ.update,
            "load": self._load,
            "release": self._release,
            "call": _call,
            "capture": _capture,
            "get": getattr,
            "set": setattr,
            "delete": delattr,
            "dir": dir,
            "next": next,
            "is": isinstance,
            "globals": lambda module: {n: v for n, v in vars(module).items() if n[:2] != "__"},
            "copy": _copy,
            "signature": _signature,
        }
        self._connections: WeakSet[Connection] = WeakSet()
        self._control: _socket.socket | None = None
        # A child that kept the sockets open would hide the end of this process from the evaluator.
        os.register_at_fork(after_in_child=self._close_sockets)

    def _close_sockets(self) -> None:
        for socket in (*self._connections, self._control):
            if socket is not None:
                socket.close()

    def start_process(self, control: _socket.socket) -> None:
        """Resets the state that belongs to one process, after the fork that made this worker."""
        self._control = control
        # No two workers give the same number to different objects.
        self._counter = count(os.getpid() << 32)
        self._pid = os.getpid()
        self._thread = _thread._local()
        self._busy: list[Connection] = []
        self._callback_lock = _thread.RLock()

    def serve(self, connection: Connection) -> None:
        """Answers the requests on a connection, until the evaluator closes it."""
        self._thread.connection = connection
        self._connections.add(connection)
        try:
            while True:
                pickle = connection.await_pickle()
                message = self.receive(connection) if pickle is None else None
                self._busy.append(connection)
                try:
                    if message is not None:
                        self.answer(connection, *message)
                    elif pickle is not None:
                        self._send_reply(connection, *self._run_pickled_call(connection, pickle))
                finally:
                    self._busy.remove(connection)
        except (SealError, OSError, KeyboardInterrupt):
            connection.close()

    def _run_pickled_call(
        self, connection: Connection, pickle: memoryview
    ) -> tuple[list[Any], int]:
        connection.affinity.unpin()
        snapshot: PickledCall | Snapshot | None = None
        nodes: list[Any] = []
        try:
            snapshot = call = PickledCall(pickle)
            number, arguments, keywords, nodes = call.contents
            outcome, value = "returned", self._object(number)(*arguments, **keywords)
        except BaseException as error:
            outcome, value = "raised", self._describe(error)
        self._end_if_child()
        return self._make_reply(connection, outcome, value, nodes, snapshot or Snapshot([], []))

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
            try:
                return self.exchange(self._thread.connection, action, arguments)
            finally:
                self._thread.connection = connection

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        try:
            return self._actions[action](*arguments)
        finally:
            self._end_if_child()

    def _end_if_child(self) -> None:
        """Exits if this is a child that the solution forked, since only the parent may answer."""
        if os.getpid() != self._pid:
            streams.flush()
            os._exit(0)

    def after_work(self) -> None:
        streams.flush()

    def traceback_of(self, error: BaseException) -> str:
        return failure.traceback_of(error) or ""

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        kind = type(value)
        if issubclass(kind, EvaluatorProxy):
            return ["exported", value._sealed_number]
        number = self._numbers.get(id(value))
        if number is None:
            number = self._numbers[id(value)] = next(self._counter)
            self._objects[number] = value
        form = "callable" if callable(value) else "iterator" if hasattr(kind, "__next__") else ""
        has_own_truth = hasattr(kind, "__bool__") or hasattr(kind, "__len__")
        return ["handle", number, kind.__name__, form, has_own_truth]

    def read_other(self, tree: Any, decoder: Decoder) -> Any:
        tag = tree[0]
        if tag == "handle":
            return self._object(tree[1])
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

    def _object(self, number: int) -> Any:
        if number not in self._objects:
            raise RuntimeError("that object was lost when the solution's process ended")
        return self._objects[number]

    def _release(self, numbers: list[int]) -> None:
        for number in numbers:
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
