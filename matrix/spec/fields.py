"""Value types that sweep files and inventories share."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

Precision = Literal["fp32", "tf32", "fp16", "bf16", "int8", "int8+fp16", "fp8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)


class Table(BaseModel):
    """A TOML table. A mistyped key is an error, and docstrings become the JSON Schema's descriptions."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return folder / path.expanduser()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _size(value: Any) -> Any:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([KMG])(?:I?B)?", str(value).strip().upper())
    if not match:
        # trtexec reads a bare number as MiB and Polygraphy as bytes.
        raise ValueError(f'{value!r} needs a unit: write it like "512M" or "4G"')
    return f"{match[1]}{match[2]}"


def size_in_bytes(size: str) -> int:
    return int(float(size[:-1]) * {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[size[-1]])


LocalPath = Annotated[Path, AfterValidator(_beside_the_file)]
Size = Annotated[str, BeforeValidator(_size)]
Seconds = Annotated[float, Field(gt=0, le=7 * 86400)]
type OneOrMore[T] = Annotated[tuple[T, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]
