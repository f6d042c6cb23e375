"""Implements what both sides do: make requests, and answer those that arrive meanwhile."""

from __future__ import annotations

from time import monotonic_ns, process_time_ns

from ..plain import text
from . import changes, errors, plain_results
from .connection import ON_SOCKET, PICKLED, Connection, TooLargeError, pack, parse
from .decoding import Decoder
from .encoding import Encoder
from .generators import GlobalGenerators

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    # These are the wall time and the CPU time of an action, in nanoseconds.
    Times = tuple[int, int]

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

    `rng` is the new state of the global random generators.
    """

    # Whether this is the solution's side. Only that side's messages are limited in size.
    is_solution: bool

    def __init__(self) -> None:
        self.generators = GlobalGenerators(is_solution=self.is_solution)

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

    def exchange(self, connection: Connection, action: str, arguments: tuple[Any, ...]) -> Any:
        """Makes a request within another, and returns its result or raises its exception."""
        encoder = Encoder(self.write_other, [])
        tree = ["ask", action, encoder.items(arguments), self._encode_rng(encoder)]
        request = pack(tree, encoder.buffers, bounded=self.is_solution)
        try:
            self._send(connection, request)
            tree, buffers = self._next_reply(connection)
        except BaseException:
            self.abandon(connection)
            raise
        return self._unwrap_reply(action, tree, Decoder(self.read_other, encoder.nodes, buffers))

    def after_work(self) -> None:
        """Finishes a request's work, before its reply is made."""

    def _handle_request(
        self, request: Any, buffers: list[bytearray], lent: object = None
    ) -> tuple[list[Any], Times]:
        """Performs one request, and returns the reply and how long the action took."""
        _, action, items, rng = request
        decoder = Decoder(self.read_other, [], buffers)
        decoder.lent = lent
        try:
            arguments = tuple(decoder.items(items))
            states = decoder.value(rng)
        except BaseException as error:
            return self._make_reply("raised", self._to_reply(error), [], []), (0, 0)
        nodes = decoder.nodes
        call, snapshot = (action, arguments), changes.Snapshot(nodes)
        outcome, value, changed, took = self._run(self.perform, call, {}, snapshot, states)
        return self._make_reply(outcome, value, nodes, changed), took

    def _run(
        self, function: Any, arguments: Any, keywords: Any, snapshot: changes.Snapshot, states: Any
    ) -> tuple[str, object, list[int], Times]:
        """Calls `function`, and returns the outcome, its value, the changed nodes, and the time."""
        cpu = began = 0
        try:
            if states:
                self.generators.adopt(states)
            cpu, began = process_time_ns(), monotonic_ns()
            outcome, value = "returned", function(*arguments, **keywords)
        except BaseException as error:
            outcome, value = "raised", self._to_reply(error)
        # Reading the CPU time also brings the kernel's count up to date, for the evaluator to read.
        took = (monotonic_ns() - began, process_time_ns() - cpu) if began else (0, 0)
        self.after_work()
        try:
            return outcome, value, snapshot.changed(), took
        except Exception as error:
            return "raised", self._describe(error), [], took

    def _to_reply(self, error: BaseException) -> object:
        if not self.is_solution and _is_for_evaluator(error):
            raise error
        return self._describe(error)

    def _make_reply(
        self, outcome: str, value: object, nodes: list[Any], changed: list[int]
    ) -> list[Any]:
        encoder = Encoder(self.write_other, nodes.copy())
        try:
            tree = encoder.value(value)
            tree = [outcome, tree, changes.write(changed, encoder), self._encode_rng(encoder)]
            reply = pack(tree, encoder.buffers, bounded=self.is_solution)
        except Exception as error:
            encoder = Encoder(self.write_other, [])
            tree = ["raised", encoder.value(self._describe(error)), [], self._encode_rng(encoder)]
            reply = pack(tree, encoder.buffers, bounded=self.is_solution)
        return reply

    def _next_reply(
        self, connection: Connection, on_arrival: Callable[[bool], None] | None = None
    ) -> tuple[Any, list[bytearray]]:
        """Answers the other side's requests until a reply arrives, and returns that.

        It calls `on_arrival` as soon as the reply can be read without the other side's help, and
        says whether nothing else has come before.
        """
        is_first = True
        while True:
            try:
                header = connection.await_header()
                is_shared = header[2] != ON_SOCKET
                if is_shared and on_arrival is not None:
                    on_arrival(is_first)
                if header[2] == PICKLED and not self.is_solution:
                    return connection.receive_result(header), []
                message, buffers = connection.receive(header)
                tree = parse(message)
            except (EOFError, ConnectionError):
                raise errors.SealError("the solution's process ended without an answer") from None
            except (ValueError, RecursionError) as error:
                raise malformed(error) from None
            if is_shared or tree[0] != "ask":
                if not is_shared and on_arrival is not None:
                    on_arrival(False)
                return tree, buffers
            is_first = False
            connection.affinity.unpin()
            earlier = connection.callback_time
            reply, took = self._handle_request(tree, buffers)
            connection.callback_time = earlier + (0 if self.is_solution else took[0])
            self._send(connection, reply)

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
        try:
            if type(tree) is bytes:
                return plain_results.read(tree, decoder.nodes), None
            outcome, value, changed, rng = tree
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
        states = self.generators.changed_states()
        return encoder.value(states) if states else None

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
