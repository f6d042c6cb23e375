"""Sends messages on a socket. A message is a JSON tree, followed by the raw buffers that it uses.

An outermost request and its reply go through shared memory if they fit, so that one side can write
or read them while the other is stopped. The evaluator copies a reply out before it reads it.
"""

from __future__ import annotations

import _socket
import io
import json
import select
import struct

from .plain_results import NotPlainError, ResultWriter
from .sockets import LOAN_END, NOTES_BYTES, accept_memory, offer_memory
from .timing.cores import CoreAffinity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

MAX_TREE_BYTES = 64 << 20
MAX_BUFFER_BYTES = 1 << 30
MAX_BUFFERS = 1 << 20

# The header holds the tree's length, the number of buffers, and where the message is.
_HEADER = struct.Struct("=QII")
ON_SOCKET, SHARED, PICKLED, REPEATED = range(4)
_SHARED_HEADER, REPEAT = _HEADER.pack(0, 0, SHARED), _HEADER.pack(0, 0, REPEATED)
_BATCH_BYTES = 1 << 16
# `JSONEncoder` would make this anew for each message.
_to_json = vars(json.encoder)["c_make_encoder"](
    None,
    json.JSONEncoder().default,
    json.encoder.encode_basestring_ascii,
    None,
    ":",
    ",",
    False,
    False,
    True,
)
_from_json = json.JSONDecoder().raw_decode


class TooLargeError(ValueError):
    """A message exceeds the limits.

    It is raised before any of it is sent, or memory is allocated.
    """

    def __str__(self) -> str:
        return (
            f"a solution may hand over at most {MAX_BUFFER_BYTES >> 20} MiB in {MAX_BUFFERS} "
            f"arrays, and {MAX_TREE_BYTES >> 20} MiB of other values, at a time"
        )


