"""Keeps the evaluator's memory and hidden source from other processes and from tracebacks."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PR_SET_DUMPABLE = 4


def make_undumpable() -> None:
    """Keeps other processes of this uid from tracing this one, or opening its memory or files."""
    try:
        import ctypes
    except ImportError:
        sys.stderr.write("this Python has no ctypes, so the evaluator's children can trace it\n")
        return
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0)) != 0:
        raise OSError(ctypes.get_errno(), "cannot make the evaluator's process private")


def hide_source(folder: str) -> None:
    """Keeps tracebacks and warnings from quoting a file that is not readable by all."""
    import linecache

    read_line = linecache.getline

    def getline(filename: str, lineno: int, module_globals: Any = None) -> str:
        path = os.path.join(folder, filename)
        if os.path.isfile(path) and not os.stat(path).st_mode & 0o004:
            return ""
        return read_line(filename, lineno, module_globals)

    linecache.getline = getline
