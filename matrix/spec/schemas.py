"""JSON Schemas of the files that people write and read."""

from typing import Any

from pydantic import TypeAdapter

from matrix.results.records import Run
from matrix.spec.inventory import Inventory
from matrix.spec.sweep import Sweep

_KINDS: dict[str, type] = {"sweep": Sweep, "hosts": Inventory, "run": Run}


def schema(kind: str) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **TypeAdapter(_KINDS[kind]).json_schema()}
