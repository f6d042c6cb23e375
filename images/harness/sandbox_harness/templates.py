"""Recognises code that was made by filling plain values into one of the task's strings.

Syntax trees are compared, so a value that closes a quote and adds code of its own does not match.
"""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from string import Formatter

_HOLE = "__hole__"
_PLACEHOLDERS = [re.compile(r"%(\(\w+\))?[-#0 +.\d]*[sradfgei]"), re.compile(r"\$\w+|\$\{\w+\}")]


class Templates:
    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._unparsed: list[str] = []
        self._trees: list[ast.AST] = []

    def read(self, source: bytes) -> None:
        """Collects the strings of one of the task's files."""
        tree = _parse(source)
        nodes = list(ast.walk(tree)) if tree else []
        names = {
            node.targets[0].id: node.value
            for node in nodes
            if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
        }
        marks = [mark for mark in map(_replaced_text, nodes) if mark]
        texts = {_text_of(node, known) for node in nodes for known in ({}, names)}
        for text in texts - self._texts:
            self._unparsed += {text, *_with_holes(text, marks)}
        self._texts |= texts

    def match(self, source: bytes) -> bool:
        tree = _parse(source)
        if tree is None:
            return False
        while self._unparsed:
            text = self._unparsed.pop()
            template = _parse(text.encode(errors="replace"))
            # A template with no word of its own, such as "{}({})", would fit almost any call.
            if template is not None and re.search(r"[A-Za-z]", text.replace(_HOLE, "")):
                self._trees.append(template)
        return any(self._fits(template, tree) for template in self._trees)

    def _fits(self, template: object, value: object) -> bool:
        if isinstance(template, ast.Name) and template.id == _HOLE and _is_literal(value):
            return True
        if type(template) is not type(value):
            return False
        if isinstance(template, ast.Constant) and isinstance(value, ast.Constant):
            return _HOLE in repr(template.value) or template.value == value.value
        if isinstance(template, ast.AST):
            fields = template._fields
            return all(self._fits(getattr(template, f, 0), getattr(value, f, 0)) for f in fields)
        if isinstance(template, list) and isinstance(value, list):
            return len(template) == len(value) and all(map(self._fits, template, value))
        if isinstance(template, str) and isinstance(value, str) and _HOLE in template:
            # A name may be filled in, if the task's code holds it, or it is the solution's module.
            found = re.fullmatch(re.escape(template).replace(_HOLE, "(.*)"), value)
            known = self._texts | {"sandbox_solution"}
            return found is not None and all(w in known or w.isdigit() for w in found.groups())
        return template == value


def _parse(source: bytes) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            text = textwrap.dedent(source.decode("utf-8-sig", errors="replace"))
            return ast.parse(text.strip())
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            pass
        try:
            # The first line of a stripped text has lost its indentation, but no other has.
            return ast.parse(source)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _text_of(node: ast.AST, names: dict[str, ast.expr]) -> str:
    """Returns the text that an expression builds, with a hole for each part that is not known."""
    if isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes)):
        return node.value if isinstance(node.value, str) else node.value.decode(errors="replace")
    if isinstance(node, ast.JoinedStr):
        return "".join(_text_of(part, names) for part in node.values)
    if isinstance(node, ast.FormattedValue) and node.conversion == -1:
        return _text_of(node.value, names)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _text_of(node.left, names) + _text_of(node.right, names)
    if isinstance(node, ast.Name) and node.id in names:
        return _text_of(names[node.id], {k: v for k, v in names.items() if k != node.id})
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and len(node.args) == 1:
        method, argument = node.func.attr, node.args[0]
        if method == "dedent":
            return textwrap.dedent(_text_of(argument, names))
        if method == "join" and isinstance(argument, (ast.List, ast.Tuple)):
            parts = [_text_of(part, names) for part in argument.elts]
            return _text_of(node.func.value, names).join(parts)
    return _HOLE


def _replaced_text(node: ast.AST) -> str | None:
    """Returns the mark that a call such as `text.replace("__PATH__", path)` replaces."""
    is_replace = isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "replace"
    mark = getattr(node.args[0], "value", None) if is_replace and node.args else None  # type: ignore[attr-defined]
    return mark if isinstance(mark, str) and len(mark) > 2 else None


def _with_holes(text: str, marks: list[str]) -> list[str]:
    """Returns `text` as each way of formatting would read it."""
    variants = [pattern.sub(_HOLE, text).replace("%%", "%") for pattern in _PLACEHOLDERS]
    if marks:
        variants.append(re.sub("|".join(map(re.escape, marks)), _HOLE, text))
    try:
        parts = list(Formatter().parse(text))
    except ValueError:
        return variants
    return [*variants, "".join(part[0] + ("" if part[1] is None else _HOLE) for part in parts)]


def _is_literal(value: object) -> bool:
    try:
        ast.literal_eval(value)  # type: ignore[arg-type]
    except (ValueError, TypeError, RecursionError):
        return False
    return True
