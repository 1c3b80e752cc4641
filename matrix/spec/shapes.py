"""Shapes as trtexec and Polygraphy spell them."""

import re

type Shape = tuple[int, ...]

_DIMS = r"\[[\d\s,]*\]|\([\d\s,]*\)|\d+(?:[xX]\d+)*|scalar"
# A name may hold colons, as TensorFlow's do, so the shape is what follows the last one.
_ITEM = re.compile(rf"\s*(?:'([^']+)'|([^,]+?))\s*:\s*({_DIMS})(?:\s*,|\s+|$)")


def parse_shape(text: str) -> Shape:
    if not re.fullmatch(_DIMS, text.strip()):
        raise ValueError(f"{text!r} is not a shape: write it like 1x3x224x224 or [1,3,224,224]")
    return tuple(int(dim) for dim in re.findall(r"\d+", text))


def parse_shapes(text: str) -> dict[str, Shape]:
    """Reads "a:1x8,b:1x8" or "a:[1,8] b:[1,8]"."""
    shapes: dict[str, Shape] = {}
    position = 0
    while position < len(text.rstrip()) or not shapes:
        item = _ITEM.match(text, position)
        if not item:
            raise ValueError(f"{text!r} is not a list of shapes: write it like x:1x3x224x224,mask:1x128")
        name = item[1] or item[2]
        if name in shapes:
            raise ValueError(f"{text!r} names {name} twice: give each set of shapes by itself")
        shapes[name] = parse_shape(item[3])
        position = item.end()
    return shapes


def format_shape(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def format_shapes(shapes: dict[str, Shape]) -> str:
    return ",".join(f"{name}:{format_shape(shape)}" for name, shape in shapes.items())
