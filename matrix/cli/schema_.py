"""trtmatrix schema"""

from typing import Annotated, Literal

import typer

from matrix.cli.common import Json, print_json


def command(
    kind: Annotated[Literal["sweep", "hosts", "run"], typer.Argument(help="A sweep file, an inventory or run.json.")],
    json: Json = False,
) -> None:
    """Print a JSON Schema, for editors and scripts."""
    from matrix.spec.schemas import schema

    print_json(schema(kind))
