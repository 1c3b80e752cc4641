"""Searches that know nothing of models."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice

type Test[T] = Callable[[list[T]], bool]


def narrow[T](items: Sequence[T], holds: Test[T]) -> list[T]:
    """The shortest stretch that still holds, by halving from the end and then from the start. The whole holds."""
    end = 1 + bisect_left(range(1, len(items)), True, key=lambda count: holds([*items[:count]]))
    # A fault is mostly a few nodes long, so the start is looked for near the end first.
    length = 1
    while length < end and not holds([*items[end - length : end]]):
        length *= 2
    lengths = range(length // 2 + 1, min(length, end))
    length = lengths.start + bisect_left(lengths, True, key=lambda count: holds([*items[end - count : end]]))
    return [*items[end - length : end]]


def minimize[T](items: Sequence[T], holds: Test[T]) -> list[T]:
    """Delta debugging: a part that holds, and from which no single item can be taken. The whole holds."""
    kept = list(items)
    size = max(len(kept) // 2, 1)
    while len(kept) > 1:
        before, start = len(kept), 0
        while start < len(kept):
            rest = kept[:start] + kept[start + size :]
            if rest and holds(rest):
                kept = rest
            else:
                start += size
        if size == 1 and len(kept) == before:
            break
        size = max(min(size, len(kept)) // 2, 1)
    return kept


def roundest_first(low: int, high: int) -> Iterator[int]:
    """The numbers in between. The roundest halves a range as the middle does, and is a size that most models take."""
    for step in (1 << power for power in reversed(range(high.bit_length()))):
        yield from (number for number in range((low // step + 1) * step, high, step) if number // step % 2)


def boundary(good: int, bad: int, is_bad: Callable[[int], bool | None], patience: int | None = None) -> tuple[int, int]:
    """The nearest good and bad numbers. It steps over those that give no answer, up to `patience` in a row."""
    is_bad = cache(is_bad)
    while True:
        between = islice(roundest_first(min(good, bad), max(good, bad)), patience)
        number = next((number for number in between if is_bad(number) is not None), None)
        if number is None:
            return good, bad
        good, bad = (good, number) if is_bad(number) else (number, bad)
