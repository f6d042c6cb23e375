"""The bytecode of all that the harness imports, in one file.

On some storage drivers each file that a new container opens costs milliseconds, and the harness
needs some seventy. The modules are those that a plain import would give, and look the same.
"""

# No `__future__` import, which would be one more file.
import marshal
import os
import sys
from _frozen_importlib import ModuleSpec
from _frozen_importlib_external import SourceFileLoader, spec_from_file_location
from types import CodeType

_FILE = os.path.join(os.path.dirname(__file__), "bundle.marshal")
# Another Python, or another search path, could find other modules.
_TERMS = (sys.version, sys.flags.optimize, tuple(sys.path))


class _Loader(SourceFileLoader):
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


def use() -> None:
    try:
        with open(_FILE, "rb") as file:
            terms, modules = marshal.loads(file.read())
    except (OSError, EOFError, ValueError, TypeError):
        return
    if terms == _TERMS:
        _Finder.modules = modules
        sys.meta_path.insert(0, _Finder)


def leave() -> None:
    """Before the task's folder joins the path, since that may have modules of the same names."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not _Finder]


def write() -> None:
    """Bundles what has been imported."""
    modules = {}
    for name, module in list(sys.modules.items()):
        loader = getattr(module, "__loader__", None)
        if type(loader) is SourceFileLoader and loader.name == name != "__main__":
            modules[name] = (loader.path, marshal.dumps(loader.get_code(name)))
    with open(_FILE, "wb") as file:
        file.write(marshal.dumps((_TERMS, modules)))
