"""trtmatrix explain"""

from pathlib import Path
from typing import Annotated

import typer

from matrix.cli.common import Json, print_json


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A log, or any part of one; - is standard input.")],
    json: Json = False,
) -> None:
    """Name the cause of a failure in any TensorRT output."""
    import shutil
    import sys
    import tempfile

    from matrix.analysis import logtext
    from matrix.analysis.causes import explain
    from matrix.errors import UsageError
    from matrix.report.console import paint, paragraph, show

    name = "Standard input" if str(file) == "-" else file
    try:
        with tempfile.NamedTemporaryFile() as copy:
            if str(file) == "-" or not file.is_file():  # a pipe can be read only once
                with sys.stdin.buffer if str(file) == "-" else file.open("rb") as stream:
                    shutil.copyfileobj(stream, copy)
                copy.flush()
                file = Path(copy.name)
            logtext.head(file, name)
            found = explain(file)
    except OSError as error:
        raise UsageError(f"{name}: {error.strerror}. Name a log file, or - for standard input.") from error

    if json:
        print_json(found)
    else:
        titles = {"built": ("No failure in this log.", "green"), "error": ("No answer: cause unknown", "yellow")}
        lines = [paint(*titles.get(found.status, (f"{found.status.capitalize()}: {found.cause}", "red")))]
        facts = [
            ("Why", [found.message]),
            ("Nodes", [", ".join(found.nodes)]),
            ("Log", found.evidence),
            ("Next", [found.next_step or ""]),
            *(("Note", (notice.message, *notice.lines[:2])) for notice in found.notices),
        ]
        for label, texts in facts:
            for index, text in enumerate(filter(None, texts)):
                lines += paragraph(text, ("" if index else label).ljust(7), indent=2)
        show(lines)
    raise typer.Exit({"built": 0, "error": 3}.get(found.status, 1))
