"""Imports, before there is a solution, the libraries that the evaluator will import first.

Only the imports that precede all its other code are taken, so nothing that it would have set up
for a library is missed. No code of the task's runs.
"""

from __future__ import annotations

import ast
import json
import os
import sys
from importlib.machinery import PathFinder

from . import imports

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Generator

    # A module, and the names that are taken from it.
    Import = tuple[str, list[str]]

_CHANNEL = 3


def prepare(orders: str) -> None:
    """Says `waiting` on descriptor 3 when done."""
    fields = json.loads(orders)
    own_path, sys.path = sys.path, imports.interpreter_path(fields["shunned"])
    sys.dont_write_bytecode = True
    try:
        for name, taken in _wanted(fields["evaluator"], fields["only_numpy"]):
            __import__(name, fromlist=taken)
    except BaseException:
        # A package that is half imported would fail otherwise than it does for the evaluator.
        fields["evaluator"] = None
        os.execv(sys.executable, [sys.executable, sys.argv[0], json.dumps(fields)])
    sys.path = own_path
    del sys.argv[1:]
    os.write(_CHANNEL, b"waiting\n")


def _wanted(evaluator: str | None, only_numpy: bool) -> list[Import]:
    if evaluator is None or not os.access(evaluator, os.R_OK):
        return []
    folder = os.path.dirname(evaluator)
    own = {name.partition(".")[0] for name in os.listdir(folder) if _may_be_module(folder, name)}
    is_on_path = any(imports.is_within(os.path.abspath(entry), folder) for entry in sys.path)
    # A library could then get a module of the task's, which must not run yet.
    if is_on_path or any(_is_installed(name) for name in own):
        return []
    found = list(_leading_imports(evaluator, own, {evaluator}))
    if only_numpy:
        uses_numpy = any(name.partition(".")[0] in ("numpy", "scipy") for name, _ in found)
        return [("numpy", [])] if uses_numpy else []
    return found


def _may_be_module(folder: str, name: str) -> bool:
    is_package = os.path.isfile(os.path.join(folder, name, "__init__.py"))
    return is_package or name.endswith((".py", ".pyc", ".so"))


def _is_installed(name: str) -> bool:
    return name in sys.builtin_module_names or PathFinder.find_spec(name) is not None


def _leading_imports(file: str, own: set[str], seen: set[str]) -> Generator[Import, None, bool]:
    """Returns whether the file holds nothing else."""
    with open(file, "rb") as source:
        statements = ast.parse(source.read(), file).body
    for statement in statements:
        named = _imports_of(statement)
        if named is None:
            return False
        for name, taken in named:
            top = name.partition(".")[0]
            module = os.path.join(os.path.dirname(file), f"{top}.py")
            if top in own and module not in seen:
                seen.add(module)
                if not os.access(module, os.R_OK):
                    return False
                if not (yield from _leading_imports(module, own, seen)):
                    return False
            elif _is_installed(top):
                yield name, taken
            elif top not in own and not os.path.isdir(os.path.join(imports.STAND_INS, top)):
                return False
    return True


def _imports_of(statement: ast.stmt) -> list[Import] | None:
    """None if it may do something besides."""
    if isinstance(statement, ast.Import):
        return [(alias.name, []) for alias in statement.names]
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return [(statement.module, [alias.name for alias in statement.names])]
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant):
        return []
    if isinstance(statement, ast.FunctionDef):
        return None if statement.decorator_list else []
    return None
