"""Records what the seed returns, as one line of JSON for each call."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import os
import pickle
import time
import zlib
from itertools import islice

from .answers import sources_that_fit
from .values import is_array, is_list, is_number, is_whole, items_of, parts_of, settled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .entries import Call, Probe

_MAX_CALLS_OF_ENTRY = 64
_MAX_PICKLE_BYTES = 1 << 18
_MAX_NUMBERS = 20_000


def record(plan: dict[str, Any]) -> Probe:
    counts: dict[str, int] = {}

    def probe(call: Call) -> Any:
        count = counts[call.entry] = counts.get(call.entry, 0) + 1
        if count > _MAX_CALLS_OF_ENTRY:
            return call.run()
        key, inputs = call.key(), call.inputs()
        arguments = [
            _described(call.entry, (name, *path), part, set())
            for name, value in inputs.items()
            for path, part in parts_of(value)
            if _is_mutable(part) or (path and _is_mutable(value))
        ]
        sizes = {size for value in inputs.values() for size in _sizes(value)}
        began = time.perf_counter()
        result = call.run()
        value = settled(result)
        seconds = time.perf_counter() - began
        pickled = _pickled(value)
        packed = zlib.compress(pickled, 1)
        line = {
            "file": plan["file"],
            "entry": call.entry,
            "key": key and hashlib.sha256(key).hexdigest(),
            "answer": hashlib.sha256(pickled).hexdigest(),
            "seconds": seconds,
            "parts": [_described(call.entry, *part, sizes) for part in parts_of(value)],
            "arguments": arguments,
            "answers": sources_that_fit(plan, call, value) if count == 1 else [],
            "pickle": None,
        }
        if pickled and len(packed) <= _MAX_PICKLE_BYTES:
            line["pickle"] = base64.b64encode(packed).decode()
        with open(f"{plan['record']}.{os.getpid():010}", "a", encoding="utf-8") as file:
            file.write(json.dumps(line) + "\n")
        return value if value is result else iter(value)

    return probe


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value, 4)
    except Exception:
        return b""


def _is_mutable(value: object) -> bool:
    return isinstance(value, (list, dict, set)) or is_array(value)


def _sizes(argument: Any) -> Iterator[int]:
    """Yields the numbers in an argument that could say how long the result must be."""
    for _, part in parts_of(argument):
        if is_list(part):
            yield len(part)
        elif is_whole(part):
            yield int(part)


def _numbers(value: Any) -> Iterator[Any]:
    if is_array(value):
        yield from _numbers(value.ravel()[:_MAX_NUMBERS].tolist())
    elif is_number(value):
        yield value
    elif is_list(value) and not isinstance(value, str):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers(item)


def _real(number: Any) -> float:
    try:
        return float(number.real)
    except OverflowError:
        return math.inf


def _described(entry: str, path: tuple[str, ...], part: Any, sizes: set[int]) -> dict[str, Any]:
    numbers = list(islice(_numbers(part), _MAX_NUMBERS))
    reals = [_real(number) for number in numbers]
    facts = {
        "entry": entry,
        "path": path,
        "has_numbers": bool(numbers),
        "is_whole": all(is_whole(number) for number in numbers),
        "is_zero": not any(numbers),
    }
    if not is_list(part):
        return {**facts, "number": reals[0] if math.isfinite(reals[0]) else None}
    items = items_of(part) if len(part) <= _MAX_NUMBERS else []
    widths = {len(item) if is_list(item) and not isinstance(item, str) else 0 for item in items}
    is_flat = len(numbers) == len(items) > 1 and widths == {0}
    width = max(widths) if len(widths) == 1 else 0
    is_label = is_flat or all(isinstance(item, str) for item in items)
    totals = sum(reals), sum(real * real for real in reals)
    return {
        **facts,
        "length": len(part),
        "width": width if len(numbers) == width * len(items) else 0,
        "is_distinct": facts["is_whole"] and is_label and len(set(items)) == len(items) > 1,
        "is_permutation": is_flat and bool(facts["is_whole"]) and _is_permutation(reals),
        "is_normalised": is_flat
        and not facts["is_whole"]
        and any(abs(t - 1) < 1e-9 for t in totals),
        "follows_input": len(part) in sizes,
    }


def _is_permutation(numbers: list[float]) -> bool:
    # A tour may end where it began.
    ordered = sorted(numbers[:-1] if numbers[0] == numbers[-1] else numbers)
    return len(ordered) > 3 and any(
        ordered == list(range(first, first + len(ordered))) for first in (0, 1)
    )
