"""Clean lines from logs as people keep them: any line ends, colour codes, and the stamps that CI systems add."""

import io
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal

from matrix.errors import UsageError

type Severity = Literal["error", "warning", "info"]

BLOCK = 1 << 20  # characters; a longer line is cut in pieces

OWN_STAMP = r"\[\d\d/[\d/:-]+\]"  # trtexec's and TensorRT's: [01/31/2024-12:00:00]
BANNER = re.compile(
    r"&&&& (?P<word>RUNNING|PASSED|FAILED)\b(?: (?P<program>[\w.-]+))?"
    r"(?: \[TensorRT(?:-RTX)? v(?P<version>\d{4,6})\])?(?:[^#\n]{0,40}# (?P<command>.*))?"
)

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
    )++""",
    re.VERBOSE,
)
_TAG = re.compile(
    r"\[(?P<letter>[EFWIV])[\]:]"
    r"|^(?P<glog>[EFWI])\d{4} [\d:.]+ +\d+ \S+\]"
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


def runs(log: Path | str) -> Iterator[Iterator[str]]:
    """The blocks of each trtexec run in turn. What precedes the first run, or a log without one, counts as a run."""
    for _, pieces in groupby(_numbered(log), key=lambda piece: piece[0]):
        yield (text for _, text in pieces)


def _numbered(log: Path | str) -> Iterator[tuple[int, str]]:
    """A run starts at its banner or, where its start is cut off, with the first ordinary line after a verdict."""
    number, ended = 0, False
    for block in blocks(log):
        start = position = 0
        while True:
            banner = BANNER.search(block, position) if block.find("&", position) >= 0 else None
            resumed = block.find("[I] ", position, banner.start() if banner else None) if ended else -1
            if resumed >= 0 or (banner and (ended or banner["word"] == "RUNNING")):
                cut = block.rfind("\n", 0, banner.start() if banner and resumed < 0 else resumed)
                if cut > start:
                    yield number, block[start:cut]
                number, start, ended = number + 1, max(cut, start), False
            if not banner:
                break
            position, ended = banner.end(), banner["word"] != "RUNNING"
        yield number, block[start:]


def head(path: Path, name: object) -> str:
    """The start of a file, which has to be text. `name` is what the user calls it."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(4096)
    if not text.strip() and len(text) < 4096:
        raise UsageError(f"{name} is empty. Keep a program's output and its errors with `> FILE 2>&1`.")
    if "\0" in text[:256]:
        raise UsageError(
            f"{name} is not UTF-8 text. If it is a log that PowerShell saved as UTF-16, convert it: "
            "`Get-Content OLD | Set-Content -Encoding utf8 NEW`, or `iconv -f UTF-16 -t UTF-8 OLD > NEW`."
        )
    return text.lstrip()


def split_tag(line: str) -> tuple[Severity | None, str]:
    """A line's severity, in the spelling of any common logger, and its message."""
    tag = _TAG.search(line, 0, 160)
    if not tag:
        return None, line.strip()
    name = tag["letter"] or tag["glog"] or tag["word"]
    gap = _AFTER_TAG.match(line, tag.end())
    return _SEVERITIES.get(name) or _SEVERITIES.get(name[0], "info"), line[gap.end() if gap else 0 :].strip()
