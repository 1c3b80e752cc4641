"""The fake GPU: memory at addresses that the host cannot read, streams, and a clock that only kernels advance."""

import os
import threading

from .settings import DEVICE, SETTINGS, digest

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 2, 3, 100, 101
NO_CONTEXT, INVALID_HANDLE, ILLEGAL_ADDRESS = 201, 400, 700

current = threading.local()  # .device, once the thread has a context
blocks = {}  # address -> bytearray
streams = {0: {"blocking": True, "pending": []}}
sticky = 0
exhausted = False
clock_ms = 0.0
_next_address = 0x5F00_0000_0000


class CudaError(Exception):
    pass


def uuid(index):
    return digest(SETTINGS["machine"], index)[:32]


def visible():
    """The indices of the GPUs that CUDA_VISIBLE_DEVICES lets through."""
    everything = range(SETTINGS["gpus"])
    names = {str(index): index for index in everything}
    names.update({"GPU" + uuid(index): index for index in everything})
    found = []
    for name in os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, everything))).split(","):
        name = name if name.startswith("-") else name.replace("-", "")
        if name not in names:
            break
        found.append(names[name])
    return found


def status():
    """What initialising CUDA gives."""
    if SETTINGS["cuda"] is None:
        return 35
    return SETTINGS["cuda"] or sticky or (0 if visible() else NO_DEVICE)


def poison():
    global sticky
    sticky = ILLEGAL_ADDRESS


def handle(size=1):
    """A new address, too wide for a C int and never next to another."""
    global _next_address
    address = _next_address
    _next_address += (size + 1023) // 512 * 512
    return address


def free_memory():
    return DEVICE["memory"] - (300 << 20) - sum(map(len, blocks.values()))


def allocate(size):
    if not size:
        raise CudaError(INVALID_VALUE)
    if size > free_memory() or exhausted:
        raise CudaError(OUT_OF_MEMORY)
    address = handle(size)
    blocks[address] = bytearray(b"\x7b") * size  # new memory is not zero
    return address


def view(address, size):
    for start, block in blocks.items():
        if start <= address and address + size <= start + len(block):
            return memoryview(block)[address - start : address - start + size]
    raise CudaError(INVALID_VALUE)


def stream(number):
    if (number or 0) not in streams:
        raise CudaError(INVALID_HANDLE)
    return streams[number or 0]


def launch(number, writes, milliseconds):
    """Queues (view, bytes) pairs, which show only once the stream has been waited for."""
    global clock_ms
    clock_ms += milliseconds
    stream(number)["pending"] += writes


def finish(*queues):
    for queue in queues:
        for target, data in queue["pending"]:
            target[:] = data
        queue["pending"] = []


def finish_blocking():
    finish(*(queue for queue in streams.values() if queue["blocking"]))
