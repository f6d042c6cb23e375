"""Makes an import of the seed by its name give the version that is being scored.

Every Python of a scoring runs this file as it starts, so tests get that version whoever starts
them. A `.pth` file in the image does that, or PYTHONPATH if there is no container. Loading the seed
by its path is left alone. The file must also run on a Python that is too old for the harness.
"""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import FrameType

_STARTUP_DIR = os.path.dirname(os.path.abspath(__file__))
_ROOT = _STARTUP_DIR[: -len("/opt/sandbox/harness/startup")]
_SETTINGS = [_ROOT + "/var/lib/sandbox/" + user + "/imports" for user in ("scorer", "candidate")]
# The agent knows its solution by this name, whatever the seed is called.
_SOLUTION = "solution"


class VersionFinder:
    """Finds modules as Python does, but takes the version's file for each of the seed's."""

    def __init__(self, seed: str, version: str, scorer: str) -> None:
        self._seed, self._version, self._scorer = seed, version, scorer
        self._is_file = version.endswith(".py")
        self._seed_name = os.path.splitext(os.path.basename(seed))[0]

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: object = None
    ) -> "ModuleSpec | None":
        if self._is_file and name.rpartition(".")[2] not in (_SOLUTION, self._seed_name):
            return None
        found = PathFinder.find_spec(name, path)
        importer = _importing_file()
        if not os.path.exists(self._version) or self._wants_seed(name, path, importer):
            return found
        if found is None:
            return None if path else self._find_new(name, importer)
        places = [os.path.abspath(place) for place in _places_of(found)]
        place = next((place for place in places if _is_within(place, self._seed)), None)
        if place is None:
            return found
        spec = _spec_at(name, self._version + place[len(self._seed) :])
        if spec is None:
            raise ModuleNotFoundError("the solution has no module " + repr(name), name=name)
        return spec

    def _wants_seed(self, name: str, path: "Sequence[str] | None", importer: str) -> bool:
        """Returns whether the import is a deliberate use of the seed."""
        # A seed that was loaded by its path keeps its own modules.
        if any(_is_within(os.path.abspath(at), self._seed) for at in [importer, *(path or ())]):
            return True
        # A solution of one file can only mean the seed, to build on it.
        if self._is_file and importer == self._version:
            return True
        # The scorer is given the version's path, so its own import is that of a baseline.
        return importer == self._scorer and name.partition(".")[0] != _SOLUTION

    def _find_new(self, name: str, importer: str) -> "ModuleSpec | None":
        """Finds a module that nothing else provides: `solution`, or one that the version added."""
        if name == _SOLUTION:
            return _spec_at(name, self._version)
        # For anyone else, such a file could pose as an optional library.
        if not _is_within(importer, self._version):
            return None
        folders = [os.path.abspath(entry) for entry in sys.path]
        own = [
            self._version + at[len(self._seed) :] for at in folders if _is_within(at, self._seed)
        ]
        return PathFinder.find_spec(name, own)


def _is_within(path: str, folder: str) -> bool:
    return bool(folder) and (path + os.sep).startswith(folder + os.sep)


def _importing_file() -> str:
    """Returns the file whose code asked for the import."""
    frame: FrameType | None = sys._getframe(2)
    while frame and str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen_")):
        frame = frame.f_back
    return os.path.abspath(frame.f_code.co_filename) if frame else os.sep


def _places_of(spec: ModuleSpec) -> "list[str]":
    """Returns a package's folders, or a module's file."""
    return list(spec.submodule_search_locations or [spec.origin or os.sep])


def _spec_at(name: str, place: str) -> "ModuleSpec | None":
    """Returns the spec of the module or package at `place`, whichever of the two is there."""
    stem = place[:-3] if place.endswith(".py") else place
    for file in (os.path.join(stem, "__init__.py"), stem + ".py"):
        if os.path.isfile(file):
            spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
            spec.has_location = True
            spec.submodule_search_locations = None if file == stem + ".py" else [stem]
            return spec
    if not os.path.isdir(stem):
        return PathFinder.find_spec(name, [os.path.dirname(place)])
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = [stem]
    return spec


def _install() -> None:
    settings = next((path for path in _SETTINGS if os.access(path, os.R_OK)), None)
    # A Python may reach its `.pth` file by two paths.
    is_installed = any(type(finder).__name__ == VersionFinder.__name__ for finder in sys.meta_path)
    if settings is not None and not is_installed and PathFinder in sys.meta_path:
        with open(settings, "rb") as file:
            finder = VersionFinder(*os.fsdecode(file.read()).split("\0"))
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)


def _run_shadowed() -> None:
    """Runs the `sitecustomize` that this file hides."""
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if entry != _STARTUP_DIR])
    if spec is not None and spec.origin is not None:
        import runpy

        runpy.run_path(spec.origin, run_name=__name__)


_install()
if __name__ == "sitecustomize":
    _run_shadowed()
