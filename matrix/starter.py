"""Writes a first sweep file and inventory from a user's models and targets."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from matrix.errors import UsageError
from matrix.model.cases import plan_cases
from matrix.model.read import describe, read_model
from matrix.resources import TEMPLATES
from matrix.spec.load import validate
from matrix.spec.patterns import model_files
from matrix.spec.schemas import schema
from matrix.spec.shapes import format_shape
from matrix.spec.sweep import ModelSpec
from matrix.spec.targets import spelled_out


def write_starter(models: Sequence[Path], on: Sequence[str], folder: Path) -> list[Path]:
    """A plain word in `on` is a host that ssh knows. Overwrites neither of the two files."""
    templates = Environment(loader=FileSystemLoader(TEMPLATES / "init"), trim_blocks=True, keep_trailing_newline=True)
    templates.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
    files = dict.fromkeys(file for path in models for file in model_files(path))
    values = {"models": [_model(file, folder) for file in files], "targets": _targets(on or ["local"])}
    texts = {}
    for kind in ("sweep", "hosts"):
        if (path := folder / f"{kind}.toml").exists():
            raise UsageError(f"{path} exists already. Move it away, or choose another folder with --out.")
        texts[path] = templates.get_template(path.name).render(values)
        texts[folder / f"{kind}.schema.json"] = json.dumps(schema(kind), indent=1) + "\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    return list(texts)


def _model(path: Path, folder: Path) -> dict[str, Any]:
    facts = describe(read_model(path), path)
    data = tuple(info for info in facts.inputs if info.role != "shape")
    plan = plan_cases(replace(facts, inputs=data), validate(ModelSpec, {"path": path}, str(path)))
    return {
        "path": os.path.relpath(path.resolve(), folder.resolve()),
        "profile": {name: list(map(format_shape, bounds)) for name, bounds in plan.shapes.items()},
        "shape_tensors": [info.name for info in facts.inputs if info not in data],
    }


def _targets(on: Sequence[str]) -> dict[str, dict[str, Any]]:
    tables: dict[str, dict[str, Any]] = {}
    for text in dict.fromkeys(on):
        spec = spelled_out(text)
        last = re.sub(r"^pip:|.*[@/]", "", text)
        name = re.sub(r"[^\w.]+", "-", last).strip("-")
        table = spec.model_dump(mode="json", exclude_defaults=True) if spec else {"ssh": text}
        tables[name if name and name not in tables else f"target-{len(tables) + 1}"] = table
    return tables
