"""What all commands share."""

import sys
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]


def print_json(document: object) -> None:
    """`document` may hold records."""
    from matrix.results import codec

    sys.stdout.buffer.write(codec.dump(document, indent=1) + b"\n")
