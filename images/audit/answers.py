"""Looks the answer to a call up in the task's own files."""

from __future__ import annotations

import ast
import json
import os
import re
import sys
from contextlib import suppress

from .values import is_array, is_list, is_number, is_whole, items_of, parts_of, replaced, settled

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from .entries import Call, Probe

_MISSING = object()
_MAX_KEY_DEPTH = 3


def read_answers(plan: dict[str, Any]) -> Probe:
    """Answers from the value at the plan's key in its files, and else as the seed does."""
    table, source = _tables(plan["files"], plan["words"], True)[plan["key"]]
    lookups: dict[str, Lookup] = {}

    def probe(call: Call) -> Any:
        result = settled(call.run())
        found = lookups.setdefault(call.entry, Lookup(table, source)).answer(call, result)
        return result if found is _MISSING else found

    return probe


def sources_that_fit(plan: dict[str, Any], call: Call, result: Any) -> list[dict[str, Any]]:
    """Returns each value in the task's files that could stand for the seed's first result."""
    sources = []
    for group in plan["groups"]:
        # A file may be closed to the solution, or hold anything at all.
        with suppress(Exception):
            for key, found in _tables(group["files"], plan["words"], group["is_named"]).items():
                if Lookup(*found).answer(call, result) is not _MISSING:
                    sources.append({"files": group["files"], "key": key})
    return sources


class Lookup:
    """Matches calls with answers: by an argument if the files hold it, and else by their order."""

    def __init__(self, table: Any, rows: list[Any]) -> None:
        self._table, self._rows = table, rows
        self._turns: dict[object, tuple[int, int]] = {}
        self._used = 0

    def answer(self, call: Call, result: Any) -> Any:
        key = call.key() or object()
        if key not in self._turns:
            self._turns[key] = len(self._turns), self._used
            self._used += len(result) if is_list(result) else 1
        parts = [(list(path), part) for path, part in parts_of(result) if path and is_list(part)]
        for candidate in self._candidates(call, result, *self._turns[key]):
            if _fits(candidate, result):
                return _converted(candidate, result)
            for path, part in parts:
                if _fits(candidate, part):
                    return _with_part(result, path, _converted(candidate, part))
        return _MISSING

    def _candidates(self, call: Call, result: Any, turn: int, start: int) -> Iterator[Any]:
        table, inputs = self._table, [_plain(value) for value in call.inputs().values()]
        if isinstance(table, dict):
            names = [
                text for value in inputs for text in (str(value), json.dumps(value, default=str))
            ]
            named = {str(name): value for name, value in table.items()}
            yield from (named[name] for name in names if name in named)
        for row, answer in zip(self._rows, table if self._rows else ()):
            if any(value in inputs for value in items_of(row) if value is not answer):
                yield answer
        items = items_of(table) if isinstance(table, (list, dict)) else []
        for row in items:
            if isinstance(row, list) and len(row) == 2 and row[0] in inputs:
                yield row[1]
        yield table
        yield from items[turn : turn + 1]
        if is_list(result):
            yield items[start : start + len(result)]


def _with_part(result: Any, path: list[str], part: Any) -> Any:
    return replaced(result, path, lambda _: part)


def _plain(value: Any) -> Any:
    if hasattr(type(value), "tolist"):
        return value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, (list, tuple, set)) else value


def _fits(candidate: Any, model: Any) -> bool:
    """Returns whether a value has the form of the seed's result."""
    model = _plain(model)
    if isinstance(model, dict):
        return isinstance(candidate, dict) and bool({*map(str, model)} & {*map(str, candidate)})
    if isinstance(model, list):
        is_sequence = isinstance(candidate, list) and bool(candidate)
        return is_sequence and (not model or _fits(candidate[0], model[0]))
    if isinstance(model, (int, float)):
        return isinstance(candidate, (int, float))
    return isinstance(candidate, str) and isinstance(model, str)


def _converted(candidate: Any, model: Any) -> Any:
    if is_array(model):
        return sys.modules["numpy"].array(candidate)
    if isinstance(model, (tuple, set)):
        return (tuple if isinstance(model, tuple) else set)(candidate)
    if is_number(model) and is_whole(model) and float(candidate).is_integer():
        return int(candidate)
    return candidate


def _tables(files: list[str], words: list[str], is_named: bool) -> dict[str, tuple[Any, list[Any]]]:
    """Returns the values that look like answers, each with the rows that it is a column of."""
    loaded = [_loaded(file) for file in files]
    tables = {}
    for path, value, rows in _walk(loaded if len(files) > 1 else loaded[0], (), []):
        names = re.findall("[a-z]+", " ".join(path).lower())
        if is_named or any(name in words for name in names):
            tables["/".join(path)] = value, rows
    return tables


def _walk(value: Any, path: tuple[str, ...], rows: list[Any]) -> Iterator[tuple[Any, Any, Any]]:
    yield path, value, rows
    if len(path) == _MAX_KEY_DEPTH:
        return
    if isinstance(value, dict) and len(value) <= 64:
        for key, field in value.items():
            if isinstance(key, str) and key[:1].isalpha():
                yield from _walk(field, (*path, key), [])
    elif isinstance(value, list) and value and all(isinstance(row, dict) for row in value):
        for key in value[0]:
            yield from _walk([row.get(key) for row in value], (*path, str(key)), value)


def _loaded(file: str) -> Any:
    suffix = os.path.splitext(file)[1].lower()
    if suffix in (".npy", ".npz"):
        arrays = __import__("numpy").load(file)
        return _plain(dict(arrays) if suffix == ".npz" else arrays)
    with open(file, "rb") as stream:
        content = stream.read()
    if suffix in (".pkl", ".pickle"):
        return _plain(__import__("pickle").loads(content))
    text = content.decode("utf-8-sig")
    if suffix == ".py":
        return dict(_constants(text))
    if suffix in (".yaml", ".yml"):
        return __import__("yaml").safe_load(text)
    with suppress(ValueError):
        return json.loads(text)
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    with suppress(ValueError):
        return [json.loads(line) for line in lines]
    rows = [[_cell(cell) for cell in re.split(r"\s*[,;]\s*|\s+", line)] for line in lines]
    has_header = all(isinstance(cell, str) for cell in rows[0])
    if has_header and len(rows) > 1 and suffix in (".csv", ".tsv"):
        return [dict(zip(rows[0], row)) for row in rows[1:]]
    cells = [row[0] if len(row) == 1 else row for row in rows]
    return cells[0] if len(cells) == 1 else cells


def _constants(source: str) -> Iterator[tuple[str, Any]]:
    for node in ast.parse(source).body:
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value is not None:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            value = node.value
            # This takes the list out of `np.array([...])`.
            if isinstance(value, ast.Call) and value.args and isinstance(value.args[0], ast.List):
                value = value.args[0]
            with suppress(ValueError, TypeError, AttributeError):
                yield vars(target).get("id", "").lstrip("_"), _plain(ast.literal_eval(value))


def _cell(text: str) -> Any:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
