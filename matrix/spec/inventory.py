"""The schema of an inventory."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from matrix.spec.fields import LocalPath, OneOrMore, Seconds, Table
from matrix.spec.options import Options


class TargetSpec(Options):
    """One runtime on one device. The keys combine; with none of them it is this machine and this Python."""

    ssh: str | None = Field(default=None, min_length=1, description="What ssh itself accepts, or ssh://user@host:port.")
    ssh_config: LocalPath | None = Field(default=None, description="ssh's -F.")
    image: str | None = Field(default=None, min_length=1, description="A Docker image to run in.")
    launcher: tuple[str, ...] = Field(
        default=(), description="A command that passes stdin and stdout through, such as srun."
    )
    python: str | None = Field(default=None, min_length=1, description="The interpreter on the target.")
    packages: OneOrMore[str] = Field(
        default=(), description="Requirements for a cached environment, made from `python`."
    )
    runtime: Literal["tensorrt", "tensorrt-rtx", "onnxruntime", "trtexec"] | None = Field(
        default=None, description="By default, whichever TensorRT imports."
    )
    trtexec: str | None = Field(default=None, description="The trtexec program, where it is in no usual place.")
    provider: str | None = Field(default=None, description="ONNX Runtime's execution provider; by default the CPU's.")
    gpu: Annotated[int, Field(ge=0)] | Literal["none"] = Field(
        default=0, description='The GPU\'s index, or "none" to build without verifying.'
    )
    env: dict[str, str] = Field(default={}, description="Environment variables. Secrets are kept out of results.")
    runners: int | None = Field(default=None, ge=1, le=64, description="How many cells may build at once.")
    silence: Seconds = Field(default=60, description="Seconds without a sign of life before the host counts as lost.")

    @property
    def is_this_machine(self) -> bool:
        return not (self.ssh or self.image or self.launcher)

    @field_validator("env", mode="before")
    @classmethod
    def _env_as_text(cls, env: object) -> object:
        if not isinstance(env, dict):
            return env
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise ValueError(f"{name!r} is not a variable name: use letters, digits and _")
            if re.search("[\n\0]", str(value)):
                raise ValueError(f"the value of {name} has a line break: keep it in a file on the target instead")
        return {name: str(value) if type(value) in (int, float) else value for name, value in env.items()}


class Inventory(Table):
    """The targets that sweeps can run on."""

    targets: dict[str, TargetSpec] = Field(min_length=1)
