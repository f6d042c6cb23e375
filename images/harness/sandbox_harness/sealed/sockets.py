"""Sets up connections and their shared memory, by passing descriptors."""

from __future__ import annotations

import _socket
import fcntl
import mmap
import os
import struct

from .memory import ctypes

# These are the commands on a worker's control socket. The first three come with a descriptor.
TIMED, NEW_CONNECTION, FORK, UNTIMED, INTERRUPT = b"T", b"L", b"F", b"U", b"I"
# A connection's shared memory starts with a page of numbers, its notes. The evaluator writes the
# first three: how far its clocks lag, the core to wait on, and where the lent arrays end.
LAG, CORE, LOAN_END = range(3)
# The worker writes where the arrays that it has kept end, the times of the solution's own code, and
# the number of Python threads that the solution has.
KEPT_END, OWN_TIME, OWN_CPU, THREADS = range(3, 7)
# The evaluator sets these, and the worker clears one if it no longer holds: the attribute that was
# called is the same as before, and the worker has the arguments for another call.
IS_TARGET_SAME, HAS_ARGUMENTS = range(7, 9)
NOTES_BYTES = mmap.PAGESIZE
# This is F_ADD_SEALS with SEAL | SHRINK | GROW. Reading a truncated mapping would be fatal.
_FIX_SIZE = (1033, 7)
# This is MFD_CLOEXEC | MFD_ALLOW_SEALING.
_MEMORY_FLAGS = 3


def _create_memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("connection", _MEMORY_FLAGS)
    # Conda builds Python against a C library that is older than the one it runs with.
    descriptor: int = ctypes.CDLL(None).memfd_create(b"connection", _MEMORY_FLAGS)
    if descriptor < 0:
        raise OSError("cannot create shared memory")
    return descriptor


def offer_memory(socket: _socket.socket, size: int) -> memoryview:
    """Creates shared memory, and sends it. It is empty if this Python or kernel has none."""
    descriptor = None
    try:
        descriptor = _create_memory_file()
        os.ftruncate(descriptor, size)
        fcntl.fcntl(descriptor, *_FIX_SIZE)
        memory = memoryview(mmap.mmap(descriptor, size))
    except (AttributeError, OSError):
        socket.sendall(b"-", _socket.MSG_NOSIGNAL)
        return memoryview(b"")
    else:
        send_descriptor(socket, b"M", descriptor)
        return memory
    finally:
        if descriptor is not None:
            os.close(descriptor)


def accept_memory(socket: _socket.socket) -> memoryview:
    """Maps the memory that the other side's `offer_memory` sent."""
    _, descriptor = receive_descriptor(socket)
    if descriptor is None:
        return memoryview(b"")
    try:
        return memoryview(mmap.mmap(descriptor, 0))
    finally:
        os.close(descriptor)


def send_descriptor(socket: _socket.socket, tag: bytes, descriptor: int) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", descriptor))
    socket.sendmsg([tag], [rights], _socket.MSG_NOSIGNAL)


def receive_descriptor(socket: _socket.socket) -> tuple[bytes, int | None]:
    tag, rights, _, _ = socket.recvmsg(1, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
    return tag, struct.unpack("i", rights[0][2])[0] if rights else None


def offer(control: _socket.socket, command: bytes) -> _socket.socket:
    """Sends a command with one end of a new socket, and returns the other end."""
    ours, theirs = _socket.socketpair()
    try:
        send_descriptor(control, command, theirs.fileno())
    finally:
        theirs.close()
    ours.setblocking(True)
    return ours


def receive_command(control: _socket.socket) -> tuple[bytes, _socket.socket | None]:
    """Returns the next command and its socket.

    The command is empty once the evaluator's process has ended.
    """
    command, descriptor = receive_descriptor(control)
    return command, None if descriptor is None else _socket.socket(fileno=descriptor)


def peer_uid(socket: _socket.socket) -> int:
    credentials = socket.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1])
