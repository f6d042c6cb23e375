"""What both sides do: make calls, and answer those that arrive meanwhile."""

from __future__ import annotations

from ..plain import text
from . import changes, errors
from .decoding import Decoder
from .encoding import Encoder
from .lane import Lane, TooLargeError, pack
from .seeds import GlobalSeeds

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PLAIN = (type(None), bool, int, float, str, bytes)


class Party:
    """Sends `["ask", action, arguments, seeds]`, and gets `[outcome, value, changes, seeds]`."""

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
            tree, buffers = self.receive(lane)
            while tree[0] == "ask":
                self.answer(lane, tree, buffers)
                tree, buffers = self.receive(lane)
        except BaseException:
            self.abandon(lane)
            raise
        value, error = self._read_reply(tree, Decoder(self.read_other, encoder.nodes, buffers))
        if error is None:
            return value
        if isinstance(error, StopIteration) and action != "next" and not self.is_solution:
            # It would end the evaluator's own `map` early, as if every case had passed.
            raise RuntimeError("the solution raised StopIteration") from error.__cause__
        raise error

    def receive(self, lane: Lane) -> tuple[Any, list[bytearray]]:
        try:
            tree, buffers = lane.receive(bounded=not self.is_solution)
        except (EOFError, ConnectionError):
            raise errors.SealError("the solution's process ended without an answer") from None
        except (ValueError, RecursionError) as error:
            raise _malformed(error) from None
        if type(tree) is not list or len(tree) != 4:
            raise _malformed(ValueError("not a message"))
        return tree, buffers

    def answer(self, lane: Lane, request: Any, buffers: list[bytearray]) -> None:
        _, action, items, seeds = request
        decoder = Decoder(self.read_other, [], buffers)
        snapshot = changes.Snapshot([])
        value: object
        try:
            arguments = tuple(decoder.items(items))
            snapshot = changes.Snapshot(decoder.nodes)
            self.seeds.adopt(decoder.value(seeds) or {})
            outcome, value = "returned", self.perform(action, arguments)
        except BaseException as error:
            outcome, value = "raised", self._describe(error)
            if not self.is_solution and _is_for_evaluator(error):
                raise
        try:
            reply = self._reply(outcome, value, decoder.nodes, snapshot)
        except Exception as error:
            reply = self._reply(
                "raised", self._describe(error), decoder.nodes, changes.Snapshot([])
            )
        self._send(lane, reply)

    def _reply(
        self, outcome: str, value: object, nodes: list[Any], snapshot: changes.Snapshot
    ) -> list[Any]:
        encoder = Encoder(self.write_other, nodes[: snapshot.count])
        tree = [
            outcome,
            encoder.value(value),
            snapshot.write_changes(encoder),
            self._seeds(encoder),
        ]
        return pack(tree, encoder.buffers, bounded=self.is_solution)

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
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as fault:
            raise _malformed(fault) from None
        except (RecursionError, StopIteration) as fault:
            raise _malformed(fault) from None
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


def _malformed(error: BaseException) -> errors.SealError:
    if isinstance(error, TooLargeError):
        return errors.SealError(str(error))
    return errors.SealError(f"the solution's process sent a bad message: {text(error, 200)}")
