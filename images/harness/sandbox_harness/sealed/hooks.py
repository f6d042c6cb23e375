"""Patches importlib, runpy and `exec`, so that they load the solution in its own process."""

from __future__ import annotations

import os
import resource
import runpy
import sys
from importlib.machinery import PathFinder, SourceFileLoader, SourcelessFileLoader
from types import ModuleType

from ..imports import interpreter_path
from . import program_streams
from .errors import SealError, mark_from_solution
from .execution import SealedExec
from .handles import ModuleProxy, fields_of, is_special, reference_of
from .session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..notes import Notes
    from ..solution import Solution
    from ..watch import SolutionWatch

# A pickled proxy names a function in a module of this name, since the harness is not importable.
_PICKLED_AS = "_sandbox_sealed"
_LIMITS = (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_CPU, resource.RLIMIT_FSIZE)
_PRELOADED = ("numpy", "scipy.sparse")


class Seal:
    """Redirects each load of a solution's file to the session."""

    def __init__(
        self,
        solution: Solution,
        session: Session,
        watch: SolutionWatch,
        notes: Notes,
        given_variables: dict[str, str],
    ) -> None:
        self._solution, self._session, self._watch, self._notes = solution, session, watch, notes
        self._environment = given_variables
        self._modules: dict[int, ModuleType] = {}

    def install(self, *, is_child: bool) -> None:
        self._is_child = is_child
        for loader in (SourceFileLoader, SourcelessFileLoader):
            self._patch_loader(loader)
        self._patch_runpy()
        SealedExec(self._solution, self._watch, self._run).install()
        self._session.install_clocks()

        def find(number: int, name: str, file: str) -> ModuleType:
            if number in self._modules:
                return self._modules[number]
            self._modules[number] = ModuleType(name)
            return self._load(self._modules[number], file)

        find.__module__, find.__qualname__ = _PICKLED_AS, "find"
        sys.modules[_PICKLED_AS] = ModuleType(_PICKLED_AS)
        self._find = vars(sys.modules[_PICKLED_AS])["find"] = find

    def _patch_loader(self, loader: Any) -> None:
        original = loader.exec_module

        def exec_module(this: Any, module: ModuleType) -> None:
            file = self._solution.original_of(this.path)
            if file is not None:
                self._refuse_shadowing(this.name, file)
                self._load(module, file)
            elif loader is SourceFileLoader and not self._solution.is_trusted(this.path):
                # The solution may have put bytecode beside a file in a temporary folder.
                exec(this.source_to_code(this.get_data(this.path), this.path), vars(module))
            else:
                original(this, module)

        loader.exec_module = exec_module

    def _refuse_shadowing(self, name: str, file: str) -> None:
        """Refuses a new file of a folder that would stand in for a module of the evaluator's."""
        inner = os.path.relpath(file, self._solution.path)
        seed = self._solution.seed
        is_new = seed and not os.path.exists(os.path.join(seed, inner))
        if is_new and inner != os.curdir and "." not in name:
            folders = [self._solution.task_folder, *interpreter_path([])]
            found = PathFinder.find_spec(name, folders)
            if found is not None and found.origin is not None:
                self._notes.refuse(f"imports the solution's {inner} in place of `{name}`")

    def _patch_runpy(self) -> None:
        original = vars(runpy)["_run_code"]

        def run_code(
            code: Any,
            run_globals: dict[str, Any],
            init_globals: Any = None,
            mod_name: Any = None,
            mod_spec: Any = None,
            pkg_name: Any = None,
            script_name: Any = None,
        ) -> Any:
            file = self._solution.original_of(mod_spec.origin if mod_spec else script_name)
            if file is None:
                rest = (init_globals, mod_name, mod_spec, pkg_name, script_name)
                return original(code, run_globals, *rest)
            package = mod_spec.parent if mod_spec else pkg_name
            given = {**(init_globals or {}), "__name__": mod_name, "__package__": package}
            run_globals.update(self._run(file, given))
            run_globals.update(__name__=mod_name, __file__=file)
            return run_globals

        vars(runpy)["_run_code"] = run_code

    def _run(self, file: str, given: dict[str, Any], result: str | None = None) -> dict[str, Any]:
        """Runs `file` with the `given` globals, and returns its globals.

        With `result`, the file is an expression, and its value gets that name.
        """
        module = ModuleType("builtins")
        vars(module).update(given)
        # A file that runs as a program reads and writes this process's streams, and may end it.
        is_program = module.__name__ == "__main__"
        options = {"result": result, "streams": program_streams.offer() if is_program else None}
        try:
            return self._session.globals_of(self._load(module, file, options))
        except SystemExit as error:
            mark_from_solution(error, not is_program)
            raise

    def _load(
        self, module: ModuleType, file: str, options: dict[str, Any] | None = None
    ) -> ModuleType:
        """Loads `file` in the solution's process, and turns `module` into a proxy for it."""
        self._watch.note_load()
        self._notes.send("ran")
        self._session.forget_ended_worker()
        fields = fields_of(module)
        name = fields["__name__"]
        given = [
            key for key in fields if not is_special(key) or (options and key == "__builtins__")
        ]
        request = {
            "name": name,
            "file": file,
            "package": fields.get("__package__"),
            "is_imported": sys.modules.get(name) is module and reference_of(module) is None,
            "globals": {key: fields[key] for key in given},
            "path": [self._solution.original_folder(str(entry)) for entry in sys.path],
            "argv": list(sys.argv),
            "folder": os.getcwd(),
            # Without the seal these would be loaded already, and cost the first call no time.
            "preload": [name for name in _PRELOADED if name in sys.modules],
            # An evaluator sets limits on its child in order to limit the solution.
            "limits": [(kind, resource.getrlimit(kind)) for kind in _LIMITS if self._is_child],
            **(options or {}),
        }
        variables = dict(os.environ.items() - self._environment.items())
        handle = self._session.load(request, variables, uses_numpy=self._solution.uses_numpy(file))
        reference = reference_of(handle)
        if reference is None:
            raise SealError("the solution's process sent no module")
        for key in given:
            del fields[key]
        fields.update(__sealed_reference__=reference, __sealed_handle__=handle)
        module.__class__ = ModuleProxy
        reference.reduction = (self._find, (reference.number, name, file))
        self._modules[reference.number] = module
        return module
