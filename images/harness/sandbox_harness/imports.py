"""Keeps the task's modules and the harness's from shadowing each other."""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader

from . import bundle

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGE_DIR = os.path.dirname(os.path.abspath(__file__))
HARNESS_DIR = os.path.dirname(PACKAGE_DIR)
STAND_INS = os.path.join(PACKAGE_DIR, "stand-ins")

_INTERPRETER_PATH = [
    entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(HARNESS_DIR)
]
_late_modules: dict[str, Any] = {}
_LIBRARY_DIR = os.path.dirname(os.__file__)
_LIBRARY_DIRS = tuple(
    entry + os.sep
    for entry in _INTERPRETER_PATH
    if entry.startswith(_LIBRARY_DIR) or entry.endswith("-packages")
)


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def is_library(file: str) -> bool:
    """Returns whether the file belongs to Python, the harness or an installed package."""
    return (
        file.startswith(("<frozen ", HARNESS_DIR + os.sep, *_LIBRARY_DIRS)) and "/../" not in file
    )


def is_standard(file: str) -> bool:
    """Returns whether the file belongs to the standard library."""
    return file.startswith(("<frozen ", _LIBRARY_DIR + os.sep)) and "-packages/" not in file


def interpreter_path(excluded: list[str]) -> list[str]:
    """Returns Python's own search path, without the harness and the excluded folders."""
    return [p for p in _INTERPRETER_PATH if not any(is_within(p, folder) for folder in excluded)]


def enter_task(folders: list[str], excluded: list[str]) -> None:
    """Puts the task's folders first on the path, and drops the harness and excluded folders."""
    _INTERPRETER_PATH[:] = interpreter_path(excluded)
    # The stand-ins are files, so that spawned workers find them, and last, so that real
    # packages of those names win.
    sys.path[:] = [*folders, *_INTERPRETER_PATH, STAND_INS]
    sys.dont_write_bytecode = True
    forget_harness()


def forget_harness() -> None:
    """Removes the harness from `sys.modules`, since a task may have a module of the same name.

    The harness keeps working, because its modules are all loaded and refer to each other directly.
    """
    bundle.uninstall()
    for name in [name for name in sys.modules if name.partition(".")[0] == __package__]:
        del sys.modules[name]


class StandardLibraryFirst:
    """Hides a task's `token.py` or `queue.py` while the harness makes a late import."""

    def __enter__(self) -> None:
        self._path = sys.path
        sys.path = list(_INTERPRETER_PATH)
        self._hidden = {
            name: sys.modules.pop(name) for name in list(sys.modules) if _shadows_library(name)
        }

    def __exit__(self, *_: object) -> None:
        sys.path = self._path
        sys.modules.update(self._hidden)


def load_late(file: str) -> Any:
    """Loads a module of the harness that few scorings need. It may import no other of them."""
    if file not in _late_modules:
        module = type(os)(file)
        with StandardLibraryFirst():
            SourceFileLoader(file, os.path.join(PACKAGE_DIR, file)).exec_module(module)
        _late_modules[file] = module
    return _late_modules[file]


def _shadows_library(name: str) -> bool:
    if "." in name:
        return False
    standard = os.path.join(_LIBRARY_DIR, name)
    if not (os.path.isfile(standard + ".py") or os.path.isdir(standard)):
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return isinstance(file, str) and not file.startswith(standard)
