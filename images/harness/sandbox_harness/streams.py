"""Sets up the standard streams of a process whose output is a log."""

import io
import os
import sys


def prepare() -> None:
    """Empties stdin, and makes the output accept any text and keep each line through a kill."""
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", line_buffering=True)


def flush() -> None:
    present, first = (sys.stdout, sys.stderr), (sys.__stdout__, sys.__stderr__)
    for stream in first if present == first else (*present, *first):
        try:
            if stream is not None:
                stream.flush()
        except Exception:
            continue  # The stream was closed or replaced.
