"""What both sides do: make calls, and answer those that arrive meanwhile."""

from __future__ import annotations

from ..plain import text
from . import changes, errors
from .decoding import Decoder
from .encoding import Encoder
from .lane import Lane, TooLargeError, pack, parse
from .seeds import GlobalSeeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .clocks import Stopwatch
    from .parcels import Parcel

_PLAIN = (type(None), bool, int, float, str, bytes)
FAULTS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    StopIteration,
)


class Party:
    """Sends `["ask", action, arguments, seeds]`, and gets `[outcome, value, changes, seeds]`.

    The evaluator's outermost calls say "call" for "ask". Their result comes ahead of the reply, as
    `["result", value, None, None]`, so that it is fixed before the bookkeeping starts.
    """

    # Whether what this side sends is held to the limits; what the other sends is then not.
    is_solution: bool

    def __init__(self) -> None:
        self.seeds = GlobalSeeds(may_import=self.is_solution)

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        """The tree for a value that is not data."""
        raise NotImplementedError

    def read_other(self, tree: Any, decoder: Decoder) -> Any:
        raise NotImplementedError

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        raise NotImplementedError

    def traceback_of(self, error: BaseException) -> str:
        return ""

    def abandon(self, lane: Lane) -> None:
        """The lane is out of step, and cannot be used again."""
        lane.close()

    def exchange(
        self, lane: Lane, action: str, arguments: tuple[Any, ...], *, with_seeds: bool = True
    ) -> Any:
        encoder = Encoder(self.write_other, [])
        tree = ["ask", action, encoder.items(arguments), with_seeds and self._seeds(encoder)]
        request = pack(tree, encoder.buffers, bounded=self.is_solution)
        try:
            self._send(lane, request)
            tree, buffers = self._next_reply(lane)
        except BaseException:
            self.abandon(lane)
            raise
        return self._conclude(action, tree, Decoder(self.read_other, encoder.nodes, buffers))

    def receive(
        self, lane: Lane, stopwatch: Stopwatch | None = None
    ) -> tuple[Any, list[bytearray]]:
        try:
            text, buffers = lane.receive(bounded=not self.is_solution)
            if stopwatch is not None:
                stopwatch.received()
            return parse(text), buffers
        except (EOFError, ConnectionError):
            raise errors.SealError("the solution's process ended without an answer") from None
        except (ValueError, RecursionError) as error:
            raise malformed(error) from None

    def answer(self, lane: Lane, request: Any, buffers: list[bytearray]) -> None:
        lane.seat.leave()
        reply, core = self._work(lane, request, buffers)
        buffers.clear()
        self._close_call(lane, reply, core)

    def after_work(self) -> None:
        """What can wait until the result has left."""

    def _work(self, lane: Lane, request: Any, buffers: list[bytearray]) -> tuple[list[Any], int]:
        kind, action, items, seeds = request
        is_call = kind == "call" and self.is_solution
        decoder = Decoder(self.read_other, [], buffers)
        decoder.snapshot = snapshot = changes.Snapshot(buffers, lane.originals if is_call else [])
        value: object
        try:
            arguments = tuple(decoder.items(items))
            if seeds:
                self.seeds.adopt(decoder.value(seeds))
            outcome, value = "returned", self.perform(action, arguments)
        except BaseException as error:
            outcome, value = "raised", self._describe(error)
            if not self.is_solution and _is_for_evaluator(error):
                raise
        return self._reply(lane if is_call else None, outcome, value, decoder.nodes, snapshot)

    def _reply(
        self,
        ahead: Lane | None,
        outcome: str,
        value: object,
        nodes: list[Any],
        before: changes.Snapshot | Parcel,
    ) -> tuple[list[Any], int]:
        """The reply, and the core to wait on. A result is first sent on the lane `ahead`."""
        encoder, core = Encoder(self.write_other, nodes.copy()), -1
        try:
            tree = encoder.value(value)
            if ahead is not None and outcome == "returned":
                ahead.share(pack(["result", tree, None, None], encoder.buffers, bounded=True))
                core, tree, encoder.buffers = ahead.await_acknowledgement(), None, []
            tree = [outcome, tree, before.write_changes(encoder), self._seeds(encoder)]
            reply = pack(tree, encoder.buffers, bounded=self.is_solution)
        except Exception as error:
            encoder = Encoder(self.write_other, [])
            tree = ["raised", encoder.value(self._describe(error)), [], self._seeds(encoder)]
            reply = pack(tree, encoder.buffers, bounded=self.is_solution)
        self.after_work()
        return reply, core

    def _close_call(self, lane: Lane, reply: list[Any], core: int) -> None:
        """Comes after the call's values are freed, or the next call would wait for that."""
        if core >= 0:
            lane.seat.take(core)
        self._send(lane, reply)

    def _next_reply(
        self, lane: Lane, stopwatch: Stopwatch | None = None
    ) -> tuple[Any, list[bytearray]]:
        tree, buffers = self.receive(lane, stopwatch)
        while tree[0] == "ask":
            self.answer(lane, tree, buffers)
            tree, buffers = self.receive(lane, stopwatch)
        return tree, buffers

    def _conclude(self, action: str, tree: Any, decoder: Decoder) -> Any:
        value, error = self._read_reply(tree, decoder)
        if error is None:
            return value
        if isinstance(error, StopIteration) and action != "next" and not self.is_solution:
            # It would end the evaluator's own `map` early, as if every case had passed.
            raise RuntimeError("the solution raised StopIteration") from error.__cause__
        raise error

    def _read_reply(self, tree: Any, decoder: Decoder) -> tuple[Any, BaseException | None]:
        outcome, value, changed, seeds = tree
        try:
            value = decoder.value(value)
            changes.apply(changed, decoder)
            self.seeds.adopt(decoder.value(seeds) or {})
            if outcome == "returned":
                return value, None
            names, arguments, message, missing, traceback = value
            error = errors.rebuild(names, tuple(arguments), text(message, errors.MAX_TEXT), missing)
        except FAULTS as fault:
            raise malformed(fault) from None
        if traceback:
            error.__cause__ = errors.SolutionTraceback("\n" + text(traceback, errors.MAX_TEXT))
        return None, error

    def _describe(self, error: BaseException) -> object:
        message = text(error, errors.MAX_TEXT // 2)
        # The evaluator's exceptions may hold its objects, which it never meant to pass.
        is_plain = all(type(argument) in _PLAIN for argument in error.args)
        arguments = error.args if self.is_solution or is_plain else (message,)
        if isinstance(error, SyntaxError):
            arguments = (message,)
        missing = error.name if isinstance(error, ImportError) else None
        names = tuple(errors.lineage(type(error)))
        return names, arguments, message, missing, self.traceback_of(error)

    def _seeds(self, encoder: Encoder) -> Any:
        return encoder.value(self.seeds.news() or None)

    def _send(self, lane: Lane, parts: list[Any]) -> None:
        try:
            lane.send(parts)
        except ConnectionError:
            raise errors.SealError("the solution's process has ended") from None


def _is_for_evaluator(error: BaseException) -> bool:
    """An alarm that rings during a callback must not be the solution's to swallow."""
    return not isinstance(error, Exception) or "Timeout" in type(error).__name__


def malformed(error: BaseException) -> errors.SealError:
    if isinstance(error, TooLargeError):
        return errors.SealError(str(error))
    return errors.SealError(f"the solution's process sent a bad message: {text(error, 200)}")
