"""libcuda.so.1. Each entry is a real C function pointer, so a missing `argtypes` truncates addresses as it would."""

import ctypes
import traceback
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p

from . import gpu
from .gpu import CudaError
from .settings import CAPABILITY, DEVICE, RELEASE, record

_DRIVER = 10020 if RELEASE < (8, 4) and DEVICE["integrated"] else 11080 if RELEASE < (10, 0) else 13000
_CONTEXTS = 0x5E00_0000_0000
_ERRORS = {
    0: (b"CUDA_SUCCESS", b"no error"),
    1: (b"CUDA_ERROR_INVALID_VALUE", b"invalid argument"),
    2: (b"CUDA_ERROR_OUT_OF_MEMORY", b"out of memory"),
    3: (b"CUDA_ERROR_NOT_INITIALIZED", b"initialization error"),
    34: (b"CUDA_ERROR_STUB_LIBRARY", b"CUDA driver is a stub library"),
    100: (b"CUDA_ERROR_NO_DEVICE", b"no CUDA-capable device is detected"),
    101: (b"CUDA_ERROR_INVALID_DEVICE", b"invalid device ordinal"),
    201: (b"CUDA_ERROR_INVALID_CONTEXT", b"invalid device context"),
    400: (b"CUDA_ERROR_INVALID_HANDLE", b"invalid resource handle"),
    700: (b"CUDA_ERROR_ILLEGAL_ADDRESS", b"an illegal memory access was encountered"),
    803: (b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", b"system has unsupported display driver / cuda driver combination"),
    999: (b"CUDA_ERROR_UNKNOWN", b"unknown error"),
}
_entries = {}
_events = {}
_initialized = False


def address_of(symbol):
    if symbol not in _entries or (symbol == "cuDevicePrimaryCtxRelease_v2" and _DRIVER < 11000):
        raise AttributeError(f"libcuda.so.1: undefined symbol: {symbol}")
    return ctypes.cast(_entries[symbol], c_void_p).value


def entry(*types, needs="context"):
    def register(function):
        def call(*arguments):
            try:
                if needs and not _initialized:
                    return gpu.NOT_INITIALIZED
                if needs == "context" and gpu.sticky:
                    return gpu.sticky
                if needs == "context" and getattr(gpu.current, "device", None) is None:
                    raise CudaError(gpu.NO_CONTEXT)
                return function(*arguments) or 0
            except CudaError as error:
                if error.args[0] in (gpu.INVALID_VALUE, gpu.NO_CONTEXT, gpu.INVALID_HANDLE):
                    record("misuse", message=f"{function.__name__} gave {error.args[0]}")
                return error.args[0]
            except Exception:
                traceback.print_exc()
                return 999

        _entries[function.__name__] = ctypes.CFUNCTYPE(c_int, *types)(call)

    return register


def _physical(device):
    if not 0 <= device < len(gpu.visible()):
        raise CudaError(gpu.INVALID_DEVICE)
    return gpu.visible()[device]


def _write_text(buffer, size, text):
    data = text.encode()[: size - 1] + b"\0"
    ctypes.memmove(buffer, data, len(data))


def _known(table, handle):
    if handle not in table:
        raise CudaError(gpu.INVALID_HANDLE)
    return handle


@entry(c_uint, needs=None)
def cuInit(flags):
    global _initialized
    _initialized = _initialized or not gpu.status()
    return gpu.status()


@entry(POINTER(c_int), needs=None)
def cuDriverGetVersion(version):
    version[0] = _DRIVER


@entry(c_int, POINTER(c_char_p), needs=None)
def cuGetErrorName(code, text):
    text[0] = _ERRORS.get(code, _ERRORS[999])[0]


@entry(c_int, POINTER(c_char_p), needs=None)
def cuGetErrorString(code, text):
    text[0] = _ERRORS.get(code, _ERRORS[999])[1]


@entry(POINTER(c_int), needs="init")
def cuDeviceGetCount(count):
    count[0] = len(gpu.visible())


@entry(POINTER(c_int), c_int, needs="init")
def cuDeviceGet(device, ordinal):
    _physical(ordinal)
    device[0] = ordinal


@entry(c_void_p, c_int, c_int, needs="init")
def cuDeviceGetName(buffer, size, device):
    _write_text(buffer, size, DEVICE["name"])


@entry(c_void_p, c_int, needs="init")
def cuDeviceGetUuid(buffer, device):
    ctypes.memmove(buffer, bytes.fromhex(gpu.uuid(_physical(device))), 16)


@entry(c_void_p, c_int, c_int, needs="init")
def cuDeviceGetPCIBusId(buffer, size, device):
    _write_text(buffer, size, f"0000:{_physical(device) + 1:02X}:00.0")


@entry(POINTER(c_size_t), c_int, needs="init")
def cuDeviceTotalMem_v2(total, device):
    total[0] = DEVICE["memory"]


@entry(POINTER(c_int), c_int, c_int, needs="init")
def cuDeviceGetAttribute(value, attribute, device):
    known = {13: 1_695_000, 16: 72, 18: int(DEVICE["integrated"]), 75: CAPABILITY[0], 76: CAPABILITY[1]}
    value[0] = known.get(attribute, 0)


@entry(POINTER(c_void_p), c_int, needs="init")
def cuDevicePrimaryCtxRetain(context, device):
    _physical(device)
    context[0] = _CONTEXTS + device


@entry(c_int, needs="init")
def cuDevicePrimaryCtxRelease_v2(device):
    _physical(device)


@entry(c_void_p, needs="init")
def cuCtxSetCurrent(context):
    if context and not 0 <= context - _CONTEXTS < len(gpu.visible()):
        raise CudaError(gpu.NO_CONTEXT)
    gpu.current.device = context and context - _CONTEXTS


@entry()
def cuCtxSynchronize():
    gpu.finish(*gpu.streams.values())


@entry(POINTER(c_size_t), POINTER(c_size_t))
def cuMemGetInfo_v2(free, total):
    free[0], total[0] = gpu.free_memory(), DEVICE["memory"]


@entry(POINTER(c_uint64), c_size_t)
def cuMemAlloc_v2(address, size):
    address[0] = gpu.allocate(size)


@entry(c_uint64)
def cuMemFree_v2(address):
    if gpu.blocks.pop(address, None) is None:
        raise CudaError(gpu.INVALID_VALUE)


@entry(c_uint64, c_void_p, c_size_t)
def cuMemcpyHtoD_v2(device, host, size):
    gpu.finish_blocking()
    if size:
        gpu.view(device, size)[:] = ctypes.string_at(host, size)


@entry(c_void_p, c_uint64, c_size_t)
def cuMemcpyDtoH_v2(host, device, size):
    gpu.finish_blocking()
    if size:
        ctypes.memmove(host, bytes(gpu.view(device, size)), size)


@entry(c_uint64, c_ubyte, c_size_t)
def cuMemsetD8_v2(device, value, size):
    gpu.finish_blocking()
    if size:
        gpu.view(device, size)[:] = bytes([value]) * size


@entry(POINTER(c_void_p), c_uint)
def cuStreamCreate(stream, flags):
    stream[0] = gpu.handle()
    gpu.streams[stream[0]] = {"blocking": not flags & 1, "pending": []}


@entry(c_void_p)
def cuStreamSynchronize(stream):
    gpu.finish(gpu.stream(stream))


@entry(c_void_p)
def cuStreamDestroy_v2(stream):
    gpu.finish(gpu.streams.pop(_known(gpu.streams, stream)))


@entry(POINTER(c_void_p), c_uint)
def cuEventCreate(event, flags):
    event[0] = gpu.handle()
    _events[event[0]] = None


@entry(c_void_p, c_void_p, c_void_p)
def cuLaunchHostFunc(stream, function, argument):
    gpu.stream(stream)
    assert function


@entry(c_void_p, c_void_p)
def cuEventRecord(event, stream):
    _events[_known(_events, event)] = (gpu.clock_ms, gpu.stream(stream))


@entry(c_void_p)
def cuEventSynchronize(event):
    if _events[_known(_events, event)]:
        gpu.finish(_events[event][1])


@entry(POINTER(c_float), c_void_p, c_void_p)
def cuEventElapsedTime(milliseconds, start, end):
    if not (_events.get(start) and _events.get(end)):
        raise CudaError(gpu.INVALID_HANDLE)
    milliseconds[0] = _events[end][0] - _events[start][0]


@entry(c_void_p)
def cuEventDestroy_v2(event):
    del _events[_known(_events, event)]
