"""Records to JSON and back."""

from functools import cache
from typing import Any, cast

import pydantic_core


def dump(value: object, *, indent: int | None = None) -> bytes:
    """Serialises records, and any containers of them."""
    return pydantic_core.to_json(value, indent=indent, inf_nan_mode="null")


def load[T](kind: type[T], data: bytes) -> T:
    """Parses and validates; raises pydantic's ValidationError, which is a ValueError."""
    value: T = _adapter(cast("Any", kind)).validate_json(data)
    return value


@cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
