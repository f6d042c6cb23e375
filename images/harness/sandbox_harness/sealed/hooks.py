"""Patches importlib and runpy, so that they load the solution in its own process."""

from __future__ import annotations

import os
import runpy
import sys
from importlib.machinery import SourceFileLoader, SourcelessFileLoader
from types import ModuleType

from .errors import SealError
from .handles import ModuleProxy, fields_of, is_special, reference_of
from .session import Session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..solution import Solution
    from ..watch import SolutionWatch

# A pickled proxy names a function in a module of this name, since the harness is not importable.
_PICKLED_AS = "_sandbox_sealed"
_PRELOADED = ("numpy", "scipy.sparse")


class Seal:
    """Redirects each load of a solution's file to the session."""

    def __init__(self, solution: Solution, session: Session, watch: SolutionWatch) -> None:
        self._solution, self._session, self._watch = solution, session, watch
        self._environment = dict(os.environ)
        self._modules: dict[int, ModuleType] = {}

    def install(self) -> None:
        for loader in (SourceFileLoader, SourcelessFileLoader):
            self._patch_loader(loader)
        self._patch_runpy()
        self._session.call_tracker.install()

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
            if file is None:
                original(this, module)
            else:
                self._load(module, file)

        loader.exec_module = exec_module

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
            module = ModuleType(mod_name)
            vars(module).update(init_globals or {})
            module.__package__ = mod_spec.parent if mod_spec else pkg_name
            run_globals.update(self._session.globals_of(self._load(module, file)))
            run_globals.update(__name__=mod_name, __file__=file)
            return run_globals

        vars(runpy)["_run_code"] = run_code

    def _load(self, module: ModuleType, file: str) -> ModuleType:
        """Loads `file` in the solution's process, and turns `module` into a proxy for it."""
        self._watch.note_load()
        self._session.forget_ended_worker()
        fields = fields_of(module)
        name, given = fields["__name__"], [key for key in fields if not is_special(key)]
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
        }
        handle = self._session.load(request, dict(os.environ.items() - self._environment.items()))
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
