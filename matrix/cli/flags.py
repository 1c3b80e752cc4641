"""The flags that describe cells, shared by run, locate, reduce, bisect and bundle."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer


def _flag(kind: Any, metavar: str, text: str, *names: str) -> Any:
    return Annotated[kind | None, typer.Option(*names, metavar=metavar, help=text, show_default=False)]


Hosts = Annotated[Path | None, typer.Option("--hosts", metavar="FILE", help="The inventory of targets.")]
On = Annotated[
    list[str] | None,
    typer.Option(
        "--on",
        metavar="TARGET",
        help="A name in the inventory, local, onnxruntime, ssh://HOST, docker://IMAGE or pip:REQUIREMENT. Repeatable.",
    ),
]
# By the names of Request's fields.
_FLAGS = {
    "hosts": Hosts,
    "on": On,
    "precision": _flag(list[str], "LIST", "Of fp32, tf32, fp16, bf16, int8, int8+fp16 and fp8.", "--precision"),
    "shapes": _flag(list[str], "SHAPES", "Shapes to check, like x:1x3x8x8,y:1x8. Repeatable.", "--shapes"),
    **{
        f"{level}_shapes": _flag(
            str, "SHAPES", f"The profile's {level}.", f"--{level}-shapes", f"--{level}Shapes", f"--trt-{level}-shapes"
        )
        for level in ("min", "opt", "max")
    },
    "inputs": _flag(list[Path], "FILE", "Real inputs: .npz, .npy or Polygraphy .json. Repeatable.", "--inputs"),
    "calibration": _flag(Path, "DIR", "INT8 calibration data: .npy or .npz files.", "--calibration"),
    "calibration_cache": _flag(Path, "FILE", "A TensorRT calibration cache.", "--calibration-cache"),
    "reference": _flag(str, "TARGET", "Compare with this target rather than ONNX Runtime.", "--reference"),
    "option": _flag(list[str], "KEY=VALUE", "A builder option, like workspace=2G. Repeatable.", "--option"),
    "model": _flag(list[str], "NAME", "Only this model. Repeatable.", "--model"),
    "variant": _flag(list[str], "NAME", "Only this variant. Repeatable.", "--variant"),
    "seed": _flag(int, "N", "Seeds the generated inputs. Default: 0.", "--seed"),
    "timeout": _flag(float, "SECONDS", "For one cell. Default: 3600.", "--timeout"),
    "no_cache": Annotated[bool | None, typer.Option("--no-cache", help="Run unchanged cells again.")],
    "timing_cache": Annotated[
        bool | None, typer.Option("--timing-cache", help="Replay earlier tactics: faster, but hides changes in them.")
    ],
}


def with_request(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these flags. It gets them, with its `paths` argument, as its first parameter, a Request."""
    _, paths, *own = inspect.signature(command).parameters.values()
    keyword = inspect.Parameter.KEYWORD_ONLY
    shared = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in _FLAGS.items()]
    signature = inspect.Signature([paths, *shared, *(parameter.replace(kind=keyword) for parameter in own)])

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        from matrix.spec.request import Request

        given = {name: value for name in _FLAGS if (value := values.pop(name)) is not None}
        command(Request(values[paths.name], **given), **values)

    vars(wrapper)["__signature__"] = signature
    wrapper.__annotations__ = {name: parameter.annotation for name, parameter in signature.parameters.items()}
    return wrapper
