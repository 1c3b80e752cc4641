"""Plain lines for a terminal or a pipe. Every name passes through `one_line`, so none can steer the terminal."""

import os
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterable

from matrix.report.wording import one_line

_STYLES = {"bold": "1", "dim": "2", "red": "1;31", "green": "32", "yellow": "33", "blue": "34"}


def columns() -> int:
    return max(shutil.get_terminal_size((120, 24)).columns, 40)


def paint(text: str, style: str | None) -> str:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if wanted and style else text


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def pad(text: str, size: int, style: str | None = None) -> str:
    return paint(text, style) + " " * (size - width(text))


def paragraph(text: str, label: str = "", indent: int = 4) -> list[str]:
    """Wrapped on a terminal. In a pipe it stays one line, for grep."""
    first, text = " " * indent + label, one_line(text)
    if not sys.stdout.isatty():
        return [first + text]
    return textwrap.wrap(
        text, columns(), initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
    )


def show(lines: Iterable[str]) -> None:
    text = "".join(f"{line.rstrip()}\n" for line in lines)
    encoding = sys.stdout.encoding or "utf-8"
    sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()
