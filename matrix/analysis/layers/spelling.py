"""One spelling for the types, formats and tactics that each source writes in its own way."""

import re
from functools import lru_cache

FLOATING = frozenset({"fp32", "fp16", "bf16"})
QUANTIZED = frozenset({"int8", "fp8", "int4", "fp4"})

_DTYPES = {name: name for name in (*FLOATING, *QUANTIZED, "uint8", "int32", "int64", "bool", "e8m0")} | {
    "float": "fp32",
    "half": "fp16",
    "bfloat16": "bf16",
    "fp8e4m3": "fp8",
    "fp4e2m1": "fp4",
}
_WIDTHS = {"two": 2, "four": 4, "eight": 8, "sixteen": 16, "thirty-two": 32, "sixty-four": 64}


@lru_cache(maxsize=256)
def dtype_in(phrase: str) -> str | None:
    return next((_DTYPES[word] for word in re.findall(r"\w+", phrase.lower()) if word in _DTYPES), None)


@lru_cache(maxsize=256)
def format_in(phrase: str) -> str | None:
    """The inspector's phrase as a TensorFormat name in lower case. An unfamiliar phrase is kept."""
    text = phrase.lower().strip()
    if not text or text in _DTYPES or text.startswith(("n/a", "unknown")):
        return None
    if text.startswith("(transposed)"):
        return "transposed"
    if "dla" in text:
        return phrase
    if (wide := re.match(r"(?:\(\S+\) )?(\S+) wide channel vectorized row major", text)) and wide[1] in _WIDTHS:
        return f"chw{_WIDTHS[wide[1]]}"
    if "channel major" in text:
        multiple = re.search(r"channel % (\d+)", text)
        return f"hwc{multiple[1] if multiple else ''}"
    return "linear" if "row major" in text and "vectorized" not in text else phrase


def format_of_width(width: str) -> str:
    """A log gives only the channel vector's width. Two widths have one layout each; the rest stay "vecN"."""
    return {"8": "hwc8", "32": "chw32"}.get(width, f"vec{width}")


def tactic_id(value: object) -> str | None:
    """Releases write the same 64 bits as signed decimal or as hex."""
    if isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,16}|-?[0-9]{1,20}", value):
        value = int(value, 16 if "x" in value else 10)
    return f"0x{value & 0xFFFFFFFFFFFFFFFF:016x}" if type(value) is int else None
