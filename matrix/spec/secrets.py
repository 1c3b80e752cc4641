"""Keeps a target's secrets out of what is stored and shown."""

import re
from typing import Any

from matrix.spec.inventory import TargetSpec

HIDDEN = "***"
_SECRET_NAME = re.compile("TOKEN|SECRET|PASS|CRED|AUTH|KEY|LICENSE", re.IGNORECASE)
# Any other variable may be a secret, whatever its name.
_PUBLIC_NAME = re.compile(
    r"(\w*PATH|\w+_NUM_THREADS|LD_\w+|CUDA_\w+|CUDNN_\w+|CUBLAS\w+|NVIDIA_\w+|TRT_\w+|TRTMATRIX_CACHE\w*|HOME|LANG|LC_\w+)"
)
_CREDENTIALS = re.compile(r"(?<=https://)[^/@\s]+(?=@)|(?<=http://)[^/@\s]+(?=@)")


def hide_credentials(text: str) -> str:
    return _CREDENTIALS.sub(HIDDEN, text)


class Secrets:
    def __init__(self, target: TargetSpec) -> None:
        self._target = target
        self._names = {name for name in target.env if _SECRET_NAME.search(name) or not _PUBLIC_NAME.fullmatch(name)}
        # A short value, such as "1" or "true", would blot out innocent text.
        values = {v for name in self._names if len(v := target.env[name]) >= (4 if _SECRET_NAME.search(name) else 6)}
        values.update(_CREDENTIALS.findall(" ".join([*target.packages, *target.env.values()])))
        self.values = sorted(values, key=len, reverse=True)

    def hide(self, value: Any) -> Any:
        """Text, or JSON data, with every secret blotted out."""
        if isinstance(value, str):
            for secret in self.values:
                value = value.replace(secret, HIDDEN)
        elif isinstance(value, list):
            return list(map(self.hide, value))
        elif isinstance(value, dict):
            return {key: HIDDEN if key in self._names else self.hide(item) for key, item in value.items()}
        return value

    def definition(self) -> dict[str, Any]:
        """The target's table, fit to be stored."""
        return dict(self.hide(self._target.model_dump(mode="json", exclude_defaults=True)))
