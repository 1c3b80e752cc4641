"""Starts each command in a container of its own, which ends with its stdin."""

import contextlib
import json
import re
import secrets
import shlex
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from docker.errors import APIError
from docker.types import DeviceRequest, LogConfig, Mount

from matrix.errors import TargetError
from matrix.spec.inventory import TargetSpec
from matrix.transport.base import Process, Say, Transport
from matrix.transport.containers import images
from matrix.transport.containers.engine import FAULTS, Engine
from matrix.transport.containers.guard import LABEL, LOCKS, Guard
from matrix.transport.containers.process import ContainerProcess
from matrix.transport.containers.shell import Shell
from matrix.worker import jetson

_GPU_TROUBLE = re.compile("gpu|nvidia|cdi|device driver", re.IGNORECASE)


class GpuRequest(NamedTuple):
    options: dict[str, Any]  # of the container's HostConfig
    env: dict[str, str]


_VISIBLE = {"NVIDIA_VISIBLE_DEVICES": "all", "NVIDIA_DRIVER_CAPABILITIES": "compute,utility"}
_NO_GPU = GpuRequest({}, {"NVIDIA_VISIBLE_DEVICES": "void"})  # nvidia may be the default runtime
_BY_DEVICE = GpuRequest({"device_requests": [DeviceRequest(count=-1, capabilities=[["gpu"]])]}, {})
_BY_RUNTIME = GpuRequest({"runtime": "nvidia"}, _VISIBLE)
_BY_CDI = GpuRequest({"device_requests": [DeviceRequest(driver="cdi", device_ids=["nvidia.com/gpu=all"])]}, {})


def gpu_requests(target: TargetSpec, info: dict[str, Any], *, is_jetson: bool) -> list[GpuRequest]:
    """The ways to ask for the GPUs, likeliest first. `info` is `docker info`."""
    if target.gpu == "none" or (target.runtime == "onnxruntime" and "cpu" in (target.provider or "cpu").lower()):
        return [_NO_GPU]
    runtime = [_BY_RUNTIME] if "nvidia" in (info.get("Runtimes") or {}) else []
    cdi = [_BY_CDI] if info.get("CDISpecDirs") else []
    return [*runtime, *cdi, _BY_DEVICE] if is_jetson else [_BY_DEVICE, *runtime, *cdi]


class Docker(Transport):
    def __init__(self, host: Transport, target: TargetSpec, say: Say) -> None:
        self._shell = Shell(host, target.ssh or "this machine", target.env, target.silence)
        self._target, self._name, self._say = target, str(target.image), say
        self._lock = threading.Lock()
        self._image: dict[str, Any] = {}

    def start(self, command: Sequence[str]) -> Process:
        with contextlib.ExitStack() as undo:
            try:
                engine = undo.enter_context(Engine(self._shell))
                with self._lock:  # found once, so that a tag which moves during a run changes nothing
                    self._image = self._image or images.find(engine, self._shell, self._name, self._say)
                guard = Guard(self._shell)
                undo.callback(guard.close, container_gone=False)
                process = self._start_with_gpus(engine, guard, command)
            except FAULTS as error:
                raise TargetError(
                    f"Docker on {self._shell.name} cannot run {self._name}: {getattr(error, 'explanation', error)}. "
                    f"Check that `docker run --rm {shlex.quote(self._name)} sh -c true` works there.",
                    retry=not isinstance(error, APIError) or error.is_server_error(),
                ) from error
            undo.pop_all()
        return process

    def facts(self) -> dict[str, str]:
        return {"image": self._name, "image_digest": images.digest(self._image)} if self._image else {}

    def _start_with_gpus(self, engine: Engine, guard: Guard, command: Sequence[str]) -> Process:
        info = engine.info()
        # Under rootless Docker the container's root is the host's user already.
        rootless = any("rootless" in option for option in info.get("SecurityOptions") or ())
        env = {"TRTMATRIX_CACHE": guard.cache, jetson.IDENTITY_VARIABLE: json.dumps(guard.identity)}
        env |= {} if rootless else {"TRTMATRIX_OWNER": guard.owner}
        entrypoint = shlex.join(self._image["Config"].get("Entrypoint") or ())
        refusals = []
        for request in gpu_requests(self._target, info, is_jetson=jetson.is_jetson(guard.identity)):
            try:
                return ContainerProcess(engine, guard, self._create(engine, guard, command, env, request), entrypoint)
            except APIError as error:
                if request is _NO_GPU or not _GPU_TROUBLE.search(str(error.explanation)):
                    raise
                refusals.append(error.explanation)
        raise TargetError(
            f"Docker on {self._shell.name} cannot give a container the GPU: {refusals[0]}. Install the NVIDIA "
            "Container Toolkit there, run `sudo nvidia-ctk runtime configure --runtime=docker` and restart Docker. "
            'To build without verifying, set gpu = "none".'
        )

    def _create(
        self, engine: Engine, guard: Guard, command: Sequence[str], env: dict[str, str], gpus: GpuRequest
    ) -> str:
        host_config = engine.create_host_config(
            auto_remove=True,
            init=True,  # passes signals on, and reaps crashed runners
            mounts=[Mount(folder, folder, type="bind") for folder in (guard.cache, LOCKS)],
            userns_mode="host",  # with remapped users, or SELinux's labels, those folders could not be written
            security_opt=["label=disable"],
            log_config=LogConfig(type="none"),  # or every output tensor would be copied to the engine's log
            **gpus.options,
        )
        created = engine.create_container(
            self._image["Id"],
            list(command),
            name=f"{LABEL}-{secrets.token_hex(6)}",
            labels={LABEL: guard.token},
            user="0:0",  # NVIDIA's entrypoint needs root; the worker then becomes TRTMATRIX_OWNER
            environment=env | gpus.env,
            stdin_open=True,
            use_config_proxy=False,  # those proxies are the controller's
            host_config=host_config,
        )
        return str(created["Id"])
