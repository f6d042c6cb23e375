"""The evaluator's connection to the solution's process.

Each of the evaluator's processes has a worker of its own over there, and each thread a lane to it.
"""

from __future__ import annotations

import _socket
import _thread
import os
import sys
from _weakref import ref

from ..plain import text
from . import lane as lanes
from .errors import SealError
from .handles import CallableHandle, Handle, IteratorHandle, Link, is_special, link_of
from .lane import Lane
from .lending import Loans
from .party import Party

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .decoding import Decoder
    from .encoding import Encoder

_HANDLES = {"callable": CallableHandle, "iterator": IteratorHandle}
_READING = frozenset({"get", "dir", "globals", "signature", "is", "release"})
_RELEASED_TOGETHER = 64


class Session(Party):
    is_solution = False

    def __init__(self, socket_path: str, uid: int) -> None:
        super().__init__()
        self._socket_path, self._uid = socket_path, uid
        self._loans = Loans()
        self._handles: dict[int, ref[Handle]] = {}
        self._released: list[int] = []
        self._attributes: dict[tuple[int, str], tuple[Link, object]] = {}
        self._control: _socket.socket | None = None
        self._has_forked = False
        self._start_process(inherited=False)
        os.register_at_fork(
            before=lambda: setattr(self, "_has_forked", True),
            after_in_child=lambda: self._start_process(inherited=True),
        )

    def ask(self, action: str, *arguments: object) -> Any:
        lane = self._lane()
        if action not in _READING:
            self._attributes.clear()
        if len(self._released) >= _RELEASED_TOGETHER:
            released, self._released = self._released, []
            gone = [number for number in released if self._live(number) is None]
            self.exchange(lane, "release", (gone,))
        return self.exchange(lane, action, arguments)

    def load(self, orders: dict[str, object], environment: dict[str, str]) -> Any:
        if environment:
            # Apart, because the seeds import numpy, which reads its variables only once.
            self.exchange(self._lane(), "environment", (environment,), with_seeds=False)
        return self.ask("load", orders)

    def call(self, target: object, arguments: object, keywords: object) -> Any:
        if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
            return self.ask("call", target, arguments, keywords or None)
        # The evaluator is collecting what the solution prints.
        printed: list[object] = []
        try:
            return self.ask("capture", target, arguments, keywords or None, printed)
        finally:
            for stream, words in zip((sys.stdout, sys.stderr), printed):
                if words and stream is not None:
                    stream.write(text(words, lanes.MAX_TREE_BYTES))

    def attribute(self, owner: object, link: Link, name: str) -> object:
        """Read once between two calls, so that a check and a count see the same value."""
        known = self._attributes.get((link.number, name))
        if known is None:
            known = self._attributes[link.number, name] = (link, self.ask("get", owner, name))
        return known[1]

    def globals_of(self, module: object) -> dict[str, object]:
        values = dict(self.ask("globals", module))
        return {n: value for n, value in values.items() if type(n) is str and not is_special(n)}

    def release(self, number: int) -> None:
        # A child's worker is forked only when it is first used, and must still have the object.
        if not self._has_forked and self._live(number) is None:
            self._handles.pop(number, None)
            self._released.append(number)

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        link = link_of(value)
        return ["handle", link.number] if link else self._loans.write(value, encoder)

    def read_other(self, tree: Any, decoder: Decoder) -> Any:
        if tree[0] == "lent":
            return self._loans.find(tree[1])
        tag, number, kind, form, has_own_truth = tree
        if tag != "handle" or type(number) is not int:
            raise ValueError("not a value")
        handle = self._live(number)
        if handle is None:
            link = Link(self, number, text(kind, 100))
            link.has_own_truth = has_own_truth is True
            handle = _HANDLES.get(form, Handle)(link)
            self._handles[number] = ref(handle)
        return handle

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        self._attributes.clear()
        return self._loans.perform(action, arguments)

    def abandon(self, lane: Lane) -> None:
        """An alarm, say, has ended the wait. Unsealed, it would have ended the solution's work."""
        if getattr(self._thread, "lane", None) is not lane:
            return
        self._thread.lane = None
        lane.close()
        if self._control is not None and self._thread.is_first:
            try:
                self._control.send(lanes.INTERRUPT, _socket.MSG_NOSIGNAL)
            except OSError:
                return

    def forget_ended_worker(self) -> None:
        """After a crash, loading the solution again gives it a new process."""
        if self._control is None:
            return
        try:
            self._control.recv(1, _socket.MSG_DONTWAIT | _socket.MSG_PEEK)
        except BlockingIOError:
            return
        except ConnectionError:
            pass
        self._control = None
        self.seeds.forget()
        self._start_process(inherited=False)

    def _live(self, number: int) -> Handle | None:
        known = self._handles.get(number)
        return None if known is None else known()

    def _start_process(self, *, inherited: bool) -> None:
        self._is_inherited = inherited
        self._has_lane = False
        self._thread = _thread._local()
        self._lock = _thread.allocate_lock()
        if inherited:
            # Our worker will be forked later, from one that may have drawn numbers meanwhile.
            self.seeds.forget()

    def _lane(self) -> Lane:
        lane: Lane | None = getattr(self._thread, "lane", None)
        if lane is None:
            try:
                with self._lock:
                    lane = self._thread.lane = Lane(lanes.offer(self._worker(), lanes.NEW_LANE))
                    self._thread.is_first, self._has_lane = not self._has_lane, True
            except (ConnectionError, FileNotFoundError, PermissionError):
                raise SealError("the solution's process has ended") from None
        return lane

    def _worker(self) -> _socket.socket:
        if self._control is None:
            control = _socket.socket(_socket.AF_UNIX)
            control.setblocking(True)
            control.connect(self._socket_path)
            if lanes.peer_uid(control) != self._uid:
                raise SealError("another user answers on the solution's socket")
            self._control = control
        elif self._is_inherited:
            self._control = lanes.offer(self._control, lanes.FORK)
        self._is_inherited = False
        return self._control
