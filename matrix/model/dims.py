"""A model's dynamic dimensions: which must be equal, what each means, and sizes to try where none is given."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from matrix.model.facts import ModelFacts, TensorInfo
from matrix.spec.shapes import Shape, format_shape

type Kind = Literal["batch", "sequence", "past", "height", "width", "channels", "samples", "other"]
type Sizes = dict[str, int]  # by the name of a dimension

# min, opt and max. Pictures keep one size, since many models that declare it dynamic work at no other.
_GUESSES: dict[Kind, tuple[int, int, int]] = {
    "batch": (1, 2, 4),
    "sequence": (8, 32, 64),
    "past": (4, 8, 16),
    "height": (224, 224, 224),
    "width": (224, 224, 224),
    "channels": (3, 3, 3),
    "samples": (4000, 8000, 16000),
    "other": (8, 16, 32),
}
_NAMES: tuple[tuple[str, Kind], ...] = (
    (r"batch|^(n|b|bs)$", "batch"),
    (r"past|cache", "past"),
    (r"height|^h$", "height"),
    (r"width|^w$", "width"),
    (r"channel|^c$", "channels"),
    (r"samples", "samples"),
    (r"seq|len|token|time|frame|^(s|t|l)$", "sequence"),
)
_NO_NAME = (None, "?", "-1", "None", "*")


class BadShape(ValueError):
    """The cause and the remedy. Whoever catches it adds the file."""


@dataclass(frozen=True)
class Dimension:
    name: str  # its symbol, or like "x[2]" if it has none
    kind: Kind
    guess: tuple[int, int, int]
    implied: bool = False  # the weights allow only the guess


def declared(info: TensorInfo) -> str:
    """Like "[batch, 3, 224, 224]"."""
    return "[" + ", ".join("?" if dim is None else str(dim) for dim in info.shape or ()) + "]"


def no_such_input(name: str, names: Iterable[str]) -> str:
    names = list(names)
    near = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {near[0]}?" if near else f"Use one of: {', '.join(names[:20]) or '(it has no inputs)'}."
    return f"the model has no input named {name}. {hint}"


def batch_axis(info: TensorInfo) -> int | None:
    """The dynamic axis that counts samples."""
    dims = enumerate(info.shape or ())
    return next((axis for axis, dim in dims if not isinstance(dim, int) and _kind(info, axis) == "batch"), None)


class Dimensions:
    """Turns the shapes of some inputs into sizes by dimension, and sizes into the shapes of all inputs."""

    def __init__(self, facts: ModelFacts, ranks: Mapping[str, int]) -> None:
        """`ranks` is for inputs whose rank the model does not declare."""
        self.inputs = {info.name: info for info in facts.inputs}
        self.all: dict[str, Dimension] = {}
        self._axes: dict[str, list[int | str]] = {}
        for info in facts.inputs:
            if info.shape is None and info.name not in ranks:
                raise BadShape(f"{info.name} has no declared shape. Give one, like --shapes {info.name}:1x3x224x224.")
            shape = (None,) * ranks[info.name] if info.shape is None else info.shape
            self._axes[info.name] = [
                f"{info.name}[{i}]" if dim in _NO_NAME else dim or 0 for i, dim in enumerate(shape)
            ]
            for axis, name in enumerate(self._axes[info.name]):
                if isinstance(name, str) and (name not in self.all or axis in dict(info.implied)):
                    self.all[name] = _dimension(name, replace(info, shape=shape), axis, facts.positions)
        self._sums = {name: terms for name in self.all if (terms := self._terms(name))}

    def bind(self, shapes: Mapping[str, Shape]) -> Sizes:
        """The sizes that these shapes set, and those of other dimensions that mean the same."""
        sizes: Sizes = {}
        origin: dict[str, str] = {}
        for name, shape in shapes.items():
            for axis, (dim, size) in enumerate(zip(self._checked_axes(name, shape), shape, strict=True)):
                if isinstance(dim, int):
                    if dim != size:
                        raise BadShape(
                            f"{name} is given as {format_shape(shape)}, but the model fixes its axis {axis} at {dim}: "
                            f"{declared(self.inputs[name])}. Use that size, or export the model with a dynamic axis."
                        )
                elif sizes.setdefault(dim, size) != size:
                    raise BadShape(
                        f"the dimension {dim} is {sizes[dim]} in {origin[dim]} but {size} in {name}. "
                        "Give dimensions of the same name the same size."
                    )
                else:
                    origin[dim] = name
        by_kind = {self.all[name].kind: size for name, size in reversed(sizes.items()) if name not in self._sums}
        for name, dimension in self.all.items():
            if (
                dimension.kind in by_kind
                and dimension.kind != "other"
                and not (dimension.implied or name in self._sums)
            ):
                sizes.setdefault(name, by_kind[dimension.kind])
        return sizes

    def shapes(self, sizes: Sizes, others: Sizes) -> dict[str, Shape]:
        """Every input's shape, with `others` for the dimensions that `sizes` leaves open."""
        full = others | sizes
        for name, terms in self._sums.items():
            if name not in sizes:
                full[name] = sum(int(term) if term.isdecimal() else full[term] for term in terms)
        return {name: tuple(d if isinstance(d, int) else full[d] for d in axes) for name, axes in self._axes.items()}

    def guesses(self, level: int) -> Sizes:
        """0 is min, 1 is opt and 2 is max."""
        return {name: dimension.guess[level] for name, dimension in self.all.items()}

    def is_free(self, name: str) -> bool:
        """Whether a dimension's size follows neither from the weights nor from other dimensions."""
        return not self.all[name].implied and name not in self._sums

    def _checked_axes(self, name: str, shape: Shape) -> list[int | str]:
        if name not in self._axes:
            raise BadShape(no_such_input(name, self._axes))
        if len(shape) != len(self._axes[name]):
            raise BadShape(
                f"{name} is given as {format_shape(shape)}, of rank {len(shape)}, but the model's has rank "
                f"{len(self._axes[name])}: {declared(self.inputs[name])}. Give a size for each axis."
            )
        return self._axes[name]

    def _terms(self, name: str) -> list[str]:
        """Decoders declare their mask's length as "past_sequence_length + sequence_length"."""
        spelled = "past_sequence_length+sequence_length" if name == "total_sequence_length" else name
        terms = [term.strip() for term in spelled.split("+")]
        return terms if len(terms) > 1 and all(term.isdecimal() or term in self.all for term in terms) else []


