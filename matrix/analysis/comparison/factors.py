"""What separates the cells that fail from those that pass: the fewest factors that account for every pass."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import combinations
from operator import or_
from typing import NamedTuple

from matrix.results.records import Cell, Target

_RUNTIMES = {"tensorrt": "TensorRT", "tensorrt-rtx": "TensorRT-RTX", "onnxruntime": "ONNX Runtime"}
_FACTS = {"jetpack": "JetPack", "cuda": "CUDA", "cudnn": "cuDNN", "driver": "driver", "power_mode": "power mode"}
_MOST_FACTORS = 3
_MOST_NAMED = 3


class Condition(NamedTuple):
    """Something that is true of every failing cell."""

    factor: str
    phrase: str
    explains: frozenset[int]  # the passing cells of which it is known to be false


class Separation(NamedTuple):
    summary: str  # such as "Only on Jetson with int8."
    rivals: tuple[str, ...] = ()  # other accounts that fit the matrix as well

    @property
    def doubt(self) -> str:
        quoted = " or ".join(f'"only {rival}"' for rival in self.rivals)
        return quoted and f"The matrix cannot tell that from {quoted}."

    def __str__(self) -> str:
        return f"{self.summary} {self.doubt}".rstrip()


INSEPARABLE = Separation("No setting or target alone separates these cells from those that pass.")


def runtime_name(runtime: str | None) -> str:
    return _RUNTIMES.get(runtime or "", runtime or "")


def separate(failing: Sequence[Cell], passing: Sequence[Cell], targets: Mapping[str, Target]) -> Separation:
    """`passing` holds the cells of the same models that got past the point where these fail."""
    peers = passing
    if all(targets[cell.target].runtime != "onnxruntime" for cell in failing):
        # The control passes nearly everything, so it would add "only on TensorRT" to every answer.
        peers = [cell for cell in passing if targets[cell.target].runtime != "onnxruntime"]
    if not peers:
        return Separation("Only ONNX Runtime gets past this." if passing else "No cell of this model gets past this.")
    bad, good = _Side.of(failing, targets), _Side.of(peers, targets)
    conditions = [each for each in _conditions(bad, good) if each.explains]
    by_name = _among("target", "on {}", [t.name for t in bad.targets], [t.name for t in good.targets])
    covers = _covers(conditions, len(good.cells)) or _covers([*conditions, by_name], len(good.cells))
    if not covers:
        return INSEPARABLE
    best, *others = covers
    return Separation(f"Only {_join(best)}.", tuple(_join(cover) for cover in others[:_MOST_NAMED]))


class _Side(NamedTuple):
    cells: list[Cell]
    targets: list[Target]  # of each cell

    @classmethod
    def of(cls, cells: Sequence[Cell], targets: Mapping[str, Target]) -> "_Side":
        distinct = list({(cell.precision, cell.variant, cell.target): cell for cell in cells}.values())
        return cls(distinct, [targets[cell.target] for cell in distinct])


def _conditions(bad: _Side, good: _Side) -> list[Condition]:
    """In the order in which people suspect them."""
    sides = (bad, good)
    found = [
        _among("platform", "on {}", *([_platform(t) for t in side.targets] for side in sides)),
        _release(bad.targets, good.targets),
        _among("device", "on {}", *([t.device for t in side.targets] for side in sides)),
        _among("precision", "with {}", *([c.precision for c in side.cells] for side in sides)),
    ]
    options = [
        _option(name, bad, good) for name in sorted({n for side in sides for c in side.cells for n in c.options})
    ]
    variant = _among("variant", "with variant {}", *([c.variant for c in side.cells] for side in sides))
    found += options
    if not any(variant.explains <= option.explains for option in options):
        found.append(variant)
    capability = ([t.compute_capability for t in side.targets] for side in sides)
    found.append(_among("device", "with compute capability {}", *capability))
    for name, label in _FACTS.items():
        # Only a Jetson has a JetPack or a power mode: elsewhere they are known to be absent.
        absent = "none" if name in ("jetpack", "power_mode") else None
        old, new = ([t.environment.get(name, None if t.jetson else absent) for t in side.targets] for side in sides)
        if "none" not in old:
            found.append(_among(name, f"with {label} {{}}", old, new))
    return found


def _platform(target: Target) -> str | None:
    if target.jetson:
        return "Jetson"
    return "discrete GPUs" if target.device else None


def _among(factor: str, phrase: str, bad: Sequence[str | None], good: Sequence[str | None]) -> Condition:
    values = dict.fromkeys(value for value in bad if value is not None)
    explains = () if None in bad else (i for i, value in enumerate(good) if value is not None and value not in values)
    return Condition(factor, phrase.replace("{}", " or ".join(values)), frozenset(explains))


def _option(name: str, bad: _Side, good: _Side) -> Condition:
    def shown(cell: Cell) -> str:
        return f"{name} = {cell.options[name]}" if name in cell.options else f"{name} unset"

    return _among(name, "with {}", [shown(cell) for cell in bad.cells], [shown(cell) for cell in good.cells])


def _release(bad: Sequence[Target], good: Sequence[Target]) -> Condition:
    """A range of one product's releases where the failures form one, and otherwise a list."""

    def product(target: Target) -> str:
        return runtime_name("tensorrt" if target.runtime in ("trtexec", None) else target.runtime)

    def number(target: Target) -> tuple[int, ...]:
        return tuple(int(part) for part in re.findall(r"\d{1,9}", target.version or ""))

    def full(target: Target) -> str | None:
        return f"{product(target)} {target.version}" if target.version else None

    def brief(target: Target) -> str:
        """The fewest parts of a version that tell it from the others."""
        parts = (target.version or "").split(".")
        others = {t.version for t in (*bad, *good) if t.version and t.version != target.version}
        size = next((n for n in range(2, len(parts)) if all(o.split(".")[:n] != parts[:n] for o in others)), None)
        return ".".join(parts[:size])

    listed = _among("release", "on {}", [full(t) for t in bad], [full(t) for t in good])
    name = product(bad[0])
    if any(product(t) != name or not t.version for t in bad):
        return listed
    first, last = min(bad, key=number), max(bad, key=number)
    passes = [number(good[i]) for i in listed.explains if product(good[i]) == name]
    earlier, later = any(n < number(first) for n in passes), any(n > number(last) for n in passes)
    if number(first) != number(last) and all(product(t) != name for t in good):
        return listed._replace(phrase=f"on {name}")
    if any(number(first) < n < number(last) for n in passes):
        return listed
    if number(first) == number(last):
        return listed._replace(phrase=f"on {name} {brief(first)}")
    if earlier == later:
        return listed._replace(phrase=f"on {name} {brief(first)} to {brief(last)}")
    return listed._replace(phrase=f"from {name} {brief(first)}" if earlier else f"up to {name} {brief(last)}")


def _covers(conditions: Sequence[Condition], count: int) -> list[tuple[Condition, ...]]:
    """The smallest sets of conditions that no passing cell meets, one for each set of factors."""
    masks = [sum(1 << index for index in each.explains) for each in conditions]
    for size in range(1, _MOST_FACTORS + 1):
        found: dict[frozenset[str], tuple[Condition, ...]] = {}
        for cover, own in zip(combinations(conditions, size), combinations(masks, size), strict=True):
            if reduce(or_, own).bit_count() == count:
                found.setdefault(frozenset(each.factor for each in cover), cover)
        if found:
            return list(found.values())
    return []


def _join(cover: Sequence[Condition]) -> str:
    """Such as "on Jetson with int8 and JetPack 6.0"."""
    settings = [each.phrase.removeprefix("with ") for each in cover if each.phrase.startswith("with ")]
    places = " and ".join(each.phrase for each in cover if not each.phrase.startswith("with "))
    return f"{places} with {' and '.join(settings)}".lstrip() if settings else places
