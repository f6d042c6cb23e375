"""Decides whose rights a program gets. When unsure whose code it runs, it gets the solution's."""

from __future__ import annotations

import json
import os
import re
import sys
from itertools import count

from ..imports import HARNESS_DIR, is_library, is_within
from ..task_code import MAX_BYTES
from . import python_line
from .interception import Command

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..notes import Notes
    from ..request import Request
    from ..solution import Solution
    from ..task_code import TaskCode
    from ..watch import SolutionWatch
    from .python_line import PythonLine

# These programs run nothing that they read, so they may compare an output with a hidden answer.
_READERS = ("cat", "cmp", "diff", "grep", "head", "tail", "wc", "md5sum", "sha256sum", "docker")
# These modules run the task's tests, or the evaluator's functions.
_RUNNERS = ("pytest", "unittest", "joblib.externals.loky.backend.popen_loky_posix")
# The pools start their workers with such a line, whose arguments are all plain values.
_POOL_WORKER = (
    r"(import sys; )?from (multiprocessing|joblib\.externals\.loky\.backend)\.\w+ import \w+; ?"
    r"\w+\(([\w =,:*\[\]{}.-]|'[^'\\]*')*\)"
)
# Each of these can make an interpreter load code before the seal is in place.
_LOADER_VARIABLES = (
    "LD_PRELOAD",
    "LD_AUDIT",
    "LD_LIBRARY_PATH",
    "PYTHONHOME",
    "PYTHONPYCACHEPREFIX",
)


class Router:
    def __init__(
        self,
        request: Request,
        solution: Solution,
        task_code: TaskCode,
        watch: SolutionWatch,
        notes: Notes,
        given_variables: dict[str, str],
    ) -> None:
        self._request, self._solution, self._task_code = request, solution, task_code
        self._watch, self._notes, self._given = watch, notes, given_variables
        self._runner = os.path.join(request.scratch, "bin", "sandbox-run")
        self._launches = count()
        self._temporary: list[str] = []
        for event in ("tempfile.mkstemp", "tempfile.mkdtemp"):
            watch.listen(
                event, lambda arguments, _: self._temporary.append(os.fsdecode(arguments[0]))
            )

    def route(self, command: Command) -> Command:
        was_touched = self._watch.touched()
        self._watch.note_load()
        if command.executable == self._runner:
            return command
        is_plain = all(
            command.variables.get(n) in (None, self._given.get(n)) for n in _LOADER_VARIABLES
        )
        if (
            is_plain
            and os.path.basename(command.executable) in _READERS
            and self._is_installed(command.executable)
        ):
            return command
        line = python_line.parse(command) if is_plain else None
        if (
            line
            and self._is_installed(line.interpreter)
            and self._is_tasks(line, command, was_touched)
        ):
            return self._as_scorer(line, command)
        return self._as_solution(command)

    def _is_installed(self, program: str) -> bool:
        """Returns whether a program, and the folder of its name, came with the image or task."""
        places = (program, os.path.dirname(program))
        is_beside_python = places[1] == os.path.dirname(sys.executable)
        return is_beside_python or all(os.stat(place).st_uid == 0 for place in places)

    def _is_tasks(self, line: PythonLine, command: Command, was_touched: bool) -> bool:
        """Returns whether the code is the task's. All is, until the solution has been touched."""
        if line.mode == "-c":
            if not was_touched or re.fullmatch(_POOL_WORKER, line.target):
                return True
            return self._task_code.has_text(line.target)
        script = os.path.join(command.folder, line.target)
        if line.mode == "-m":
            folders = [command.folder, *command.variables.get("PYTHONPATH", "").split(os.pathsep)]
            stems = [os.path.join(command.folder, at, *line.target.split(".")) for at in folders]
            files = [stem + end for stem in stems for end in (".py", "/__main__.py")]
            script = next(filter(os.path.isfile, files), "")
            if not script:
                return line.target in _RUNNERS
        real, seed = os.path.realpath(script), self._solution.seed
        places = filter(None, (self._solution.path, self._request.checkout))
        if not os.path.isfile(script) or any(is_within(real, place) for place in places):
            return False
        if line.mode == "-m" and seed and is_within(real, seed):
            return False  # An import of the seed gives the solution.
        if is_library(real) or os.path.basename(os.path.dirname(real)) == "bin":
            # A tool of the image's, such as pip, may run whatever it is given.
            return os.path.basename(real) in _RUNNERS or is_within(real, self._solution.task_folder)
        return self._task_code.has_file(script) if was_touched else True

    def _as_scorer(self, line: PythonLine, command: Command) -> Command:
        """Starts the child's code through `child.py`.

        The launch is in a file, because every user can read a command line, and `env={}` would
        lose a variable.
        """
        variables = dict(command.variables)
        launch = {
            "request": self._request.line.decode(),
            "words": [line.mode, line.target, *line.arguments],
            "changed": [
                name for name, value in variables.items() if self._given.get(name) != value
            ],
            # Python would import from these folders before the seal is in place.
            "path": variables.pop("PYTHONPATH", None),
            "started_at": self._notes.place(),
        }
        file = os.path.join(self._request.scratch, f"launch-{os.getpid()}-{next(self._launches)}")
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as stream:
            json.dump(launch, stream)
        words = [line.interpreter, *line.flags, "-s", os.path.join(HARNESS_DIR, "child.py"), file]
        return Command(line.interpreter, words, variables)

    def _as_solution(self, command: Command) -> Command:
        words = [command.executable, *command.words[1:]]
        parts = {
            part for word in words for part in (word, *re.split(r"""[\s'"=,;|&<>()]+""", word))
        }
        files = {os.path.normpath(os.path.join(command.folder, part)) for part in parts}
        for file in sorted(filter(_is_held_back, filter(None, files))):
            self._notes.refuse(
                f"gives {file}, which only the scorer may read, "
                "to a program that may run the solution"
            )
        # A generated script may name temporary files that the command line does not.
        texts = [_own_text(file) for file in files] if self._temporary else []
        shared = [at for at in self._temporary if any(os.fsencode(at) in text for text in texts)]
        flags = [word for path in shared for word in ("--share", path)]
        words = [self._runner, *flags, "--executable", command.executable, "--", *command.words]
        return Command(self._runner, words, command.variables)


def _is_held_back(path: str) -> bool:
    """Returns whether root has closed the file, or a folder above it, to all but the scorer."""
    path = os.path.realpath(path)
    while path != os.sep and os.path.exists(path):
        found = os.stat(path)
        if found.st_uid == 0 and found.st_gid == os.getgid() != 0 and not found.st_mode & 0o007:
            return True
        path = os.path.dirname(path)
    return False


def _own_text(path: str) -> bytes:
    if not os.path.isfile(path) or os.stat(path).st_uid != os.getuid():
        return b""
    with open(path, "rb") as file:
        return file.read(MAX_BYTES)
