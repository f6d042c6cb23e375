"""Implements what both sides do: make requests, and answer those that arrive meanwhile."""

from __future__ import annotations

from ..plain import text
from . import changes, errors
from .connection import Connection, TooLargeError, pack, parse
from .decoding import Decoder
from .encoding import Encoder
from .generators import GlobalGenerators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .clocks import Stopwatch
    from .pickled_calls import PickledCall

_PLAIN = (type(None), bool, int, float, str, bytes)
DECODING_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    StopIteration,
)


class Endpoint:
    """Sends `["ask", action, arguments, rng]`, and receives `[outcome, value, changes, rng]`.

    `rng` is the new state of the global random generators. The evaluator's outermost calls have
    "call" in place of "ask". Their result is sent before the reply, as `["result", value, None,
    None]`, so that it is fixed before the bookkeeping starts.
    """

    # Whether this is the solution's side. Only that side's messages are limited in size.
    is_solution: bool

    def __init__(self) -> None:
        self.generators = GlobalGenerators(may_import=self.is_solution)

    def write_other(self, value: Any, encoder: Encoder) -> Any:
        """Encodes a value that is not data."""
        raise NotImplementedError

    def read_other(self, tree: Any, decoder: Decoder) -> Any:
        """Decodes what the other side's `write_other` encoded."""
        raise NotImplementedError

    def perform(self, action: str, arguments: tuple[Any, ...]) -> object:
        """Does what the other side has requested, and returns the result."""
        raise NotImplementedError

    def traceback_of(self, error: BaseException) -> str:
        return ""

    def abandon(self, connection: Connection) -> None:
        """Closes a connection whose exchange was interrupted, since it cannot be used again."""
        connection.close()

    def exchange(
        self,
        connection: Connection,
        action: str,
        arguments: tuple[Any, ...],
        *,
        with_rng: bool = True,
    ) -> Any:
        """Makes one request, and returns its result or raises its exception."""
        encoder = Encoder(self.write_other, [])
        tree = ["ask", action, encoder.items(arguments), with_rng and self._encode_rng(encoder)]
        request = pack(tree, encoder.buffers, bounded=self.is_solution)
        try:
            self._send(connection, request)
            tree, buffers = self._next_reply(connection)
        except BaseException:
            self.abandon(connection)
            raise
        return self._unwrap_reply(action, tree, Decoder(self.read_other, encoder.nodes, buffers))

    def receive(
        self, connection: Connection, stopwatch: Stopwatch | None = None
    ) -> tuple[Any, list[bytearray]]:
        try:
            text, buffers = connection.receive(bounded=not self.is_solution)
            if stopwatch is not None:
                stopwatch.received()
            return parse(text), buffers
        except (EOFError, ConnectionError):
            raise errors.SealError("the solution's process ended without an answer") from None
        except (ValueError, RecursionError) as error:
            raise malformed(error) from None

    def answer(self, connection: Connection, request: Any, buffers: list[bytearray]) -> None:
        """Performs one request, and sends the reply."""
        connection.affinity.unpin()
        reply, core = self._handle_request(connection, request, buffers)
        buffers.clear()
        self._send_reply(connection, reply, core)

    def after_work(self) -> None:
        """Does the work that can wait until the result has been sent."""

    def _handle_request(
        self, connection: Connection, request: Any, buffers: list[bytearray]
    ) -> tuple[list[Any], int]:
        """Performs one request, and returns the reply and the core to wait on."""
        kind, action, items, rng = request
        is_call = kind == "call" and self.is_solution
        decoder = Decoder(self.read_other, [], buffers)
        decoder.snapshot = snapshot = changes.Snapshot(
            buffers, connection.originals if is_call else []
        )
        value: object
        try:
            arguments = tuple(decoder.items(items))
            if rng:
                self.generators.adopt(decoder.value(rng))
            outcome, value = "returned", self.perform(action, arguments)
        except BaseException as error:
            outcome, value = "raised", self._describe(error)
            if not self.is_solution and _is_for_evaluator(error):
                raise
        return self._make_reply(
            connection if is_call else None, outcome, value, decoder.nodes, snapshot
        )

    def _make_reply(
        self,
        result_connection: Connection | None,
        outcome: str,
        value: object,
        nodes: list[Any],
        snapshot: changes.Snapshot | PickledCall,
    ) -> tuple[list[Any], int]:
        """Returns the reply and the core to wait on.

        If `result_connection` is given, the result is first sent on it.
        """
        encoder, core = Encoder(self.write_other, nodes.copy()), -1
        try:
            tree = encoder.value(value)
            if result_connection is not None and outcome == "returned":
                result_connection.share(
                    pack(["result", tree, None, None], encoder.buffers, bounded=True)
                )
                core, tree, encoder.buffers = result_connection.await_acknowledgement(), None, []
            tree = [outcome, tree, snapshot.write_changes(encoder), self._encode_rng(encoder)]
            reply = pack(tree, encoder.buffers, bounded=self.is_solution)
        except Exception as error:
            encoder = Encoder(self.write_other, [])
            tree = ["raised", encoder.value(self._describe(error)), [], self._encode_rng(encoder)]
            reply = pack(tree, encoder.buffers, bounded=self.is_solution)
        self.after_work()
        return reply, core

    def _send_reply(self, connection: Connection, reply: list[Any], core: int) -> None:
        """Sends the reply.

        The call's values must be freed first, or the next call would wait for that.
        """
        if core >= 0:
            connection.affinity.pin(core)
        self._send(connection, reply)

    def _next_reply(
        self, connection: Connection, stopwatch: Stopwatch | None = None
    ) -> tuple[Any, list[bytearray]]:
        """Answers the other side's requests until a reply arrives, and returns that."""
        tree, buffers = self.receive(connection, stopwatch)
        while tree[0] == "ask":
            self.answer(connection, tree, buffers)
            tree, buffers = self.receive(connection, stopwatch)
        return tree, buffers

    def _unwrap_reply(self, action: str, tree: Any, decoder: Decoder) -> Any:
        """Returns the value in a reply, or raises its exception."""
        value, error = self._read_reply(tree, decoder)
        if error is None:
            return value
        if isinstance(error, StopIteration) and action != "next" and not self.is_solution:
            # It would end the evaluator's own `map` early, as if every case had passed.
            raise RuntimeError("the solution raised StopIteration") from error.__cause__
        raise error

    def _read_reply(self, tree: Any, decoder: Decoder) -> tuple[Any, BaseException | None]:
        outcome, value, changed, rng = tree
        try:
            value = decoder.value(value)
            changes.apply(changed, decoder)
            self.generators.adopt(decoder.value(rng) or {})
            if outcome == "returned":
                return value, None
            names, arguments, message, missing, traceback = value
            error = errors.rebuild(names, tuple(arguments), text(message, errors.MAX_TEXT), missing)
        except DECODING_ERRORS as cause:
            raise malformed(cause) from None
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
        names = tuple(errors.base_names(type(error)))
        return names, arguments, message, missing, self.traceback_of(error)

    def _encode_rng(self, encoder: Encoder) -> Any:
        return encoder.value(self.generators.changed_states() or None)

    def _send(self, connection: Connection, parts: list[Any]) -> None:
        try:
            connection.send(parts)
        except ConnectionError:
            raise errors.SealError("the solution's process has ended") from None


def _is_for_evaluator(error: BaseException) -> bool:
    """Returns whether an error in a callback, such as an alarm, must not reach the solution.

    The solution could otherwise swallow it.
    """
    return not isinstance(error, Exception) or "Timeout" in type(error).__name__


def malformed(error: BaseException) -> errors.SealError:
    """Returns the error that the evaluator sees for a message that cannot be read."""
    if isinstance(error, TooLargeError):
        return errors.SealError(str(error))
    return errors.SealError(f"the solution's process sent a bad message: {text(error, 200)}")
