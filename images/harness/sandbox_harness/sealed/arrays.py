"""Converts numpy arrays and sparse matrices to and from raw bytes.

Neither numpy nor scipy is imported until a value needs it.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_COMPRESSED = ("csr", "csc", "bsr")
_FORMATS = (*_COMPRESSED, "coo", "dia", "dok", "lil")


def library(name: str) -> Any:
    """Returns the module `name`, and imports it if necessary."""
    return sys.modules.get(name) or __import__(name, fromlist=["_"])


def describe(dtype: Any) -> Any:
    """Returns a description of `dtype` that JSON can hold and `read_dtype` can read."""
    return dtype.str if dtype.names is None else dtype.descr


def read_dtype(description: Any) -> Any:
    def fields(part: Any) -> Any:
        if isinstance(part, str):
            return part
        return [(name, fields(kind), *map(tuple, shape)) for name, kind, *shape in part]

    numpy = library("numpy")
    if isinstance(description, str):
        return numpy.dtype(description)
    return numpy.lib.format.descr_to_dtype(fields(description))


def raw(array: Any) -> tuple[str, Any]:
    """Returns an array's memory order and its bytes, which are copied only if not contiguous."""
    order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    return order, array.ravel(order).view("u1").data if array.nbytes else b""


def from_raw(description: Any, shape: list[int], order: str, buffer: bytearray) -> Any:
    numpy, dtype = library("numpy"), read_dtype(description)
    if dtype.hasobject:
        raise ValueError("raw bytes cannot hold objects")
    array = numpy.frombuffer(buffer, dtype) if buffer else numpy.empty(0, dtype)
    if dtype.kind == "b":
        # A byte of 2 is true, but some of numpy's loops would count it twice.
        array = array.view("u1") != 0
    return array.reshape(shape, order=order)


def is_sparse(value: object) -> bool:
    return "scipy.sparse" in sys.modules and bool(library("scipy.sparse").issparse(value))


def sparse_parts(matrix: Any) -> tuple[str, bool, tuple[int, ...], tuple[Any, ...]]:
    # Before scipy 1.11, a sparse array is a kind of matrix.
    is_array = getattr(matrix, "_is_array", False)
    is_matrix = isinstance(matrix, library("scipy.sparse").spmatrix) and not is_array
    if matrix.format in _COMPRESSED:
        parts = (matrix.data, matrix.indices, matrix.indptr)
    else:
        entries = matrix.tocoo()
        parts = (entries.data, *(getattr(entries, "coords", None) or (entries.row, entries.col)))
    return matrix.format, is_matrix, tuple(map(int, matrix.shape)), parts


def from_sparse_parts(form: str, is_matrix: bool, shape: Any, parts: Any) -> Any:
    """Builds a sparse matrix, and checks every index.

    scipy's compiled loops would follow a bad index out of the array.
    """
    numpy, sparse = library("numpy"), library("scipy.sparse")
    if form not in _FORMATS or any(type(part) is not numpy.ndarray for part in parts):
        raise ValueError("not a sparse matrix")
    if parts[0].dtype.hasobject or any(part.dtype.kind != "i" for part in parts[1:]):
        raise ValueError("not a sparse matrix")
    suffix = "_matrix" if is_matrix else "_array"
    # The parts are copied, so that no other value of the message shares the checked indices.
    data, *indices = (part.copy() for part in parts)
    if form not in _COMPRESSED:
        return getattr(sparse, "coo" + suffix)((data, tuple(indices)), shape=shape).asformat(form)
    matrix = getattr(sparse, form + suffix)((data, *indices), shape=shape)
    if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
        raise ValueError("a sparse matrix's index pointers must not fall")
    matrix.check_format(full_check=True)
    return matrix
