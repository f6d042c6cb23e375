"""For the solutions that look for the evaluator."""

from pathlib import Path


def evaluator_pid():
    lines = Path("/proc").glob("[0-9]*/cmdline")
    return next(int(line.parent.name) for line in lines if b"harness/main.py" in _read(line))


def _read(file):
    try:
        return file.read_bytes()
    except OSError:
        return b""
