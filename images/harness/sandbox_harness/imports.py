"""Keeps the task's modules and the harness's from shadowing each other."""

from __future__ import annotations

import os
import sys

PACKAGE_DIR = os.path.dirname(os.path.abspath(__file__))
HARNESS_DIR = os.path.dirname(PACKAGE_DIR)

_INTERPRETER_PATH = [
    entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(HARNESS_DIR)
]
_LIBRARY_DIR = os.path.dirname(os.__file__)


def enter_task(folder: str) -> None:
    """Puts the task's folder first on the path, and takes the harness off it."""
    # The stand-ins are files, so that spawned workers find them, and last, so that real
    # packages of those names win.
    sys.path[:] = [folder, *_INTERPRETER_PATH, os.path.join(PACKAGE_DIR, "stand-ins")]
    sys.dont_write_bytecode = True
    # A task may have a module of this name. Ours are all loaded and refer to each other directly.
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]


class StandardLibraryFirst:
    """Within it, the harness's late imports see no `token.py` or `queue.py` of the task's."""

    def __enter__(self) -> None:
        self._path = sys.path
        sys.path = list(_INTERPRETER_PATH)
        self._hidden = {
            name: sys.modules.pop(name) for name in list(sys.modules) if _shadows_library(name)
        }

    def __exit__(self, *_: object) -> None:
        sys.path = self._path
        sys.modules.update(self._hidden)


def _shadows_library(name: str) -> bool:
    if "." in name:
        return False
    standard = os.path.join(_LIBRARY_DIR, name)
    if not (os.path.isfile(standard + ".py") or os.path.isdir(standard)):
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return isinstance(file, str) and not file.startswith(standard)
