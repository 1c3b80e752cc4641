"""Running an engine: by bindings up to 8.4, and by named tensors from 8.5."""

from typing import Any, Dict, List, Tuple

from ..cuda import Gpu
from ..job import Arrays
from ..outcomes import Failed
from .dtypes import empty, from_engine, to_engine
from .release import Release, member


class Context:
    def __init__(self, trt: Any, gpu: Gpu, engine: Any, context: Any) -> None:
        self._trt, self._gpu, self._engine, self.native = trt, gpu, engine, context
        self._memory: List[int] = []
        self._callbacks: List[Any] = []
        self._host: List[Any] = []  # arrays whose addresses TensorRT holds
        self._outputs: Dict[str, Tuple[int, Any, str]] = {}  # address (0 on the host), array and type

    def bind(self, inputs: Arrays) -> None:
        """Sets the shapes, uploads the inputs and makes room for the outputs."""
        raise NotImplementedError

    def enqueue(self) -> None:
        raise NotImplementedError

    def profile(self) -> None:
        """Runs in the way that reports to a profiler."""
        self.enqueue()

    def infer(self, inputs: Arrays) -> Arrays:
        self.bind(inputs)
        self.enqueue()
        self._gpu.synchronize()
        for address, array, _ in self._outputs.values():
            if address:
                self._gpu.download(address, array)
        return {name: from_engine(array, dtype) for name, (_, array, dtype) in self._outputs.items()}

    def keep(self, callback: Any) -> None:
        """TensorRT holds only a pointer to it."""
        self._callbacks.append(callback)

    def close(self) -> None:
        self.native = None
        self._engine, self._callbacks = None, []
        self._unbind()

    def _unbind(self) -> None:
        self._host, self._outputs = [], {}
        self._gpu.free(self._memory)

    def _allocate(self, size: int) -> int:
        self._memory.append(self._gpu.allocate(size))
        return self._memory[-1]

    def _upload(self, array: Any) -> int:
        self._memory.append(self._gpu.upload(array))
        return self._memory[-1]

    def _add_output(self, name: str, shape: Any, dtype: str, on_host: bool = False) -> int:
        array = empty(shape, dtype)
        address = 0 if on_host else self._allocate(array.nbytes)
        self._outputs[name] = (address, array, dtype)
        return address or int(array.ctypes.data)


def _check(accepted: Any, what: str) -> None:
    if accepted is False:
        raise Failed("The engine refused " + what)


def _shape_of(name: str, array: Any) -> str:
    return "the shape {} of {}".format("x".join(map(str, array.shape)), name)


class Bindings(Context):
    def bind(self, inputs: Arrays) -> None:
        engine, context = self._engine, self.native
        self._unbind()
        self._addresses = [0] * engine.num_bindings
        # Inputs first, since they decide the outputs' shapes.
        for index in sorted(range(engine.num_bindings), key=lambda index: not engine.binding_is_input(index)):
            name, dtype = engine.get_binding_name(index), member(engine.get_binding_dtype(index))
            if not engine.binding_is_input(index):
                self._addresses[index] = self._add_output(name, context.get_binding_shape(index), dtype)
                continue
            array = inputs[name]
            if engine.is_shape_binding(index):
                _check(context.set_shape_input(index, array.reshape(-1).tolist()), "the values of " + name)
            elif -1 in tuple(engine.get_binding_shape(index)):
                _check(context.set_binding_shape(index, array.shape), _shape_of(name, array))
            self._addresses[index] = self._upload(to_engine(array, dtype))

    def enqueue(self) -> None:
        _check(self.native.execute_async_v2(self._addresses, self._gpu.stream), "to run")

    def profile(self) -> None:
        _check(self.native.execute_v2(self._addresses), "to run")


class NamedTensors(Context):
    def bind(self, inputs: Arrays) -> None:
        engine, context = self._engine, self.native
        self._unbind()
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        outputs = [name for name in names if member(engine.get_tensor_mode(name)) != "INPUT"]
        for name in sorted(names, key=lambda name: name in outputs):
            dtype, on_host = member(engine.get_tensor_dtype(name)), member(engine.get_tensor_location(name)) == "HOST"
            if name not in outputs:
                _check(context.set_input_shape(name, inputs[name].shape), _shape_of(name, inputs[name]))
                self._host.append(to_engine(inputs[name], dtype))
                address = self._host[-1].ctypes.data if on_host else self._upload(self._host[-1])
            else:
                shape = self._output_shape(name)
                if -1 in shape:
                    self.keep(self._allocator(name, dtype))
                    context.set_output_allocator(name, self._callbacks[-1])
                    address = 0
                else:
                    address = self._add_output(name, shape, dtype, on_host)
            _check(context.set_tensor_address(name, address), "the address of " + name)

    def enqueue(self) -> None:
        _check(self.native.execute_async_v3(self._gpu.stream), "to run")

    def _output_shape(self, name: str) -> Tuple[int, ...]:
        try:
            return tuple(self.native.get_tensor_shape(name))
        except (ValueError, RuntimeError):  # its rank is -1
            raise Failed("The engine found no shape for {} from these inputs".format(name)) from None

    def _allocator(self, name: str, dtype: str) -> Any:
        """For an output whose shape depends on the data."""
        base, allocate, outputs = self._trt.IOutputAllocator, self._allocate, self._outputs

        class Allocator(base):  # type: ignore[misc,valid-type]
            address, size = 0, -1

            def reallocate_output(self, _name: str, _memory: int, size: int, *_: int) -> int:
                if size > self.size:
                    self.address, self.size = allocate(size), size
                return self.address

            reallocate_output_async = reallocate_output

            def notify_shape(self, _name: str, shape: Any) -> None:
                outputs[name] = (self.address, empty(shape, dtype), dtype)

        return Allocator()


def create(release: Release, gpu: Gpu, engine: Any) -> Context:
    native = release.context(engine)
    if native is None:
        raise Failed("The engine gave no execution context")
    return (NamedTensors if hasattr(engine, "num_io_tensors") else Bindings)(release.trt, gpu, engine, native)
