"""Defines the proxies that the evaluator holds in place of the solution's modules and objects."""

from __future__ import annotations

from time import monotonic_ns
from types import ModuleType

from . import arrays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .session import Session

# Only these special names are forwarded. Libraries convert objects through the others, and
# `__array_interface__` even gives a memory address.
_FORWARDED_SPECIAL_NAMES = frozenset(
    {"__name__", "__qualname__", "__all__", "__version__", "__author__"}
)
_MODULE_FIELDS = vars(ModuleType)["__dict__"]


class Reference:
    """Refers to one object in the solution's process, and keeps that object alive."""

    def __init__(self, session: Session, number: int, kind: str) -> None:
        self.session, self.number, self.kind = session, number, kind
        # Pickle stores this call, which gets the same object in another evaluator process.
        self.reduction: tuple[Callable[..., object], tuple[object, ...]] | None = None
        self.has_own_truth = False
        self.is_exhausted = False

    def __del__(self) -> None:
        self.session.release(self.number)


def reference_of(value: object) -> Reference | None:
    """Returns the reference behind a proxy, or None if `value` is not one."""
    if issubclass(type(value), Handle):
        reference: Reference = object.__getattribute__(value, "_sealed_reference")
        return reference
    return fields_of(value)["__sealed_reference__"] if type(value) is ModuleProxy else None


def fields_of(module: object) -> dict[str, Any]:
    """Returns the attributes that a module holds in this process."""
    fields: dict[str, Any] = _MODULE_FIELDS.__get__(module)
    return fields


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _reference(value: object) -> Reference:
    reference = reference_of(value)
    assert reference is not None
    return reference


class _RemoteAttributes:
    """Forwards attribute access to the solution's process."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if is_special(name) and name not in _FORWARDED_SPECIAL_NAMES:
            raise AttributeError(name)
        value = _reference(self).session.attribute(self, _reference(self), name)
        reference = reference_of(value)
        if reference is not None and reference.reduction is None and value is not self:
            reference.reduction = (getattr, (self, name))
        return value

    def __setattr__(self, name: str, value: object) -> None:
        if is_special(name) and isinstance(self, ModuleType):
            ModuleType.__setattr__(self, name, value)
        else:
            _reference(self).session.ask("set", self, name, value)

    def __delattr__(self, name: str) -> None:
        _reference(self).session.ask("delete", self, name)

    def __dir__(self) -> list[str]:
        return [name for name in _reference(self).session.ask("dir", self) if type(name) is str]

    def __reduce_ex__(self, _: object) -> Any:
        reduction = _reference(self).reduction
        if reduction is None:
            raise TypeError(f"{self!r} cannot be pickled under sealed scoring")
        return reduction


class ModuleProxy(_RemoteAttributes, ModuleType):
    """Becomes the class of the evaluator's own module object once the solution is loaded."""

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return {**_reference(self).session.globals_of(self), **fields_of(self)}


class Handle(_RemoteAttributes):
    """Gives access to an object's attributes, but cannot be compared or used as a value."""

    __slots__ = ("__weakref__", "_sealed_reference")

    def __init__(self, reference: Reference) -> None:
        object.__setattr__(self, "_sealed_reference", reference)

    def __repr__(self) -> str:
        return f"<the solution's {_reference(self).kind} object>"

    def __bool__(self) -> bool:
        return self._sealed_refuse() if _reference(self).has_own_truth else True

    def __copy__(self) -> Any:
        return _reference(self).session.ask("copy", self, False)

    def __deepcopy__(self, _: object) -> Any:
        return _reference(self).session.ask("copy", self, True)

    def _sealed_refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError(
            f"{self!r} is not data, so sealed scoring cannot compare, convert or compute with it; "
            "return built-in values, numpy arrays, sparse matrices or fractions"
        )


# `__hash__` stays that of identity, since `__eq__` is set after the class was made.
for _name in "eq ne lt le gt ge int float complex round neg pos abs array".split():  # noqa: SIM905
    setattr(Handle, f"__{_name}__", Handle._sealed_refuse)
for _name in "add sub mul matmul truediv floordiv mod pow and or xor".split():  # noqa: SIM905
    setattr(Handle, f"__{_name}__", Handle._sealed_refuse)
    setattr(Handle, f"__r{_name}__", Handle._sealed_refuse)


class CallableHandle(Handle):
    __slots__ = ()

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        began = monotonic_ns()
        return _reference(self).session.call(self, arguments, keywords, began)

    def __instancecheck__(self, value: object) -> bool:
        return (
            reference_of(value) is not None
            and _reference(self).session.ask("is", value, self) is True
        )

    @property
    def __signature__(self) -> Any:
        inspect = arrays.library("inspect")
        return inspect.Signature(
            [
                inspect.Parameter(name, kind, default=(*default, inspect.Parameter.empty)[0])
                for name, kind, default in _reference(self).session.ask("signature", self)
            ]
        )


class IteratorHandle(Handle):
    """Iterates only once, so that it cannot give one series to a check and another to a sum."""

    __slots__ = ()

    def __iter__(self) -> IteratorHandle:
        return self

    def __next__(self) -> Any:
        reference = _reference(self)
        if reference.is_exhausted:
            raise StopIteration
        try:
            return reference.session.ask("next", self)
        except StopIteration:
            reference.is_exhausted = True
            raise
