"""Copies the state of random generators: the two global ones, and any that is an argument."""

from __future__ import annotations

import sys

from . import arrays, errors, memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Gives the module and the attribute that hold each global generator.
_GLOBAL = {"random": ("random", "_inst"), "numpy.random": ("numpy.random.mtrand", "_rand")}
_KINDS = (("random", "Random"), ("numpy.random", "RandomState"), ("numpy.random", "Generator"))


class GlobalGenerators:
    """Keeps the global generators equal on both sides, and sends only a state that has changed."""

    def __init__(self, *, is_solution: bool) -> None:
        self._is_solution = is_solution
        self._shared: dict[str, object] = {}
        self._marks: dict[str, _Mark] = {}
        self._gather()

    def forget(self) -> None:
        """Assumes that the other side has no state, so that all of it is sent again."""
        self._shared.clear()
        self._marks.clear()
        self._gather()

    def may_have_changed(self) -> bool:
        """Returns False, and that quickly, only if `changed_states` would find nothing."""
        return (
            self._copies != self._fields
            or any(map(sys.modules.__contains__, self._unmarked))
            or getattr(self._standard, "gauss_next", None) is not self._gauss
        )

    def changed_states(self) -> dict[str, object]:
        """Returns the states that have changed since they were last sent or received."""
        states: dict[str, object] = {}
        for name, (module, attribute) in _GLOBAL.items() if self.may_have_changed() else ():
            generator = getattr(sys.modules.get(module), attribute, None)
            mark = self._marks.get(name)
            if generator is not None and not (mark and mark.matches(generator)):
                self._mark(name, generator)
                current = state(generator)
                if self._shared.get(name) != current:
                    states[name] = self._shared[name] = current
        return states

    def adopt(self, states: dict[str, object]) -> None:
        """Sets the generators to the states that the other side has sent."""
        for name, new in states.items():
            module, attribute = _GLOBAL[name]
            if self._is_solution or module in sys.modules:
                generator = getattr(arrays.library(module), attribute)
                restore(generator, new)
                self._mark(name, generator)
                # Only the solution's side can trust that a state is as `state` would give it.
                self._shared[name] = new if self._is_solution else state(generator)

    def _mark(self, name: str, generator: Any) -> None:
        mark = self._marks.get(name)
        if mark is not None and mark.watches(generator):
            mark.renew()
        elif memory.IS_READABLE:
            self._marks[name] = _Mark(generator)
        self._gather()

    def _gather(self) -> None:
        """Puts what all the marks hold in one place, for `may_have_changed`."""
        self._fields: list[Any] = []
        self._copies: list[bytearray] = []
        self._unmarked = [module for module, _ in _GLOBAL.values()]
        for name, mark in self._marks.items():
            self._fields += mark.fields
            self._copies += mark.copies
            if mark.fields:
                self._unmarked.remove(_GLOBAL[name][0])
        standard = self._marks.get("random")
        self._standard: object
        self._gauss: object
        self._standard, self._gauss = (
            (standard.generator, standard.gauss) if standard else (0, None)
        )


class _Mark:
    """Remembers a generator's memory, which is much faster to compare than its state."""

    def __init__(self, generator: Any) -> None:
        self.generator, self._bits = generator, getattr(generator, "_bit_generator", None)
        parts: list[tuple[object, Any]]
        if type(generator) is errors.loaded("random", "Random"):
            parts = [(generator, type(generator).__base__)]
        elif type(self._bits) is errors.loaded("numpy.random", "MT19937"):
            parts = [(generator, type(generator)), (self._bits, type(self._bits))]
        else:
            parts = []  # Another kind may keep its state elsewhere.
        self.fields = [memory.fields_of(value, kind) for value, kind in parts]
        self.renew()

    def watches(self, generator: Any) -> bool:
        bits = getattr(generator, "_bit_generator", None)
        return generator is self.generator and bits is self._bits

    def renew(self) -> None:
        self.copies = list(map(bytearray, self.fields))
        self.gauss = getattr(self.generator, "gauss_next", None)

    def matches(self, generator: Any) -> bool:
        return (
            generator is self.generator
            and self.copies == self.fields != []
            and getattr(generator, "gauss_next", None) is self.gauss
        )


def is_generator(value: object) -> bool:
    return any(type(value) is errors.loaded(*kind) for kind in _KINDS)


def state(generator: Any) -> Any:
    """Returns a generator's state as built-in values, so that `==` can compare two states."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    is_legacy = hasattr(generator, "get_state")
    return _to_builtins(
        generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    )


def restore(generator: Any, new: Any) -> None:
    if hasattr(generator, "setstate"):
        if not (new[2] is None or type(new[2]) is float):
            raise ValueError("not a generator's state")
        generator.setstate(new)
    elif hasattr(generator, "set_state"):
        generator.set_state(_from_builtins(new))
    else:
        generator.bit_generator.state = _from_builtins(new)


def _to_builtins(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _to_builtins(value) for key, value in part.items()}
    return (part.dtype.str, part.tobytes()) if hasattr(part, "tobytes") else part


def _from_builtins(part: Any) -> Any:
    if isinstance(part, dict):
        # numpy uses these as indices, unchecked.
        if not (0 <= part.get("pos", 0) <= 624 and 0 <= part.get("buffer_pos", 0) <= 4):
            raise ValueError("not a generator's state")
        return {key: _from_builtins(value) for key, value in part.items()}
    if isinstance(part, tuple):
        if part[0] == "<u4" and sys.byteorder == "little":
            # numpy reads a key item by item, which is several times faster from a list.
            return memoryview(part[1]).cast("I").tolist()
        return arrays.from_raw(part[0], [-1], "C", bytearray(part[1]))
    return part