def _dimension(name: str, info: TensorInfo, axis: int, positions: int | None) -> Dimension:
    kind = _kind(info, axis)
    implied = dict(info.implied)
    if axis in implied:
        return Dimension(name, "other", (implied[axis],) * 3, implied=True)
    low, middle, high = _GUESSES[kind]
    if kind in ("sequence", "past", "other") and positions:
        # Some models skip the first two positions, and a decoder's past takes up positions too.
        room = (positions - 2) // (3 if kind == "past" else 1)
        if high > room:
            low, middle, high = max(1, room // 4), max(1, room // 2), room
    return Dimension(name, kind, (low, middle, high))


def _kind(info: TensorInfo, axis: int) -> Kind:
    shape = info.shape or ()
    named = [next((k for pattern, k in _NAMES if re.search(pattern, str(dim).lower())), None) for dim in shape]
    if kind := named[axis]:
        return kind
    if axis == 0 and "batch" not in named:
        return "batch"
    if len(shape) == 4:
        channels_last = shape[3] in (1, 3, 4)
        picture: tuple[Kind, ...] = ("height", "width") if channels_last else ("channels", "height", "width")
        return picture[axis - 1] if 0 < axis <= len(picture) else "other"
    return "sequence" if len(shape) in (2, 3) else "other"
