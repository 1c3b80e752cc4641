"""The logger, the profiler and the other classes that users derive from."""

import os
import time
import traceback

from .binding import PUBLIC, Bound, enum, has, link, override, publish
from .faults import Failure, die
from .settings import RELEASE, record
from .types import Algorithm

Severity = enum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", listed_as="Logger.Severity")
del PUBLIC["Severity"]


class Interface(Bound):
    _constructed = False
    _since = (7, 0)

    def __init__(self):
        if self._since > RELEASE:
            raise TypeError(f"{type(self).__name__}: No constructor defined!")
        self._constructed = True


class ILogger(Interface):
    _since = (8, 0)


class Logger(ILogger):
    """Its `log` is native: an override in a subclass is never called."""

    def __init__(self, min_severity=Severity.WARNING):
        self._constructed, self._level = True, min_severity

    min_severity = property(lambda self: self._level, lambda self, level: setattr(self, "_level", level))

    def log(self, severity, msg):
        if int(severity) > int(self._level):
            return
        if RELEASE < (8, 2):
            os.write(2, f"[TensorRT] {severity.name}: {msg}\n".encode())
        else:
            os.write(1, f"{time.strftime('[%m/%d/%Y-%H:%M:%S]')} [TRT] [{'FEWIV'[int(severity)]}] {msg}\n".encode())


for _class in (ILogger, Logger):
    for _name, _member in dict(Severity.__members__, Severity=Severity).items():
        setattr(_class, _name, _member)
    publish(_class)

_first_logger = None


def adopt(logger):
    """TensorRT keeps the first logger that it is given, for the whole process."""
    global _first_logger
    if _first_logger is None:
        _first_logger = id(logger), link(logger)
    elif _first_logger[0] != id(logger):
        record("misuse", message="a second logger")
        log("WARNING", "The logger passed into createInferBuilder differs from one already provided. It is ignored.")


def log(severity, message):
    logger = _first_logger[1]()
    if isinstance(logger, Logger):
        return Logger.log(logger, Severity._all[severity], message)
    try:
        return logger.log(Severity._all[severity], message)
    except Exception:
        traceback.print_exc()
        return die("abort") if RELEASE < (8, 2) else None


def misuse(where, condition):
    """Logs a broken precondition, and returns False as the call then does."""
    record("misuse", message=f"{where}: {condition}")
    log("ERROR", f"3: [{where}] Error Code 3: API Usage Error (Parameter check failed, condition: {condition})")
    return False


def error(code, where, message):
    """A Failure in the release's wording."""
    if RELEASE < (8, 0):
        return Failure(message)
    kind = {1: "Serialization", 3: "API Usage Error"}.get(code, "Internal Error")
    return Failure(f"{code}: [{where}] Error Code {code}: {kind} ({message})")


def call(instance, name, *arguments):
    """Calls user code from native code, which prints an exception and carries on with None."""
    try:
        method = override(instance, name)
        if method is None:
            record("misuse", message=f"{name} is not implemented")
            raise RuntimeError(f'Tried to call pure virtual function "{name}"')
        return method(*arguments)
    except Exception as exception:
        os.write(2, f"[ERROR] Exception caught in {name}(): {type(exception).__name__}: {exception}\n".encode())
        return None


@publish
class IProfiler(Interface):
    _since = (8, 0)


@publish
class Profiler(IProfiler):
    def __init__(self):
        self._constructed = True

    def report_layer_time(self, layer_name, ms):
        os.write(1, f"{layer_name}: {ms:g}ms\n".encode())


def report_time(profiler, name, milliseconds):
    if isinstance(profiler, Profiler):
        Profiler.report_layer_time(profiler, name, milliseconds)
    else:
        call(profiler, "report_layer_time", name, milliseconds)


@publish
class IOutputAllocator(Interface):
    pass


@publish
class IAlgorithmSelector(Interface):
    pass


@publish
class IProgressMonitor(Interface):
    pass


@publish
class IInt8Calibrator(Interface):
    _header = "EntropyCalibration2"


for _name, _header, _algorithm in (
    ("IInt8EntropyCalibrator2", "EntropyCalibration2", "ENTROPY_CALIBRATION_2"),
    ("IInt8EntropyCalibrator", "EntropyCalibration", "ENTROPY_CALIBRATION"),
    ("IInt8MinMaxCalibrator", "MinMaxCalibration", "MINMAX_CALIBRATION"),
    ("IInt8LegacyCalibrator", "LegacyCalibration", "LEGACY_CALIBRATION"),
):
    if has("__module__", _name):
        _members = {"_header": _header, "get_algorithm": lambda self, name=_algorithm: Algorithm._all[name]}
        publish(type(_name, (IInt8Calibrator,), _members))
