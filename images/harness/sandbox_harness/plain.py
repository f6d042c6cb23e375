"""Turns whatever an evaluator returned into JSON of a bounded size."""

from __future__ import annotations

import sys
from itertools import islice
from json import dumps

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# With a failure's message and traceback beside it, a report stays under 1 MiB.
_MAX_RESULT_BYTES = 800_000
_MAX_KEY_LENGTH = 256
# Each entry limits a string's characters, a list's or map's items, and the depth. The entries are
# tried in order until the result fits.
_LIMITS = ((65_536, 1_000, 12), (16_384, 100, 6), (4_096, 20, 3), (1_024, 0, 2))
# The host reads these to judge validity and to give feedback, so they are never dropped.
_KEPT_KEYS = frozenset(
    {"artifacts", "error", "failure_stage", "feedback", "status", "text_feedback"}
    | {"timeout", "valid", "validity"}
)


def encode(value: object) -> bytes:
    """Returns `value` as compact JSON."""
    return dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def result(raw: dict[object, object]) -> dict[str, object]:
    """Returns a copy of `raw` that `encode` accepts.

    Every top-level number is kept, and every cut is marked.
    """
    for limits in _LIMITS:
        try:
            copy = _Copier(*limits).mapping(raw, depth=0)
        except _TooLargeError:
            continue
        if len(encode(copy)) <= _MAX_RESULT_BYTES:
            return copy
    raise ValueError(
        f"the result's {len(raw)} top-level keys do not fit in {_MAX_RESULT_BYTES} bytes; "
        'return fewer, or move them under "artifacts"'
    )


def number(value: Any) -> float | None:
    """Returns the bool, int or float that `value` represents, if any, and imports no library."""
    try:
        # Checks the type, so that a handle to a solution's object is never taken for an array.
        is_array = not isinstance(value, (int, float)) and hasattr(type(value), "tolist")
        if is_array and getattr(value, "ndim", None) == 0:
            value = value.tolist()
        if isinstance(value, bool):
            return value
        if isinstance(value, int) and -(2**63) <= value < 2**63:
            return int(value)
        if isinstance(value, (int, float)) or _is_real(value):
            return float(value)
    except OverflowError:
        return float("inf") if value > 0 else float("-inf")
    except Exception:
        return None
    return None


def text(value: object, limit: int) -> str:
    """Returns `value` as valid Unicode.

    A long text loses its middle, because the end of a log matters most.
    """
    try:
        whole = _string(value)
    except Exception:
        whole = f"<unprintable {type(value).__name__}>"
    if len(whole) > limit:
        half = limit // 2
        whole = f"{whole[:half]}[cut: {len(whole) - 2 * half} characters]{whole[-half:]}"
    # Strict JSON parsers refuse lone surrogates.
    return whole.encode(errors="replace").decode()


def _string(value: object) -> str:
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="replace")
    # The str() of a string enum is its member's name, not its value.
    return value if isinstance(value, str) else str(value)


def _is_real(value: object) -> bool:
    for module, name in (("numbers", "Real"), ("decimal", "Decimal")):
        kind = getattr(sys.modules.get(module), name, None)
        if isinstance(kind, type) and isinstance(value, kind):
            return True
    return False


class _TooLargeError(Exception):
    """Abandons a copy early: shared references can make a small value expand without end."""


class _Copier:
    """Copies a value into JSON types, within one set of limits."""

    def __init__(self, max_length: int, max_items: int, max_depth: int) -> None:
        self._max_length = max_length
        self._max_items = max_items
        self._max_depth = max_depth
        self._bytes_left = _MAX_RESULT_BYTES
        self._ancestors: list[object] = []

    def mapping(self, raw: dict[object, object], depth: int) -> dict[str, object]:
        copy: dict[str, object] = {}
        # The top level is cut only as a last resort.
        max_keys = len(raw) if depth == 0 and self._max_items else self._max_items
        self._ancestors.append(raw)
        for index, (key, value) in enumerate(list(raw.items())):
            kept = (isinstance(key, str) and key in _KEPT_KEYS) or (
                depth == 0 and number(value) is not None
            )
            if kept or index < max_keys:
                name = self._text(key, _MAX_KEY_LENGTH)
                copy[f"{name} [{index}]" if name in copy else name] = self._value(value, depth + 1)
        self._ancestors.pop()
        if len(copy) < len(raw):
            copy["[cut]"] = f"[cut: {len(raw) - len(copy)} keys]"
        return copy

    def _sequence(self, raw: Any, depth: int) -> list[object]:
        self._ancestors.append(raw)
        # Rows of a numpy matrix are matrices again, so a small array is converted whole.
        size = getattr(raw, "size", None)
        items = raw.tolist() if isinstance(size, int) and size <= self._max_items else raw
        copy = [self._value(item, depth + 1) for item in islice(items, self._max_items)]
        self._ancestors.pop()
        if len(copy) < len(raw):
            copy.append(f"[cut: {len(raw) - len(copy)} items]")
        return copy

    def _value(self, raw: object, depth: int) -> object:
        self._spend(4)
        scalar = number(raw)
        if raw is None or scalar is not None:
            return scalar
        if not (isinstance(raw, (dict, list, tuple)) or _is_array(raw)):
            return self._text(raw, self._max_length)
        if any(raw is ancestor for ancestor in self._ancestors):
            return "[cut: cycle]"
        if depth >= self._max_depth:
            return "[cut: too deep]"
        return self.mapping(raw, depth) if isinstance(raw, dict) else self._sequence(raw, depth)

    def _text(self, raw: object, limit: int) -> str:
        copy = text(raw, limit)
        self._spend(len(copy))
        return copy

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _TooLargeError


def _is_array(value: object) -> bool:
    kind = type(value)
    is_sized = hasattr(kind, "tolist") and hasattr(kind, "__len__")
    return is_sized and getattr(value, "ndim", 1) != 0