class Connection:
    """Carries the calls of one thread of the evaluator, and the callbacks within them."""

    def __init__(self, socket: _socket.socket, shared_bytes: int | None = None) -> None:
        """The evaluator's side gives the bytes of shared memory for each direction."""
        self._socket, self._is_solution = socket, shared_bytes is None
        socket.setblocking(True)
        socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 4 << 20)
        if shared_bytes is None:
            memory = accept_memory(socket)
        else:
            memory = offer_memory(socket, NOTES_BYTES + 2 * shared_bytes)
        self.notes = (memory or memoryview(bytearray(NOTES_BYTES)))[:NOTES_BYTES].cast("q")
        middle = (NOTES_BYTES + len(memory)) // 2
        # A request follows the arrays that are lent.
        self.requests, self._replies = memory[NOTES_BYTES:middle], memory[middle:]
        self._mapping: Any = memory.obj
        self._replies_start = middle
        self._writer: ResultWriter | None = None
        self._reader = io.BufferedReader(io.FileIO(socket.fileno(), closefd=False), _BATCH_BYTES)
        self._poll = select.poll()
        self._poll.register(socket, select.POLLIN)
        self.affinity = CoreAffinity()
        self.is_in_call = False
        # The worker serves its first connection on its main thread.
        self.is_first = False
        # This is the last request if it was a plain call, in the form that this side keeps.
        self.last_call: Any = None
        # This is the time that the present request has spent in callbacks, in nanoseconds.
        self.callback_time = 0

    def send(self, parts: list[Any]) -> None:
        """Sends a packed message, or what `share` has left of it, through the socket."""
        if len(parts) == 1:
            self._socket.sendall(parts[0], _socket.MSG_NOSIGNAL)
            return
        batch = bytearray()
        for part in parts:
            if len(part) < _BATCH_BYTES:
                batch += memoryview(part)
                continue
            self._socket.sendall(batch, _socket.MSG_NOSIGNAL)
            self._socket.sendall(part, _socket.MSG_NOSIGNAL)
            batch.clear()
        if batch:
            self._socket.sendall(batch, _socket.MSG_NOSIGNAL)

    def share(self, parts: list[Any]) -> list[Any]:
        """Puts a packed message in the shared memory if it fits, and returns what to `send`."""
        memory = self._replies if self._is_solution else self.requests[self.notes[LOAN_END] :]
        if sum(map(len, parts)) > len(memory):
            return parts
        end = 0
        for part in parts:
            memory[end : (end := end + len(part))] = part
        return [_SHARED_HEADER]

    def share_pickle(self, pickle: bytes, start: int) -> list[Any] | None:
        """Puts a request's pickle in the shared memory if it fits, and returns what to `send`."""
        if start + len(pickle) > len(self.requests):
            return None
        self.requests[start : start + len(pickle)] = pickle
        return [_HEADER.pack(len(pickle), 0, PICKLED)]

    def share_result(self, value: object, nodes: list[Any]) -> list[Any] | None:
        """Puts a plain result in the shared memory if it fits, and returns what to `send`."""
        writer, self._writer = self._writer or ResultWriter(self._mapping), None
        self._mapping.seek(self._replies_start)
        try:
            writer.write(value, nodes)
        except (NotPlainError, ValueError, RuntimeError):
            return None
        self._writer = writer
        return [_HEADER.pack(self._mapping.tell() - self._replies_start, 0, PICKLED)]

    def receive_result(self, header: tuple[int, int, int]) -> bytes:
        """Returns a copy of what the other side's `share_result` wrote."""
        return bytes(self._replies[: header[0]])

    def await_reply(self) -> None:
        """Waits for data. A blocked read would also be woken when the request is taken out."""
        self._poll.poll()

    def await_header(self) -> tuple[int, int, int]:
        header = self._reader.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise EOFError
        return _HEADER.unpack(header)

    def receive(self, header: tuple[int, int, int]) -> tuple[bytearray, list[bytearray]]:
        """Returns the message with this header: its tree, as text for `parse`, and its buffers."""
        length, count, place = header
        read: Callable[[int], bytearray] = self._read
        if place == SHARED:
            shared = self.requests[self.notes[LOAN_END] :] if self._is_solution else self._replies
            read = _reader_of(shared)
            length, count, place = _HEADER.unpack(read(_HEADER.size))
        if place != ON_SOCKET:
            raise ValueError("not a message")
        bounded = not self._is_solution
        if bounded and (length > MAX_TREE_BYTES or count > MAX_BUFFERS):
            raise TooLargeError
        sizes = struct.unpack(f"={count}Q", read(8 * count)) if count else ()
        if bounded and sum(sizes) > MAX_BUFFER_BYTES:
            raise TooLargeError
        return read(length), list(map(read, sizes))

    def is_open(self) -> bool:
        return self._socket.fileno() >= 0

    def close(self) -> None:
        self._socket.close()

    def __del__(self) -> None:
        self.close()

    def _read(self, size: int) -> bytearray:
        buffer = bytearray(size)
        if size and self._reader.readinto(buffer) != size:
            raise EOFError
        return buffer


def _reader_of(memory: memoryview) -> Callable[[int], bytearray]:
    """Returns a function that copies out the next bytes of `memory`."""
    end = 0

    def read(size: int) -> bytearray:
        nonlocal end
        end += size
        if end > len(memory):
            raise ValueError("more than the shared memory holds")
        return bytearray(memory[end - size : end])

    return read


def pack(tree: object, buffers: list[Any], *, bounded: bool) -> list[Any]:
    """Returns the parts of a message: its head, and then its buffers, which must be flat bytes."""
    text, sizes = "".join(_to_json(tree, 0)).encode(), list(map(len, buffers))
    length, count = len(text), len(sizes)
    if bounded and (
        length > MAX_TREE_BYTES or count > MAX_BUFFERS or sum(sizes) > MAX_BUFFER_BYTES
    ):
        raise TooLargeError
    return [struct.pack(f"=QII{count}Q", length, count, ON_SOCKET, *sizes) + text, *buffers]


def parse(text: bytearray) -> Any:
    tree, _ = _from_json(text.decode())
    if type(tree) is not list or len(tree) != 4:
        raise ValueError("not a message")
    return tree
