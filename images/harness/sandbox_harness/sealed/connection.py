"""Sends messages on a socket. A message is a JSON tree, followed by the raw buffers that it uses.

The buffers of a call and of its result go through shared memory if they fit. The receiver copies
them out before it reads them, so the sender cannot change what has been received.
"""

from __future__ import annotations

import _socket
import io
import json
import struct

from .cores import CoreAffinity
from .sockets import SHARED_BYTES, accept_memory, offer_memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_TREE_BYTES = 64 << 20
MAX_BUFFER_BYTES = 1 << 30
MAX_BUFFERS = 1 << 20

# The header holds the tree's length, the number of buffers, and where the buffers are.
_HEADER = struct.Struct("=QII")
_ON_SOCKET, _SHARED, _PICKLED = range(3)
_PLACE = struct.Struct("=I")
_CORE = struct.Struct("=i")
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

    def __init__(self, socket: _socket.socket, *, is_solution: bool) -> None:
        self._socket = socket
        socket.setblocking(True)
        socket.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 4 << 20)
        memory = accept_memory(socket) if is_solution else offer_memory(socket)
        calls, results = memory[:SHARED_BYTES], memory[SHARED_BYTES:]
        self._outgoing, self._incoming = (results, calls) if is_solution else (calls, results)
        self._reader = io.BufferedReader(io.FileIO(socket.fileno(), closefd=False), _BATCH_BYTES)
        self.affinity = CoreAffinity()
        self.is_in_call = False
        # These view the last message's buffers in the shared memory, if they came that way.
        self.originals: list[memoryview] = []

    def send(self, parts: list[Any]) -> None:
        """Sends a packed message through the socket alone."""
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

    def share(self, parts: list[Any]) -> None:
        """Sends a call or its result through shared memory, over the previous one's buffers."""
        head, *buffers = parts
        if sum(map(len, buffers)) > len(self._outgoing):
            self.send(parts)
            return
        start = 0
        for buffer in buffers:
            end = start + len(buffer)
            self._outgoing[start:end] = buffer
            start = end
        _PLACE.pack_into(head, _HEADER.size - _PLACE.size, _SHARED)
        self._socket.sendall(head, _socket.MSG_NOSIGNAL)

    def fits_shared_memory(self, size: int) -> bool:
        return size <= len(self._outgoing)

    def send_pickle(self, pickle: bytes) -> None:
        self._outgoing[: len(pickle)] = pickle
        self._socket.sendall(_HEADER.pack(len(pickle), 0, _PICKLED), _socket.MSG_NOSIGNAL)

    def await_pickle(self) -> memoryview | None:
        """Waits for a message, and returns it if it is a pickle.

        Any other is left for `receive`.
        """
        header = self._reader.peek(_HEADER.size)
        if len(header) < _HEADER.size:
            return None
        length, _, place = _HEADER.unpack_from(header)
        if place != _PICKLED:
            return None
        self._reader.read(_HEADER.size)
        return self._incoming[:length]

    def receive(self, *, bounded: bool) -> tuple[bytes, list[bytearray]]:
        """Returns the next message's tree, as text for `parse`, and its buffers."""
        header = self._reader.read(_HEADER.size)
        if len(header) < _HEADER.size:
            raise EOFError
        length, count, place = _HEADER.unpack(header)
        if place > _SHARED:
            raise ValueError("not a message")
        if bounded and (length > MAX_TREE_BYTES or count > MAX_BUFFERS):
            raise TooLargeError
        sizes = struct.unpack(f"={count}Q", self._read(8 * count)) if count else ()
        if bounded and sum(sizes) > MAX_BUFFER_BYTES:
            raise TooLargeError
        text = self._reader.read(length)
        if len(text) < length:
            raise EOFError
        self.originals = []
        if place == _ON_SOCKET:
            return text, list(map(self._read, sizes))
        start = 0
        for size in sizes:
            self.originals.append(self._incoming[start : start + size])
            start += size
        if start > len(self._incoming):
            raise ValueError("more than the shared memory holds")
        return text, list(map(bytearray, self.originals))

    def acknowledge(self, core: int) -> None:
        """Confirms that the result has been copied, and names the likely core of the next call."""
        self._socket.sendall(_CORE.pack(core), _socket.MSG_NOSIGNAL)

    def await_acknowledgement(self) -> int:
        core: int = _CORE.unpack(self._read(_CORE.size))[0]
        return core

    def close(self) -> None:
        self._socket.close()

    def __del__(self) -> None:
        self.close()

    def _read(self, size: int) -> bytearray:
        buffer = bytearray(size)
        if size and self._reader.readinto(buffer) != size:
            raise EOFError
        return buffer


def pack(tree: object, buffers: list[Any], *, bounded: bool) -> list[Any]:
    """Returns the parts of a message: its head, and then its buffers, which must be flat bytes."""
    text, sizes = "".join(_to_json(tree, 0)).encode(), list(map(len, buffers))
    length, count = len(text), len(sizes)
    if bounded and (
        length > MAX_TREE_BYTES or count > MAX_BUFFERS or sum(sizes) > MAX_BUFFER_BYTES
    ):
        raise TooLargeError
    head = bytearray(struct.pack(f"=QII{count}Q", length, count, _ON_SOCKET, *sizes))
    head += text
    return [head, *buffers]


def parse(text: bytes) -> Any:
    tree, _ = _from_json(text.decode())
    if type(tree) is not list or len(tree) != 4:
        raise ValueError("not a message")
    return tree
