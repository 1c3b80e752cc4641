"""Recognises a Jetson and reads its telemetry, from files that need no root."""

import glob
import json
import os
import re
import subprocess
from typing import Any, Dict, List, Optional

_RELEASE = "etc/nv_tegra_release"
_MODELS = ("proc/device-tree/model", "sys/firmware/devicetree/base/model")
_POWER_STATUS = "var/lib/nvpmodel/status"
_POWER_MODES = "etc/nvpmodel.conf"

# A container hides these files or has its image's own, so the transport passes the host's in, as JSON by path.
IDENTITY_FILES = (_RELEASE, _POWER_STATUS, _POWER_MODES) + _MODELS
IDENTITY_VARIABLE = "TRTMATRIX_HOST_FILES"

_JETPACKS = {
    "4.4": "32.4.3",
    "4.4.1": "32.4.4",
    "4.5": "32.5.0",
    "4.5.1": "32.5.1 32.5.2",
    "4.6": "32.6.1",
    "4.6.1": "32.7.1",
    "4.6.2": "32.7.2",
    "4.6.3": "32.7.3",
    "4.6.4": "32.7.4",
    "4.6.5": "32.7.5",
    "4.6.6": "32.7.6",
    "5.0.2": "35.1.0",
    "5.1": "35.2.1",
    "5.1.1": "35.3.1",
    "5.1.2": "35.4.1",
    "5.1.3": "35.5.0",
    "5.1.4": "35.6.0",
    "5.1.5": "35.6.1 35.6.2 35.6.3",
    "5.1.6": "35.6.4",
    "6.0": "36.3.0",
    "6.1": "36.4.0 36.4.2",
    "6.2": "36.4.3",
    "6.2.1": "36.4.4 36.4.7",
    "6.2.2": "36.5.0",
    "6.2.3": "36.5.2",
    "7.0": "38.2.0 38.2.1 38.2.2",
    "7.1": "38.4.0",
    "7.2": "39.2.0",
    "7.2.1": "39.2.1",
    "7.2.2": "39.2.2",
}
_GENERATIONS = {"32": "4.x", "34": "5.x", "35": "5.x", "36": "6.x", "38": "7.x", "39": "7.x"}


def is_jetson(files: "Dict[str, str]") -> bool:
    """`files` holds the text of IDENTITY_FILES."""
    return bool(_release(files)) or "jetson" in _module(files).lower()


def describe(root: str = "/") -> "Dict[str, str]":
    """Those of module, l4t, jetpack, power_mode and cuda that are known; nothing off a Jetson."""
    files = _identity(root)
    if not is_jetson(files):
        return {}
    l4t = _release(files) or _packaged_l4t(root)
    facts = {
        "module": _module(files),
        "l4t": l4t,
        "jetpack": _jetpack(l4t),
        "power_mode": _power_mode(files) or _power_mode_by_tool(root),
        "cuda": _cuda(root),
    }
    return {name: value for name, value in facts.items() if value}


def sample(root: str = "/") -> "Dict[str, Any]":
    """The GPU's clocks and temperature, over-current events since boot, and what throttles now. Unknown is None."""
    devices = _folders(root, "sys/class/devfreq/*")
    gpu = next((path for path in devices if re.search(r"\.(gpu|g[a-z]1\db)$|gpu-gpc-0$", path)), None)
    counts = [
        _number(path, "oc{}_event_cnt".format(alarm))
        for path in _folders(root, "sys/class/hwmon/*")
        if _read(path, "name") == "soctherm_oc"
        for alarm in (1, 2, 3)
    ]
    return {
        "clock_mhz": _number(gpu, "cur_freq", 1e6) if gpu else None,
        "max_clock_mhz": _number(gpu, "max_freq", 1e6) if gpu else None,
        "temperature_c": _temperature(root),
        "overcurrent": int(sum(count or 0 for count in counts)) if counts else None,
        "reasons": ["thermal"] if _is_cooling_by_clock(root) else [],
    }


def _identity(root: str) -> "Dict[str, str]":
    try:
        return dict(json.loads(os.environ[IDENTITY_VARIABLE]))
    except (KeyError, TypeError, ValueError):
        return {path: _read(root, path) for path in IDENTITY_FILES}


def _module(files: "Dict[str, str]") -> str:
    return (files.get(_MODELS[0]) or files.get(_MODELS[1], "")).strip("\0\n ")


def _release(files: "Dict[str, str]") -> str:
    match = re.search(r"R(\d+) \(release\), REVISION: (\d+(?:\.\d+)*)", files.get(_RELEASE, ""))
    return ".".join(match.groups()) if match else ""


def _packaged_l4t(root: str) -> str:
    return _first(r"Package: nvidia-l4t-core\n(?:.+\n)*?Version: ([\d.]+)", _read(root, "var/lib/dpkg/status"))


def _jetpack(l4t: str) -> str:
    exact = (jetpack for jetpack, releases in _JETPACKS.items() if l4t in releases.split())
    return next(exact, _GENERATIONS.get(l4t.split(".")[0], ""))


def _power_mode(files: "Dict[str, str]") -> str:
    number = _first(r"pmode:0*(\d+)", files.get(_POWER_STATUS, ""))
    name = _first(r"(?m)^\s*< POWER_MODEL ID={} NAME=(\S+)".format(number), files.get(_POWER_MODES, ""))
    return name or (number and "mode " + number)


def _power_mode_by_tool(root: str) -> str:
    command = [os.path.join(root, "usr/sbin/nvpmodel"), "-q"]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, timeout=5
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return _first(r"NV Power Mode: *(\S+)", done.stdout.decode(errors="replace"))


def _cuda(root: str) -> str:
    toolkit = os.path.join(root, "usr/local/cuda")
    return (
        _first(r'"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"([\d.]+)', _read(toolkit, "version.json"))
        or _first(r"CUDA Version ([\d.]+)", _read(toolkit, "version.txt"))
        or _first(r"cuda-(\d[\d.]*)$", os.path.realpath(toolkit))
    )


def _temperature(root: str) -> "Optional[float]":
    # A sleeping GPU's sensor reads -256 or fails; the junction's then stands in.
    for wanted in ("gpu", "tj"):
        for zone in _folders(root, "sys/class/thermal/thermal_zone*"):
            if _read(zone, "type").lower().startswith(wanted):
                degrees = _number(zone, "temp", 1000)
                if degrees is not None and degrees > -256:
                    return degrees
    return None


def _is_cooling_by_clock(root: str) -> bool:
    """Fans and alerts are cooling devices too, but slow nothing down."""
    return any(
        re.search("cpufreq|devfreq|balanced", _read(device, "type")) and _number(device, "cur_state")
        for device in _folders(root, "sys/class/thermal/cooling_device*")
    )


def _folders(root: str, pattern: str) -> "List[str]":
    return sorted(glob.glob(os.path.join(glob.escape(root), pattern)))


def _read(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), "rb", buffering=0) as file:
            return (file.read() or b"").decode(errors="replace").strip()  # None is a sensor's EAGAIN
    except OSError:
        return ""


def _number(folder: str, name: str, unit: float = 1) -> "Optional[float]":
    try:
        return int(_read(folder, name)) / unit
    except ValueError:
        return None


def _first(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match.group(1) if match else ""
