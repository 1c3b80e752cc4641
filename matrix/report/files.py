"""Writing a report or an export."""

from pathlib import Path

from matrix.errors import UsageError
from matrix.results.store import RUN_FILE


def check_destination(path: Path) -> None:
    """Refuses early what would fail late, or would destroy a run."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder. Name the file to write.")
    if path.name == RUN_FILE:
        raise UsageError(f"{path} is the name of a run's results. Choose another file name.")
    if blocker := next((parent for parent in path.parents if parent.is_file()), None):
        raise UsageError(f"Cannot write {path}: {blocker} is a file. Choose another path.")


def write_text(path: Path, text: str) -> None:
    check_destination(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
