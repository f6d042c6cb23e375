"""Keeps the bytecode of every module that the harness imports in one file.

On some storage drivers each file that a new container opens costs milliseconds, and the harness
needs about seventy. The bundled modules are those that a plain import would give, and look the
same.
"""

# This file has no `__future__` import, which would open one more file.
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import SourceFileLoader, spec_from_file_location
from types import CodeType

_FILE = os.path.join(os.path.dirname(__file__), "bundle.marshal")
# Identifies the interpreter, because another Python or search path could find other modules.
_INTERPRETER = (sys.version, sys.flags.optimize, tuple(sys.path))


class _Loader(SourceFileLoader):
    """Runs a module's bundled bytecode, and leaves the module with an ordinary loader."""

    code = b""

    def exec_module(self, module: "object") -> None:
        names = vars(module)
        names["__loader__"] = names["__spec__"].loader = SourceFileLoader(self.name, self.path)
        code: CodeType = marshal.loads(self.code)
        exec(code, names)


class _Finder:
    modules: "dict[str, tuple[str, bytes]]" = {}  # noqa: RUF012

    @classmethod
    def find_spec(cls, name: str, *_: object) -> "ModuleSpec | None":
        if name not in cls.modules:
            return None
        file, code = cls.modules.pop(name)
        loader = _Loader(name, file)
        loader.code = code
        return spec_from_file_location(name, file, loader=loader)


def install() -> None:
    """Serves imports from the bundle, if there is one that was written by this interpreter."""
    try:
        with open(_FILE, "rb") as file:
            interpreter, modules = marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        return
    if interpreter == _INTERPRETER:
        _Finder.modules = modules
        sys.meta_path.insert(0, _Finder)


def uninstall() -> None:
    """Stops serving imports from the bundle.

    Call it before the task's folder joins the path, since that folder may have modules of the same
    names.
    """
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _Finder]


def write() -> None:
    """Writes a bundle of the modules that have been imported so far."""
    modules = {}
    for name, module in list(sys.modules.items()):
        loader = getattr(module, "__loader__", None)
        if type(loader) is SourceFileLoader and loader.name == name != "__main__":
            modules[name] = (loader.path, marshal.dumps(loader.get_code(name)))
    with open(_FILE, "wb") as file:
        file.write(marshal.dumps((_INTERPRETER, modules)))
