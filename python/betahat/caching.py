"""Decorators for immutable values that are cheap to construct, with properties that are computed on first access."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """Make a dataclass that only the type checker treats as frozen, and that has no generated method but `__init__`.

    `frozen=True` would slow a small fit by 5%, and each generated method slows `import betahat`.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__  # Without one, `dataclass` inspects the signature, which is slow.
    return dataclass(eq=False, repr=False)(cls)


class lazy_property(Generic[T]):
    """`functools.cached_property` without the lock that, in Python 3.11, serializes threads on different instances."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self._compute(instance)
        instance.__dict__[self._name] = value
        return value
