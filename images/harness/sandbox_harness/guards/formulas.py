"""Recognises text in sympy's parser that can only build a formula, whoever has written it.

sympy parses such texts of its own, as in `simplify`, and a solution may return one.
"""

from __future__ import annotations

import builtins

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType

PARSER = "sympy.parsing.sympy_parser"
# The parser runs this before each text.
_PRELUDE = compile("from sympy import *", "<string>", "exec")
# `Function` is not here, since `lambdify` would call the built-in function that it names.
_PARTS = (
    *(f"sympy.core.{name}" for name in ("add", "mul", "numbers", "power", "relational", "symbol")),
    "sympy.functions.",
)


def is_formula(code: CodeType, parser: FrameType) -> bool:
    """Returns whether the code names only numbers, symbols and mathematical functions."""
    if (code.co_code, code.co_names) == (_PRELUDE.co_code, _PRELUDE.co_names):
        return True
    scope = {**parser.f_locals.get("global_dict", {}), **parser.f_locals.get("local_dict", {})}
    modules = (str(getattr(scope.get(name), "__module__", "")) for name in code.co_names)
    return all(module.startswith(_PARTS) for module in modules) and _is_inert(code.co_consts)


def _is_inert(constant: object) -> bool:
    """Returns whether a constant would be no more than a name or a number in generated code."""
    if isinstance(constant, tuple):
        return all(map(_is_inert, constant))
    if isinstance(constant, str):
        is_number = not constant.strip("0123456789.eE+-")
        return is_number or (constant.isidentifier() and not hasattr(builtins, constant))
    return constant is None or isinstance(constant, (int, float))
