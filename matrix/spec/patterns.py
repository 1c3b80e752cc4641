"""Names with wildcards."""

import glob
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from matrix.errors import UsageError
from matrix.spec.load import suggest


def matches(name: str, patterns: Iterable[str]) -> bool:
    """* and ? are wildcards; brackets, which names often hold, are not."""
    return any(fnmatchcase(name, pattern.replace("[", "[[]")) for pattern in patterns)


def pick(names: Sequence[str], patterns: Sequence[str], what: str) -> list[str]:
    """All names where there is no pattern. A pattern that is a name means only that."""
    picked: list[str] = []
    for pattern in patterns:
        found = [pattern] if pattern in names else [name for name in names if matches(name, [pattern])]
        if not found:
            raise UsageError(f"There is no {what} named {pattern}. {suggest(pattern, list(names))}")
        picked += found
    return list(dict.fromkeys(picked)) if patterns else list(names)


def model_files(path: Path) -> list[Path]:
    """A file, the .onnx files in a folder, or those that a glob matches."""
    if path.is_file():
        return [path]
    if path.is_dir():
        found = sorted(file for file in path.glob("*.onnx") if not file.name.startswith("."))
    else:
        found = sorted(map(Path, glob.glob(str(path).replace("[", "[[]"), recursive=True)))  # noqa: PTH207
    if not found:
        cause = "holds no .onnx file" if path.is_dir() else "matches no file" if "*" in str(path) else "does not exist"
        raise UsageError(f"{path} {cause}. Check the path: in a sweep file it is relative to that file.")
    return found
