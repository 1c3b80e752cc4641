"""Reads sweep files and inventories, and words their mistakes."""

import difflib
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from matrix.errors import UsageError

MAX_BYTES = 16 << 20
_WANTED = {
    "tuple_type": "should be a list, in [ ]",
    "dict_type": "should be a table, such as { name = value }",
    "model_type": "should be a table",
    "string_type": "should be text, in quotes",
    "path_type": "should be a path, in quotes",
    "too_short": "is empty: add at least one",
}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is over {MAX_BYTES >> 20} MB, the limit for a TOML file. Is it the right file?")
        text = path.read_text(encoding="utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}. Check the path; `trtmatrix init` writes such a file.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}. {_remedy(text, str(error))}") from None


def _remedy(text: str, error: str) -> str:
    """Names a character that came with pasted text. The line itself may hold a secret."""
    place = re.search(r"line (\d+), column (\d+)", error)
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    if found == "`":
        return "Delete the ``` lines around it."
    if not found.isascii():
        return f"There is a {unicodedata.name(found, 'control character').lower()}: type a plain space or quote."
    return "Text needs straight quotes, as does a name with a dot in it."


def load[T: BaseModel](kind: type[T], path: Path) -> T:
    return validate(kind, read_toml(path), str(path), path.absolute().parent)


def validate[T: BaseModel](kind: type[T], table: dict[str, Any], source: str, folder: Path | None = None) -> T:
    """`source` names the table in messages, and its paths are relative to `folder`."""
    try:
        return kind.model_validate(table, context={"folder": folder or Path.cwd()})
    except ValidationError as error:
        # A mistyped key also makes the right one missing, and a union has an error for each of its members.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        lines = list(dict.fromkeys(_word(kind, problem) for problem in problems))[:5]
        raise UsageError(f"{source}: " + "\n  ".join(lines)) from None


def suggest(name: str, known: list[str]) -> str:
    if close := difflib.get_close_matches(name, known, 1):
        return f"Did you mean {close[0]}?"
    return f"Use one of {', '.join(known[:40])}." if known else "There are none."


def _word(kind: type[BaseModel], problem: ErrorDetails) -> str:
    steps = [step for step in problem["loc"] if not str(step).endswith(("]", "-int"))]  # less pydantic's union tags
    place = "".join(f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    if problem["type"] == "extra_forbidden":
        if isinstance(problem["input"], dict) and len(steps) == 3 and steps[0] in ("targets", "variants"):
            return f'{place} is not a known key. If it is a name, quote it: [{steps[0]}."{steps[1]}.{steps[2]}"].'
        return f"{place} is not a known key. {suggest(str(steps[-1]), _keys(kind, steps[:-1]))}"
    if problem["type"] == "missing":
        return f"{place} is missing. Add it; `trtmatrix init` writes a commented example."
    if problem["type"] == "literal_error":
        return f"{place} is {problem['input']!r}. Use {problem.get('ctx', {})['expected']}."
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{place} {_WANTED[problem['type']]}." if problem["type"] in _WANTED else f"{place}: {message}."


def _keys(kind: type[BaseModel], steps: list[int | str]) -> list[str]:
    """The keys of the table at a place."""
    entered = True
    for step in steps:
        if entered and step in kind.model_fields:
            annotation = kind.model_fields[str(step)].annotation
            options = (annotation, *get_args(annotation))
            kind = next((o for o in options if isinstance(o, type) and issubclass(o, BaseModel)), kind)
            entered = type(None) in options  # otherwise the next step is a name or an index
        else:
            entered = True
    return list(kind.model_fields)
