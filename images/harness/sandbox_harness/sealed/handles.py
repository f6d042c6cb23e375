"""What the evaluator holds in place of the solution's modules and objects."""

from __future__ import annotations

from types import ModuleType

from . import arrays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .session import Session

# Libraries convert objects through other such names: `__array_interface__` even gives an address.
_OPEN_NAMES = frozenset({"__name__", "__qualname__", "__all__", "__version__", "__author__"})
_MODULE_FIELDS = vars(ModuleType)["__dict__"]


class Link:
    """Names one object in the solution's process, which is kept for as long as this is."""

    def __init__(self, session: Session, number: int, kind: str) -> None:
        self.session, self.number, self.kind = session, number, kind
        # How another of the evaluator's processes gets the same object: a function and arguments.
        self.recipe: tuple[Callable[..., object], tuple[object, ...]] | None = None
        self.has_own_truth = False
        self.is_exhausted = False

    def __del__(self) -> None:
        self.session.release(self.number)


def link_of(value: object) -> Link | None:
    if issubclass(type(value), Handle):
        link: Link = object.__getattribute__(value, "_sealed_link")
        return link
    return fields_of(value)["__sealed_link__"] if type(value) is StandInModule else None


def fields_of(module: object) -> dict[str, Any]:
    """What a module holds in this process."""
    fields: dict[str, Any] = _MODULE_FIELDS.__get__(module)
    return fields


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _link(value: object) -> Link:
    link = link_of(value)
    assert link is not None
    return link


class _Attributes:
    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if is_special(name) and name not in _OPEN_NAMES:
            raise AttributeError(name)
        value = _link(self).session.attribute(self, _link(self), name)
        link = link_of(value)
        if link is not None and link.recipe is None and value is not self:
            link.recipe = (getattr, (self, name))
        return value

    def __setattr__(self, name: str, value: object) -> None:
        if is_special(name) and isinstance(self, ModuleType):
            ModuleType.__setattr__(self, name, value)
        else:
            _link(self).session.ask("set", self, name, value)

    def __delattr__(self, name: str) -> None:
        _link(self).session.ask("delete", self, name)

    def __dir__(self) -> list[str]:
        return [name for name in _link(self).session.ask("dir", self) if type(name) is str]

    def __reduce_ex__(self, _: object) -> Any:
        recipe = _link(self).recipe
        if recipe is None:
            raise TypeError(f"{self!r} cannot be pickled under sealed scoring")
        return recipe


class StandInModule(_Attributes, ModuleType):
    """The evaluator's own module object is given this class once the solution has been loaded."""

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return {**_link(self).session.globals_of(self), **fields_of(self)}


class Handle(_Attributes):
    """Offers attributes, and nothing by which it could pass for a value."""

    __slots__ = ("__weakref__", "_sealed_link")

    def __init__(self, link: Link) -> None:
        object.__setattr__(self, "_sealed_link", link)

    def __repr__(self) -> str:
        return f"<the solution's {_link(self).kind} object>"

    def __bool__(self) -> bool:
        return self._sealed_refuse() if _link(self).has_own_truth else True

    def __copy__(self) -> Any:
        return _link(self).session.ask("copy", self, False)

    def __deepcopy__(self, _: object) -> Any:
        return _link(self).session.ask("copy", self, True)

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
        return _link(self).session.call(self, arguments, keywords)

    def __instancecheck__(self, value: object) -> bool:
        return link_of(value) is not None and _link(self).session.ask("is", value, self) is True

    @property
    def __signature__(self) -> Any:
        inspect = arrays.library("inspect")
        return inspect.Signature(
            [
                inspect.Parameter(name, kind, default=(*default, inspect.Parameter.empty)[0])
                for name, kind, default in _link(self).session.ask("signature", self)
            ]
        )


class IteratorHandle(Handle):
    """Runs once: it cannot give one series to a check and another to a sum."""

    __slots__ = ()

    def __iter__(self) -> IteratorHandle:
        return self

    def __next__(self) -> Any:
        link = _link(self)
        if link.is_exhausted:
            raise StopIteration
        try:
            return link.session.ask("next", self)
        except StopIteration:
            link.is_exhausted = True
            raise
