"""What the page's script reads: a small index at once, and each model's details when they are wanted."""

import base64
import os
import shlex
import zlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from matrix.analysis.comparison import measures
from matrix.analysis.comparison.measures import Margins, Measure
from matrix.report.page import attachments
from matrix.report.page.details import describe
from matrix.report.page.engines import Engine
from matrix.report.page.grid import Entry, Grid
from matrix.report.wording import one_line
from matrix.results import codec
from matrix.results.store import slug

_PLAIN_BYTES = 2 << 20  # a small page stays plain text, for grep


def index(grid: Grid, engines: Mapping[str, Engine], margins: Margins) -> str:
    bases: dict[tuple[str | None, ...], int] = {}

    def figure(measure: Measure | None) -> tuple[object, ...] | None:
        """Two figures are comparable where their last items are the same number."""
        if measure is None:
            return None
        basis = None if measure.doubt else bases.setdefault(tuple(measure.basis.values()), len(bases))
        return *(float(f"{value:.6g}") for value in measure[:4]), basis

    def cell(entry: Entry) -> tuple[object, ...]:
        error = measures.error(measures.worst_check(entry.cell), margins)
        latency = measures.latency(entry.cell, entry.column.target, margins)
        layers = "here" if entry.id in engines else "elsewhere" if entry.cell.layer_count else None
        return entry.id, entry.cell.status, one_line(entry.cell.cause or ""), figure(error), figure(latency), layers

    models = {name: number for number, name in enumerate(dict.fromkeys(row.model for row in grid.rows))}
    columns = [
        {"label": column.label, "facts": column.facts, "control": column.is_control, "earlier": grid.earlier(number)}
        for number, column in enumerate(grid.columns)
    ]
    rows = [
        {"label": one_line(str(row), 240), "model": models[row.model], "cells": [e and cell(e) for e in entries]}
        for row, entries in grid.rows.items()
    ]
    return _in_script(codec.dump({"columns": columns, "rows": rows}))


def details(grid: Grid, engines: Mapping[str, Engine], files: Mapping[str, attachments.Files], page: Path) -> list[str]:
    """For each model, JSON, or else JSON deflated and in base64."""
    routes = {column: _route(page, column.stored.folder) for column in grid.columns}
    models: dict[str, dict[str, Any]] = {}
    for entry, room in zip(grid.entries, attachments.log_rooms(grid.entries), strict=True):
        described = describe(entry, grid.histories[entry.cell.key])
        folder, sizes = files[entry.id]
        if sizes:
            described["folder"] = [*routes[entry.column], *folder.parts[-2:]]
            described["files"] = sorted(sizes)
            if size := sizes.get(attachments.LOG):
                described["log"] = attachments.excerpt(folder / attachments.LOG, size, room)
        if entry.id in engines:
            described["engine"] = engines[entry.id].described()
        elif attachments.LAYERS in sizes:
            described["layersCommand"] = _layers_command(routes[entry.column], entry.cell.model)
        models.setdefault(entry.cell.model, {})[entry.id] = described
    documents = [codec.dump(cells) for cells in models.values()]
    if sum(map(len, documents)) <= _PLAIN_BYTES:
        return [_in_script(document) for document in documents]
    return [base64.b64encode(zlib.compress(document, 2)).decode() for document in documents]


@lru_cache(maxsize=64)
def _layers_command(route: tuple[str, ...], model: str) -> str:
    """For the page's folder."""
    return shlex.join(["trtmatrix", "report", "/".join((".", *route)), f"--model={model}", "-o", f"{slug(model)}.html"])


def _route(page: Path, folder: Path) -> tuple[str, ...]:
    return Path(one_line(os.path.relpath(folder.resolve(), page.resolve().parent), 4096)).parts


def _in_script(document: bytes) -> str:
    """Without "<", no text can end its script element."""
    return document.replace(b"<", b"\\u003c").decode()
