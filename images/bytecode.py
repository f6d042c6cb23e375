"""Compiles the harness, and each importable module of this Python that has no valid bytecode.

No user in a trial can write beside the sources, so each scoring would otherwise compile them again.
It also makes each Python of the image run the harness's `startup/sitecustomize.py` in a scoring.
"""

from __future__ import annotations

import compileall
import contextlib
import glob
import os
import signal
import site
import subprocess
import sys
from typing import Iterator

NEVER_IMPORTED = {"__pycache__", "test", "tests", "idle_test", "idlelib", "turtledemo"}
MAX_WORKERS = 8
TIME_LIMIT_SECONDS = 600
# The prefixes of other Pythons that a scorer may start, such as those of virtual environments.
PREFIXES = ("/*", "/*/*", "/*/.*", "/.*", "/*/*/.*", "/opt/*/*", "/opt/*/envs/*")
# Python runs a line of a `.pth` file that begins with `import`. The agent's cannot read `imports`.
STARTUP_LINE = (
    "import os; any(map(os.access, ['/var/lib/sandbox/scorer/imports', "
    "'/var/lib/sandbox/candidate/imports'], [os.R_OK] * 2)) and exec("
    "__import__('importlib.machinery').machinery.SourceFileLoader('startup', {file!r})"
    ".get_code('startup'), dict(__name__='startup', __file__={file!r}))\n"
)


def add_startup_files(harness: str) -> None:
    line = STARTUP_LINE.format(file=os.path.join(harness, "startup", "sitecustomize.py"))
    own = site.getsitepackages()
    others = [found for at in PREFIXES for found in glob.glob(at + "/lib/python3*/*-packages")]
    # Python reads a folder only if it exists, and an image with no packages may have none.
    for folder in {*own[:1], *filter(os.path.isdir, own), *others}:
        with contextlib.suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, "sandbox.pth"), "w") as file:
                file.write(line)


def sources(root: str) -> Iterator[str]:
    """Yields the Python files under `root` that a program might import."""
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name for name in folders if name.isidentifier() and name not in NEVER_IMPORTED
        ]
        yield from (os.path.join(folder, name) for name in files if name.endswith(".py"))


def main() -> None:
    add_startup_files(sys.argv[1])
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
