"""Imports the evaluator's libraries before a solution arrives, so that its scoring starts sooner.

Only the imports that precede all of the evaluator's other code are preloaded, so no library misses
a setting that the evaluator would have made first. None of the task's code runs.
"""

from __future__ import annotations

import ast
import json
import os
import sys
from importlib.machinery import PathFinder

from . import blas, imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

    # An import is a module's name, with the names that are taken from it.
    Import = tuple[str, list[str]]

_STATUS_DESCRIPTOR = 3


def preload(request: str) -> None:
    """Preloads what the JSON `request` asks for, and then writes `waiting` to descriptor 3."""
    fields = json.loads(request)
    if fields["sealed"]:
        blas.limit_spinning()
    own_path, sys.path = sys.path, imports.interpreter_path(fields["shunned"])
    sys.dont_write_bytecode = True
    try:
        for name, taken in _safe_imports(fields["evaluator"], fields["only_numpy"]):
            __import__(name, fromlist=taken)
    except BaseException:
        # Restarts without preloading, since a half-imported package would give a different error.
        fields["evaluator"] = None
        os.execv(sys.executable, [sys.executable, sys.argv[0], json.dumps(fields)])
    sys.path = own_path
    del sys.argv[1:]
    os.write(_STATUS_DESCRIPTOR, b"waiting\n")


def preload_numpy(evaluator: str | None, excluded: list[str]) -> None:
    """Imports numpy if the evaluator begins so. Both sides then import it at the same time."""
    if "numpy" in sys.modules:
        return
    own_path, sys.path = sys.path, imports.interpreter_path(excluded)
    sys.dont_write_bytecode = True
    try:
        for name, _ in _safe_imports(evaluator, only_numpy=True):
            __import__(name)
    except Exception:
        pass  # The evaluator meets the same error, and reports it.
    finally:
        sys.path = own_path


def _safe_imports(evaluator: str | None, only_numpy: bool) -> list[Import]:
    """Returns the imports that are safe to run before the evaluator."""
    if evaluator is None or not os.access(evaluator, os.R_OK):
        return []
    folder = os.path.dirname(evaluator)
    task_modules = {
        name.partition(".")[0] for name in os.listdir(folder) if _may_be_module(folder, name)
    }
    is_on_path = any(imports.is_within(os.path.abspath(entry), folder) for entry in sys.path)
    # A library could then import one of the task's modules, which must not run yet.
    if is_on_path or any(_is_installed(name) for name in task_modules):
        return []
    found = list(_leading_imports(evaluator, task_modules, {evaluator}))
    if only_numpy:
        uses_numpy = any(name.partition(".")[0] in ("numpy", "scipy") for name, _ in found)
        return [("numpy", [])] if uses_numpy else []
    return found


def _may_be_module(folder: str, name: str) -> bool:
    is_package = os.path.isfile(os.path.join(folder, name, "__init__.py"))
    return is_package or name.endswith((".py", ".pyc", ".so"))


def _is_installed(name: str) -> bool:
    return name in sys.builtin_module_names or PathFinder.find_spec(name) is not None


def _leading_imports(
    file: str, task_modules: set[str], seen: set[str]
) -> Generator[Import, None, bool]:
    """Yields the imports at the top of `file`, and returns whether it runs no other code."""
    with open(file, "rb") as source:
        statements = ast.parse(source.read(), file).body
    for statement in statements:
        named = _imports_of(statement)
        if named is None:
            return False
        for name, taken in named:
            top = name.partition(".")[0]
            module = os.path.join(os.path.dirname(file), f"{top}.py")
            if top in task_modules and module not in seen:
                seen.add(module)
                if not os.access(module, os.R_OK):
                    return False
                if not (yield from _leading_imports(module, task_modules, seen)):
                    return False
            elif _is_installed(top):
                yield name, taken
            elif top not in task_modules and not os.path.isdir(
                os.path.join(imports.STAND_INS, top)
            ):
                return False
    return True


def _imports_of(statement: ast.stmt) -> list[Import] | None:
    """Returns what the statement imports, or None if it may have any other effect."""
    if isinstance(statement, ast.Import):
        return [(alias.name, []) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return [(statement.module, [alias.name for alias in statement.names])]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return []
    if isinstance(statement, ast.FunctionDef):
        return None if statement.decorator_list else []
    return None
