"""rules.toml, read when a log first needs it. Patterns are compiled as they are tried."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple


class Rule(NamedTuple):
    cause: str
    error: Sequence[str]
    near: Sequence[str] = ()
    warning: bool = False
    next_step: str | None = None


class NoticeRule(NamedTuple):
    kind: str
    contains: Sequence[str]
    message: str


class Rules(NamedTuple):
    aftermath: Sequence[str]
    secondary: Sequence[str]
    harmless: Sequence[str]
    next_step: dict[str, str]  # by cause
    causes: Sequence[Rule]
    notices: Sequence[NoticeRule]


@cache
def rules() -> Rules:
    import tomllib

    data = tomllib.loads(Path(__file__).with_name("rules.toml").read_text(encoding="utf-8"))
    causes, notices = [Rule(**rule) for rule in data.pop("rule")], [NoticeRule(**rule) for rule in data.pop("notice")]
    return Rules(**data, causes=causes, notices=notices)


def fits(patterns: Iterable[str], text: str) -> bool:
    return any(re.search(pattern, text, re.IGNORECASE) for pattern in patterns)


def rule_for(error: str, neighbours: Sequence[str]) -> tuple[Rule, list[str]] | None:
    """The first rule that fits, and the last of the neighbouring lines that it needed."""
    for rule in rules().causes:
        if fits(rule.error, error):
            clues = [line for line in neighbours if fits(rule.near, line)]
            if clues or not rule.near:
                return rule, clues[-1:]
    return None
