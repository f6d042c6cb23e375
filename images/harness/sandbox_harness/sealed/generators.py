"""Copies the state of random generators: the two global ones, and any that is an argument."""

from __future__ import annotations

import sys

from . import arrays, errors

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Gives the module and the attribute that hold each global generator.
_GLOBAL = {"random": ("random", "_inst"), "numpy.random": ("numpy.random.mtrand", "_rand")}
_KINDS = (("random", "Random"), ("numpy.random", "RandomState"), ("numpy.random", "Generator"))


class GlobalGenerators:
    """Keeps the global generators equal on both sides, and sends only a state that has changed."""

    def __init__(self, *, may_import: bool) -> None:
        self._may_import = may_import
        self._shared: dict[str, object] = {}

    def forget(self) -> None:
        """Assumes that the other side has no state, so that all of it is sent again."""
        self._shared.clear()

    def changed_states(self) -> dict[str, object]:
        """Returns the states that have changed since they were last sent or received."""
        states = {}
        for name, (module, attribute) in _GLOBAL.items():
            generator = getattr(sys.modules.get(module), attribute, None)
            if generator is not None:
                current = state(generator)
                if self._shared.get(name) != current:
                    states[name] = self._shared[name] = current
        return states

    def adopt(self, states: dict[str, object]) -> None:
        """Sets the generators to the states that the other side has sent."""
        for name, new in states.items():
            module, attribute = _GLOBAL[name]
            if self._may_import or module in sys.modules:
                generator = getattr(arrays.library(module), attribute)
                restore(generator, new)
                self._shared[name] = state(generator)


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
        return arrays.from_raw(part[0], [-1], "C", bytearray(part[1]))
    return part
