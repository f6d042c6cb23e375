"""Holds the solution's objects, and does with them what one process of the evaluator asks."""

from __future__ import annotations

import _thread
import io
import os
import sys
from _weakrefset import WeakSet
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from itertools import count

from .. import failure, streams
from . import arrays, seeds
from .changes import Snapshot
from .errors import SealError
from .lane import Lane
from .parcels import Parcel
from .party import Party

TYPE_CHECKING = False
if TYPE_CHECKING:
    import _socket
    from collections.abc import Callable
    from typing import Any

    from .decoding import Decoder
    from .encoding import Encoder


class Worker(Party):
    is_solution = True

    def __init__(self) -> None:
        super().__init__()
        self._objects: dict[int, object] = {}
        self._numbers: dict[int, int] = {}
        self._borrowed: dict[int, Borrowed] = {}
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
        self._sockets: WeakSet[Lane] = WeakSet()
        self._control: _socket.socket | None = None
        # Or a child would keep them open, and the evaluator would not see this process end.
        os.register_at_fork(after_in_child=self._close_sockets)

    def _close_sockets(self) -> None:
        for socket in (*self._sockets, self._control):
            if socket is not None:
                socket.close()

    def start_process(self, control: _socket.socket) -> None:
        self._control = control
        # No two workers give the same number to different objects.
        self._counter = count(os.getpid() << 32)
        self._pid = os.getpid()
        self._thread = _thread._local()
        self._busy: list[Lane] = []
        self._turn = _thread.RLock()

    def serve(self, lane: Lane) -> None:
        """Returns when the evaluator has let go of the lane."""
        self._thread.lane = lane
        self._sockets.add(lane)
        try:
            while True:
                pickle = lane.await_parcel()
                message = self.receive(lane) if pickle is None else None
                self._busy.append(lane)
                try:
                    if message is not None:
                        self.answer(lane, *message)
                    elif pickle is not None:
                        self._close_call(lane, *self._call_with_parcel(lane, pickle))
                finally:
                    self._busy.remove(lane)
        except (SealError, OSError, KeyboardInterrupt):
            lane.close()

    def _call_with_parcel(self, lane: Lane, pickle: memoryview) -> tuple[list[Any], int]:
        lane.seat.leave()
        before: Parcel | Snapshot | None = None
        nodes: list[Any] = []
        try:
            before = parcel = Parcel(pickle)
            number, arguments, keywords, nodes = parcel.contents
            outcome, value = "returned", self._object(number)(*arguments, **keywords)
        except BaseException as error:
            outcome, value = "raised", self._describe(error)
        self._end_if_child()
        return self._reply(lane, outcome, value, nodes, before or Snapshot([], []))

    def call_back(self, action: str, *arguments: object) -> Any:
        if os.getpid() != self._pid:
            raise RuntimeError("under sealed scoring, a child process cannot call the evaluator")
        lane = getattr(self._thread, "lane", None)
        if lane is None and not self._busy:
            raise RuntimeError("the evaluator can be called only while it waits for the solution")
        # The solution's own threads take turns on the lane of a call that is under way.
        with self._turn if lane is None or len(self._busy) == 1 else _thread.RLock():
            self._thread.lane = lane or self._busy[-1]
            try:
                return self.exchange(self._thread.lane, action, arguments)
            finally:
                self._thread.lane = lane

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        try:
            return self._actions[action](*arguments)
        finally:
            self._end_if_child()

    def _end_if_child(self) -> None:
        """A child of the solution's may run on to here; only its parent answers."""
        if os.getpid() != self._pid:
            streams.flush()
            os._exit(0)

    def after_work(self) -> None:
        streams.flush()

    def traceback_of(self, error: BaseException) -> str:
        return failure.traceback_of(error) or ""

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        kind = type(value)
        if issubclass(kind, Borrowed):
            return ["lent", value._sealed_number]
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
            return decoder.node(value) if seeds.is_generator(value) else value
        _, number, kind, is_callable = tree
        if number not in self._borrowed:
            self._borrowed[number] = (Callback if is_callable else Borrowed)(self, number, kind)
        return self._borrowed[number]

    def _object(self, number: int) -> Any:
        if number not in self._objects:
            raise RuntimeError("that object was lost when the solution's process ended")
        return self._objects[number]

    def _release(self, numbers: list[int]) -> None:
        for number in numbers:
            if number in self._objects:
                del self._numbers[id(self._objects.pop(number))]

    def _load(self, orders: dict[str, Any]) -> object:
        _prepare(orders)
        name, file = orders["name"], orders["file"]
        present = sys.modules.get(name)
        is_same_file = getattr(present, "__file__", None) == file
        if orders["is_imported"] and is_same_file and present not in self._loaded:
            return present  # Another file of the solution has imported it already.
        loader = (SourcelessFileLoader if file.endswith(".pyc") else SourceFileLoader)(name, file)
        spec = spec_from_file_location(name, file, loader=loader)
        assert spec is not None
        module = module_from_spec(spec)
        vars(module).update(orders["globals"], __package__=orders["package"])
        self._loaded.append(module)
        if present is None or is_same_file or name == "__main__":
            sys.modules[name] = module
        loader.exec_module(module)
        return module


class Borrowed:
    """An object that stays with the evaluator, which decides what it will do with it."""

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

    def __deepcopy__(self, _: object) -> Borrowed:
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


class Callback(Borrowed):
    __slots__ = ()

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        return self._sealed_ask("call", arguments, keywords)


def _prepare(orders: dict[str, Any]) -> None:
    """Gives the solution the surroundings that it would have had in the evaluator's process."""
    for name in orders["preload"]:
        arrays.library(name)
    sys.path[:] = orders["path"]
    sys.argv = orders["argv"]
    if os.access(orders["folder"], os.X_OK):
        os.chdir(orders["folder"])


def _call(target: Any, arguments: Any, keywords: Any) -> object:
    return target(*arguments, **(keywords or {}))


def _capture(target: Any, arguments: Any, keywords: Any, printed: list[str]) -> object:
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
