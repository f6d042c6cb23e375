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
from . import cores, parcels, sockets
from .clocks import Ledger
from .decoding import Decoder
from .encoding import Encoder
from .errors import SealError
from .handles import CallableHandle, Handle, IteratorHandle, Link, is_special, link_of
from .lane import MAX_TREE_BYTES, Lane, pack
from .lending import Loans
from .party import FAULTS, Party, malformed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .clocks import Stopwatch

_HANDLES = {"callable": CallableHandle, "iterator": IteratorHandle}
_READING = frozenset({"get", "dir", "globals", "signature", "is", "release"})
_RELEASED_TOGETHER = 64


class Session(Party):
    is_solution = False

    def __init__(self, socket_path: str, uid: int) -> None:
        super().__init__()
        self._socket_path, self._uid = socket_path, uid
        self.ledger = Ledger()
        self._core = cores.finder()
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
        stopwatch = self.ledger.begin()
        try:
            lane = self._lane()
            if action not in _READING:
                self._attributes.clear()
            if len(self._released) >= _RELEASED_TOGETHER:
                released, self._released = self._released, []
                gone = [number for number in released if self._live(number) is None]
                self.exchange(lane, "release", (gone,))
            if action != "call" or lane.is_in_call:
                return self.exchange(lane, action, arguments)
            lane.is_in_call = True
            try:
                return self._timed_call(lane, arguments, stopwatch)
            finally:
                lane.is_in_call = False
        finally:
            self.ledger.end(stopwatch, gave_input=action != "get")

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
                    stream.write(text(words, MAX_TREE_BYTES))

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
                self._control.send(sockets.INTERRUPT, _socket.MSG_NOSIGNAL)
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

    def _timed_call(self, lane: Lane, arguments: tuple[Any, ...], stopwatch: Stopwatch) -> Any:
        send, request, nodes = self._prepare_call(lane, arguments)
        value = fault = None
        try:
            core = self._core()
            lane.seat.take(core)
            stopwatch.sending()
            send(request)
            tree, buffers = self._next_reply(lane, stopwatch)
            is_ahead = tree[0] == "result"
            if is_ahead:
                try:
                    value = Decoder(self.read_other, nodes, buffers).value(tree[1])
                except FAULTS as error:
                    fault = malformed(error)
                stopwatch.decoded()
                lane.acknowledge(core)
                tree, buffers = self.receive(lane)
        except ConnectionError:
            self.abandon(lane)
            raise SealError("the solution's process has ended") from None
        except BaseException:
            self.abandon(lane)
            raise
        finally:
            lane.seat.leave()
        if fault is not None:
            raise fault
        late = self._conclude("call", tree, Decoder(self.read_other, nodes, buffers))
        if not is_ahead:
            return late
        if tree[2] == []:
            stopwatch.unchanged()
        return value

    def _prepare_call(
        self, lane: Lane, arguments: tuple[Any, ...]
    ) -> tuple[Callable[[Any], None], Any, list[Any]]:
        """How to send it, what to send, and the nodes. The solution can see none of it yet."""
        encoder = Encoder(self.write_other, [])
        items, seeds = encoder.items(arguments), self._seeds(encoder)
        (_, number), positional, keywords = items[1][0], arguments[1], arguments[2]
        if not seeds and sum(map(len, encoder.buffers)) <= parcels.MAX_BYTES:
            pickle = parcels.wrap((number, positional, keywords or {}, encoder.nodes))
            if pickle is not None and lane.has_room(len(pickle)):
                return lane.send_parcel, pickle, encoder.nodes
        request = pack(["call", "call", items, seeds], encoder.buffers, bounded=False)
        return lane.share, request, encoder.nodes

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
                    socket = sockets.offer(self._worker(), sockets.NEW_LANE)
                    lane = self._thread.lane = Lane(socket, is_solution=False)
                    self._thread.is_first, self._has_lane = not self._has_lane, True
            except (ConnectionError, FileNotFoundError, PermissionError):
                raise SealError("the solution's process has ended") from None
        return lane

    def _worker(self) -> _socket.socket:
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
