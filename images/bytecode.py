"""Compiles the harness, and each importable module of this Python that has no valid bytecode.

No user in a trial can write beside the sources, so each scoring would otherwise compile them again.
"""

from __future__ import annotations

import compileall
import contextlib
import os
import signal
import subprocess
import sys
from typing import Iterator

NEVER_IMPORTED = {"__pycache__", "test", "tests", "idle_test", "idlelib", "turtledemo"}
MAX_WORKERS = 8
TIME_LIMIT_SECONDS = 600


def sources(root: str) -> Iterator[str]:
    """Yields the Python files under `root` that a program might import."""
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name for name in folders if name.isidentifier() and name not in NEVER_IMPORTED
        ]
        yield from (os.path.join(folder, name) for name in files if name.endswith(".py"))


def main() -> None:
    roots = {os.path.realpath(path) for path in sys.path[1:] + sys.argv[1:]} - {"/"}
    files = sorted({file for root in roots for file in sources(root)})
    workers = min(len(os.sched_getaffinity(0)), MAX_WORKERS)
    for worker in range(workers):
        if os.fork() == 0:
            signal.alarm(TIME_LIMIT_SECONDS)
            for file in files[worker::workers]:
                with contextlib.suppress(Exception):
                    compileall.compile_file(file, quiet=2)
            os._exit(0)
    for _ in range(workers):
        os.wait()
    # A failure is ignored, because without the bundle a scoring only starts more slowly.
    subprocess.run([sys.executable, os.path.join(sys.argv[1], "pack.py")], check=False)


if __name__ == "__main__":
    main()
