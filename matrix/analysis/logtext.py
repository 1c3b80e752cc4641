"""Clean lines from logs as people keep them: any line ends, colour codes, and the stamps that CI systems add."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

type Severity = Literal["error", "warning", "info"]

BLOCK = 1 << 20  # characters; a longer line is cut in pieces

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?"
# Starting with a literal newline is many times quicker than "^". TensorRT's own stamps do not match.
_STAMP = re.compile(
    rf"""\n(?:
        (?:\d{{4}}-\d\d-\d\d[T\ ])?{_CLOCK}(?:\ \d\d[OE]|\ std(?:out|err)\ F)?(?:\ |(?=\n))  # GitHub, GitLab, CRI
      | \[(?:\d{{4}}-\d\d-\d\d[T\ ])?{_CLOCK}\](?:\ |(?=\n))  # Jenkins
      | \#\d+\ \d+\.\d+\   # docker build
      | [A-Z][a-z][a-z]\ [\ \d]\d\ {_CLOCK}\ (?:\S+\ \S+\[\d+\]:\ )?  # ts, journalctl
      | [a-z][\w.-]{{0,60}}[-_]\d+\ +\|\   # docker compose
    )+""",
    re.VERBOSE,
)
_TAG = re.compile(
    r"\[(?P<letter>[EFWIV])[\]:]"
    r"|(?<![A-Za-z_])(?P<word>(?:INTERNAL_)?ERROR|FATAL|WARNING|WARN|INFO|VERBOSE|DEBUG)(?: ?[\]:]| -)"
)
_AFTER_TAG = re.compile(r"\s*(?:\[TRT\]:?\s*)*")
_SEVERITIES: dict[str, Severity] = {"E": "error", "F": "error", "INTERNAL_ERROR": "error", "W": "warning"}


def blocks(log: Path | str) -> Iterator[str]:
    """A file, or text, in pieces of whole lines. Each piece starts with a newline and does not end with one."""
    with (
        log.open(encoding="utf-8-sig", errors="replace") if isinstance(log, Path) else io.StringIO(log, newline=None)
    ) as stream:
        while text := stream.read(BLOCK):
            text = "\n" + (text + stream.readline(BLOCK)).removesuffix("\n")
            yield _STAMP.sub("\n", _COLOUR.sub("", text) if "\x1b" in text else text)


def split_tag(line: str) -> tuple[Severity | None, str]:
    """A line's severity, in the spelling of any common logger, and its message."""
    tag = _TAG.search(line, 0, 160)
    if not tag:
        return None, line.strip()
    name = tag["letter"] or tag["word"]
    gap = _AFTER_TAG.match(line, tag.end())
    return _SEVERITIES.get(name) or _SEVERITIES.get(name[0], "info"), line[gap.end() if gap else 0 :].strip()
