"""Converts the solution's pandas tables to and from arrays, so that they cross as data."""

from __future__ import annotations

import sys

from . import arrays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_NULLABLE = [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
# A column of any other type of pandas' own arrives as one of objects.
_COLUMN_TYPES = frozenset(
    {"str", "string", "category", "boolean", "Float32", "Float64", *_NULLABLE}
)


def is_table(kind: type) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and issubclass(kind, (pandas.DataFrame, pandas.Series))


def parts(table: Any) -> tuple[Any, ...]:
    """Returns the values, the index, and either the columns' labels or the name of a Series."""
    if table.ndim == 1:
        return [_column_parts(table)], _index_parts(table.index), None, table.name
    columns = [_column_parts(table.iloc[:, at]) for at in range(table.shape[1])]
    return columns, _index_parts(table.index), _index_parts(table.columns), None


def from_parts(columns: Any, index: Any, labels: Any, name: Any) -> Any:
    pandas, rows = arrays.library("pandas"), _index(*index)
    values = [_column(*column) for column in columns]
    if labels is None:
        return pandas.Series(values[0], index=rows, name=name)
    table = pandas.DataFrame(dict(enumerate(values)), index=range(len(rows)))
    table.index, table.columns = rows, _index(*labels)
    return table


def _column_parts(column: Any) -> tuple[Any, str | None]:
    if isinstance(column.dtype, arrays.library("numpy").dtype):
        return column.to_numpy(copy=True), None
    return column.array.to_numpy(dtype=object, na_value=None), column.dtype.name


def _column(values: Any, kind: str | None) -> Any:
    # Pandas would call the methods of a handle, and so run the solution's code as it builds.
    if type(values) is not arrays.library("numpy").ndarray or values.ndim != 1:
        raise ValueError("not a column")
    return arrays.library("pandas").array(values, dtype=kind) if kind in _COLUMN_TYPES else values


def _index_parts(index: Any) -> tuple[Any, ...]:
    levels = [_column_parts(index.get_level_values(at)) for at in range(index.nlevels)]
    return levels, list(index.names)


def _index(levels: Any, names: Any) -> Any:
    pandas, values = arrays.library("pandas"), [_column(*level) for level in levels]
    if len(values) == 1:
        return pandas.Index(values[0], name=names[0], tupleize_cols=False)
    return pandas.MultiIndex.from_arrays(values, names=names)
