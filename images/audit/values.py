"""Divides a value into parts, which are numbers and lists, and edits those."""

from __future__ import annotations

import copy
import sys
from numbers import Integral, Number
from types import GeneratorType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

# A tuple or a dict with more entries than these is a list of items, and not a record of fields.
_MAX_TUPLE_FIELDS = 4
_MAX_NAMED_FIELDS = 12
_MAX_PART_DEPTH = 3
_SEQUENCES = (list, tuple, set, frozenset)


def is_array(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def is_number(value: Any) -> bool:
    if is_array(value):
        return bool(value.ndim == 0 and value.dtype.kind in "iufc")
    return isinstance(value, Number) and not isinstance(value, bool)


def is_list(value: Any) -> bool:
    return isinstance(value, (*_SEQUENCES, range, dict, str)) or (
        is_array(value) and value.ndim > 0
    )


def items_of(value: Any) -> list[Any]:
    return list(value.values() if isinstance(value, dict) else value)


def settled(result: Any) -> Any:
    """Returns a generator's items as a list, which can be read twice."""
    return list(result) if isinstance(result, GeneratorType) else result


def fields_of(value: Any) -> dict[str, Any] | None:
    """Returns the fields of a record, or None if the value is not one."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value))
    if isinstance(value, dict):
        is_named = all(isinstance(key, str) for key in value)
        return dict(value) if is_named and 0 < len(value) <= _MAX_NAMED_FIELDS else None
    if isinstance(value, (tuple, list)):
        if not 0 < len(value) <= _MAX_TUPLE_FIELDS:
            return None
        is_mixed = len({is_list(item) for item in value}) > 1
        is_record = is_mixed or isinstance(value, tuple)
        return {str(at): item for at, item in enumerate(value)} if is_record else None
    if is_list(value) or is_number(value) or callable(value):
        return None
    own = getattr(value, "__dict__", {})
    return {name: field for name, field in own.items() if not name.startswith("_")} or None


def parts_of(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    fields = fields_of(value) if len(path) < _MAX_PART_DEPTH else None
    if fields is not None:
        for name, field in fields.items():
            yield from parts_of(field, (*path, name))
    elif is_number(value) or is_list(value):
        yield path, value


def replaced(value: Any, path: list[str], change: Callable[[Any], Any]) -> Any:
    """Returns a copy of `value` in which `change` has been applied to the part at `path`."""
    if not path:
        return change(value)
    fields = dict(value) if isinstance(value, dict) else fields_of(value)
    if fields is None or path[0] not in fields:
        return value
    fields[path[0]] = replaced(fields[path[0]], path[1:], change)
    if isinstance(value, (dict, *_SEQUENCES)):
        return _like(value, list(fields.values()))
    value = copy.copy(value)
    vars(value).update(fields)
    return value


def edited(value: Any, edits: list[dict[str, Any]], entry: str) -> Any:
    for edit in edits:
        if edit["entry"] == entry:
            value = replaced(value, edit["path"], _change_of(edit))
    return value


def _change_of(edit: dict[str, Any]) -> Callable[[Any], Any]:
    name, amount = edit["change"], edit.get("amount")
    if name not in ("fill", "fill_rest", "scale"):
        return lambda part: _rearranged(part, name, int(amount or 0)) if is_list(part) else part
    number = float(amount or 0)

    def change_item(item: Any) -> Any:
        return _mapped(item, lambda old: (_scaled if name == "scale" else _filled)(old, number))

    def change_row(row: Any) -> Any:
        cells = items_of(row)
        last = len(cells) - 1
        wants_last = edit["columns"] == "last"
        new = [change_item(c) if (at == last) == wants_last else c for at, c in enumerate(cells)]
        return _like(row, new)

    def change(part: Any) -> Any:
        if edit["columns"] != "all":
            return _like(part, [change_row(row) for row in items_of(part)])
        if name == "fill_rest" and is_list(part):
            items = items_of(part)
            return _like(part, items[:1] + [change_item(item) for item in items[1:]])
        return change_item(part)

    return change


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if is_number(value) or (is_array(value) and value.dtype.kind in "iufc"):
        return change(value)
    if is_list(value) and not isinstance(value, str):
        return _like(value, [_mapped(item, change) for item in items_of(value)])
    return value


def is_whole(value: Any) -> bool:
    return bool(value.dtype.kind in "iu") if is_array(value) else isinstance(value, Integral)


def _filled(old: Any, number: float) -> Any:
    new = int(number) if is_whole(old) and number.is_integer() else number
    return sys.modules["numpy"].full(old.shape, new) if is_array(old) else new


def _scaled(old: Any, factor: float) -> Any:
    if not is_whole(old):
        return old * factor if is_array(old) or isinstance(old, complex) else float(old) * factor
    return (old * factor).astype("int64") if is_array(old) else int(int(old) * factor)


def _rearranged(part: Any, name: str, amount: int) -> Any:
    size = len(part)
    chosen: dict[str, Callable[[], Iterable[int]]] = {
        "head": lambda: range(min(amount, size)),
        "tail": lambda: range(max(size - amount, 0), size),
        "spread": lambda: sorted({at * (size - 1) // max(amount - 1, 1) for at in range(amount)}),
        "half": lambda: range((size + 1) // 2),
        "repeat": lambda: list(range(size)) * amount,
        "all_first": lambda: [0] * size,
        "all_last": lambda: [size - 1] * size,
    }
    indices = list(chosen[name]()) if size else []
    if is_array(part):
        return part[indices]
    items = items_of(part)
    if isinstance(part, dict) and not name.startswith("all_"):
        keys = list(part)
        return {keys[at]: items[at] for at in indices}
    return _like(part, [items[at] for at in indices])


def _like(model: Any, items: list[Any]) -> Any:
    """Puts `items` in a container of the same kind as `model`."""
    if is_array(model):
        return sys.modules["numpy"].array(items)
    if isinstance(model, dict):
        return dict(zip(model, items))
    if isinstance(model, str):
        return "".join(items)
    if hasattr(model, "_fields"):
        return type(model)(*items)
    return next((kind(items) for kind in _SEQUENCES if isinstance(model, kind)), items)
