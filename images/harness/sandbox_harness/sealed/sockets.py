"""Sets up connections and their shared memory, by passing descriptors."""

from __future__ import annotations

import _socket
import fcntl
import mmap
import os
import struct

# These are the commands on a worker's control socket. The first two come with a descriptor.
NEW_CONNECTION, FORK, INTERRUPT = b"L", b"F", b"I"
# Each direction has this much shared memory. Only the pages that have been used take memory.
SHARED_BYTES = 16 << 20
# This is F_ADD_SEALS with SEAL | SHRINK | GROW. Reading a truncated mapping would be fatal.
_FIX_SIZE = (1033, 7)


def offer_memory(socket: _socket.socket) -> memoryview:
    """Creates shared memory, and sends it. It is empty if this Python or kernel has none."""
    descriptor = None
    try:
        descriptor = os.memfd_create("connection", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.ftruncate(descriptor, 2 * SHARED_BYTES)
        fcntl.fcntl(descriptor, *_FIX_SIZE)
        memory = memoryview(mmap.mmap(descriptor, 2 * SHARED_BYTES))
    except (AttributeError, OSError):
        socket.sendall(b"-", _socket.MSG_NOSIGNAL)
        return memoryview(b"")
    else:
        _send_descriptor(socket, b"M", descriptor)
        return memory
    finally:
        if descriptor is not None:
            os.close(descriptor)


def accept_memory(socket: _socket.socket) -> memoryview:
    """Maps the memory that the other side's `offer_memory` sent."""
    _, descriptor = _receive_descriptor(socket)
    if descriptor is None:
        return memoryview(b"")
    try:
        return memoryview(mmap.mmap(descriptor, 2 * SHARED_BYTES))
    finally:
        os.close(descriptor)


def _send_descriptor(socket: _socket.socket, tag: bytes, descriptor: int) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor))
    socket.sendmsg([tag], [rights], _socket.MSG_NOSIGNAL)


def _receive_descriptor(socket: _socket.socket) -> tuple[bytes, int | None]:
    tag, rights, _, _ = socket.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
    return tag, struct.unpack("i", rights[0][2])[0] if rights else None


def offer(control: _socket.socket, command: bytes) -> _socket.socket:
    """Sends a command with one end of a new socket, and returns the other end."""
    ours, theirs = _socket.socketpair()
    try:
        _send_descriptor(control, command, theirs.fileno())
    finally:
        theirs.close()
    ours.setblocking(True)
    return ours


def receive_command(control: _socket.socket) -> tuple[bytes, _socket.socket | None]:
    """Returns the next command and its socket.

    The command is empty once the evaluator's process has ended.
    """
    command, descriptor = _receive_descriptor(control)
    return command, None if descriptor is None else _socket.socket(fileno=descriptor)


def peer_uid(socket: _socket.socket) -> int:
    credentials = socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1])
