"""Execution, through bindings and through named tensors."""

import ctypes
import random
import time

from . import evidence, faults, gpu, plans
from .binding import Bound, Setting, link, override, publish
from .callbacks import IOutputAllocator, IProfiler, call, log, misuse, report_time
from .faults import Failure
from .settings import RELEASE, record
from .types import Dims, byte_size


@publish
class IExecutionContext(Bound):
    profiler = Setting(IProfiler)
    enqueue_emits_profile = Setting(bool, True)
    active_optimization_profile = Setting(int, 0)

    def __init__(self, engine):
        self._engine, self._plan, self._names = link(engine), engine._plan, engine._names
        declared = {name: self._plan["tensors"][name][1] or [] for name in self._plan["inputs"]}
        self._shapes = {name: shape for name, shape in declared.items() if -1 not in shape}
        self._values, self._addresses, self._allocators = {}, {}, {}
        self._resolved = self._last = (None, None)
        self._jitter = random.Random(0)

    engine = property(lambda self: self._engine())
    all_binding_shapes_specified = property(lambda self: len(self._shapes) == len(self._plan["inputs"]))
    all_shape_inputs_specified = property(lambda self: len(self._shape_values()) == len(self._valued()))

    def set_optimization_profile_async(self, profile_index: int, stream_handle: int):
        return profile_index == 0

    def set_binding_shape(self, binding: int, shape: list):
        return self._set_shape(self._names[binding], shape)

    def set_input_shape(self, name: str, shape: list):
        return self._set_shape(name, shape)

    def set_shape_input(self, binding: int, shape: list):
        if self._names[binding] not in self._valued():
            return misuse("IExecutionContext::setInputShapeBinding", "mEngine.isShapeBinding(bindingIndex)")
        self._values[self._names[binding]] = shape
        return True

    def get_binding_shape(self, binding: int):
        return self._shape(self._names[binding])

    def get_tensor_shape(self, name: str):
        return self._shape(name)

    def infer_shapes(self):
        return self._missing()

    def set_tensor_address(self, name: str, memory: int):
        if name not in self._names or (memory % 256 and name not in self._valued()):
            return misuse("IExecutionContext::setTensorAddress", f"{name} is a tensor, at an aligned address")
        self._addresses[name] = memory
        return True

    def get_tensor_address(self, name: str):
        return self._addresses.get(name, 0)

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator):
        self._allocators[name] = output_allocator
        return name in self._plan["outputs"]

    def execute_v2(self, bindings: list):
        return self._execute_bindings(bindings, 0, True)

    def execute_async_v2(self, bindings: list, stream_handle: int):
        return self._execute_bindings(bindings, stream_handle, False)

    def execute_async_v3(self, stream_handle: int):
        return self._execute(self._addresses, stream_handle, False)

    def report_to_profiler(self):
        for layer in self._plan["layers"]:
            report_time(self._profiler, evidence.layer_name(self._plan, layer), layer["ms"])
        return True

    def _valued(self):
        return self._plan["profile"]["values"]

    def _set_shape(self, name, shape):
        if name not in self._plan["inputs"]:
            return misuse("IExecutionContext::setInputShape", f"{name} is an input")
        if not _within(shape, self._plan["profile"]["shapes"][name]):
            return misuse("IExecutionContext::setInputShape", f"{shape} satisfies the optimization profile of {name}")
        self._shapes[name] = shape
        return True

    def _shape_values(self):
        """Named shape tensors are read from the host when they are needed, not when their address is set."""
        values = dict(self._values)
        for name in self._valued():
            if self._addresses.get(name):
                if self._addresses[name] in gpu.blocks:
                    record("misuse", message=f"the shape tensor {name} was given device memory")
                    faults.die("segfault")
                size = byte_size(self._plan["tensors"][name][0], self._shapes[name])
                values[name] = plans.unpack(self._plan, name, ctypes.string_at(self._addresses[name], size))
        return values

    def _missing(self):
        values = self._shape_values()
        unset = [name for name in self._valued() if name not in values]
        return [name for name in self._plan["inputs"] if name not in self._shapes] + unset

    def _all_shapes(self):
        question = (dict(self._shapes), self._shape_values())
        if self._resolved[0] != question:
            self._resolved = (question, plans.shapes_for(self._plan, *question))
        return self._resolved[1]

    def _shape(self, name):
        declared = self._plan["tensors"][name][1]
        if name in self._plan["inputs"] or self._missing() or -1 not in declared:
            return Dims(self._shapes.get(name, declared))
        return Dims(declared if name in self._plan["data_dependent"] else self._all_shapes()[name])

    def _execute_bindings(self, bindings, stream, wait):
        if len(bindings) < len(self._names):
            faults.die("segfault")
        return self._execute(dict(zip(self._names, bindings)), stream, wait)

    def _execute(self, addresses, stream, wait):
        plan, values = self._engine()._plan, self._shape_values()
        if self._missing() or not all(_within(values[name], bounds) for name, bounds in self._valued().items()):
            return misuse("IExecutionContext::enqueue", "allInputDimensionsSpecified(), and within the profile")
        for name in self._names:
            open_ended = name in plan["data_dependent"] and -1 in plan["tensors"][name][1]
            if name not in {**values, **self._allocators} and (open_ended or not addresses.get(name)):
                return misuse("IExecutionContext::enqueue", f"{name} has an address, or else an output allocator")
        shapes = {name: self._shapes[name] for name in plan["inputs"]}
        try:
            if gpu.sticky:
                raise Failure(faults.ILLEGAL_ACCESS)
            faults.happen("run", log, plan, shapes)
            result = self._compute(addresses, shapes, values)
            writes = [self._output(name, addresses.get(name, 0), result, stream) for name in plan["outputs"]]
            gpu.launch(stream, writes, sum(layer["ms"] for layer in plan["layers"]) * self._jitter.uniform(0.99, 1.01))
        except Failure as failure:
            log("ERROR", str(failure))
            return False
        except gpu.CudaError:
            record("misuse", message="a kernel was given too little memory, host memory, or a bad stream")
            gpu.poison()
            return not wait  # a launch succeeds, and the next synchronisation fails
        profiled = self._profiler is not None and (wait or (RELEASE >= (8, 2) and self._enqueue_emits_profile))
        if wait or profiled:
            gpu.finish(gpu.stream(stream))
        for layer in plan["layers"] if profiled else ():
            report_time(self._profiler, evidence.layer_name(plan, layer), layer["ms"])
        return True

    def _compute(self, addresses, shapes, values):
        plan, start = self._plan, time.time()
        data = {name: plans.pack(plan, name, value) for name, value in values.items()}
        for name in set(shapes) - set(values):
            data[name] = bytes(gpu.view(addresses[name], byte_size(plan["tensors"][name][0], shapes[name])))
        spoiled = faults.wrong_values(plan, shapes)
        noisy = any(fault["kind"] == "unstable" for found in spoiled.values() for fault in found)
        if noisy or self._last[0] != (shapes, data, spoiled):  # timing repeats one inference many times
            self._last = ((shapes, data, spoiled), plans.compute(plan, shapes, data, spoiled))
            record("run", start=start, shapes=shapes)
        return self._last[1]

    def _output(self, name, address, result, stream):
        data, allocator = result["outputs"][name], self._allocators.get(name)
        if allocator is not None:
            size = len(data) + 512  # TensorRT asks for an upper bound
            if RELEASE >= (10, 0) and override(allocator, "reallocate_output_async"):
                address = call(allocator, "reallocate_output_async", name, address, size, 256, stream)
            else:
                address = call(allocator, "reallocate_output", name, address, size, 256)
            if not address:
                raise Failure("2: Error Code 2: OutOfMemory (IOutputAllocator::reallocateOutput returned nullptr)")
            call(allocator, "notify_shape", name, Dims(result["shapes"][name]))
        return gpu.view(address, len(data)), data


def _within(sizes, bounds):
    return len(sizes) == len(bounds[0]) and all(low <= size <= high for size, low, _, high in zip(sizes, *bounds))
