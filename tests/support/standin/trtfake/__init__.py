"""The part of the stand-in that runs in the target's Python: 3.6 or later. Only `compute` needs more than NumPy."""

import ctypes

HOME = None
PLUGINS = {}  # operator -> the standard operator that computes it


def install(home):
    """Makes ctypes find the fake driver and the stand-in's plugins."""
    global HOME
    HOME = home
    real_init, real_getitem = ctypes.CDLL.__init__, ctypes.CDLL.__getitem__

    def init(self, name, *args, **keywords):
        if name == "libcuda.so.1":
            from .settings import SETTINGS

            if SETTINGS["cuda"] is None:
                raise OSError("libcuda.so.1: cannot open shared object file: No such file or directory")
            real_init(self, None)
            self._name = name
        elif name == "libnvinfer.so.7":
            from .settings import VERSION_NUMBER

            real_init(self, None)
            self.getInferLibVersion = lambda: VERSION_NUMBER
        else:
            real_init(self, None if load_plugin(name) else name, *args, **keywords)

    def getitem(self, symbol):
        if self._name != "libcuda.so.1":
            return real_getitem(self, symbol)
        from . import driver

        return self._FuncPtr(driver.address_of(symbol))

    ctypes.CDLL.__init__, ctypes.CDLL.__getitem__ = init, getitem


def load_plugin(path):
    import json

    try:
        with open(str(path), "rb") as file:  # noqa: PTH123
            if file.read(15) != b"standin-plugin ":
                return False
            PLUGINS.update(json.loads(file.read().decode()))
    except OSError:
        return False
    return True
