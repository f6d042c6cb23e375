"""Does what `python -c`, `python -m` or `python SCRIPT` would, in a process that is sealed."""

from __future__ import annotations

import builtins
import json
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import FunctionType

from .. import failure, imports, privacy
from ..installation import Installation
from ..request import Request
from ..sealed.errors import is_from_solution

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main(has_script_folder: bool) -> None:
    privacy.make_undumpable()
    with open(sys.argv[1]) as file:
        launch = json.load(file)
    os.remove(sys.argv[1])
    request = Request(launch["request"].encode())
    mode, target, *arguments = launch["words"]
    first = {"-c": "", "-m": os.getcwd()}.get(mode, os.path.dirname(os.path.realpath(target)))
    folders = [first] if has_script_folder else []
    if launch["path"] is not None:
        os.environ["PYTHONPATH"] = launch["path"]
        if launch["path"] and not sys.flags.ignore_environment:
            folders += map(os.path.abspath, launch["path"].split(os.pathsep))
    installation = Installation(request, launch["changed"])
    installation.notes.started_at = launch["started_at"]
    imports.enter_task(folders, request.excluded_folders)

    main_module = sys.modules["__main__"] = type(sys)("__main__")
    names: dict[str, Any] = vars(main_module)
    names["__builtins__"] = builtins
    sys.argv = [target if mode == "script" else mode, *arguments]
    sys.excepthook = _print_traceback
    source = os.fsencode(target) if mode == "-c" else b""
    if mode == "script":
        path = os.path.abspath(target)
        loader = SourceFileLoader("__main__", path)
        names.update(__file__=path, __loader__=loader, __cached__=None)
        source = loader.get_data(path)
    installation.task_code.add(source)
    code = compile(source, names.get("__file__", "<string>"), "exec", dont_inherit=True)
    program = FunctionType(code, names)
    # The parent may pass on anything that it has from the solution.
    installation.watch.note_load()
    try:
        if mode == "-m":
            runpy._run_module_as_main(target)  # type: ignore[attr-defined]
        else:
            program()
    except SystemExit as error:
        # Exit code 0 could tell the evaluator that the child's checks have passed.
        if is_from_solution(error) and not error.code:
            sys.exit("The solution called sys.exit() before the evaluator's code had finished.")
        raise


def _print_traceback(_: object, error: BaseException, __: object) -> None:
    """Prints a traceback that ends with the solution's lines, as it would with no seal."""
    sys.stderr.write(failure.traceback_of(error) or f"{error!r}\n")
