"""What differs between releases when building and loading. Everything is probed: no version number decides."""

import contextlib
from typing import Any, List, Optional

from ..outcomes import Problem


class Release:
    def __init__(self, trt: Any, title: str) -> None:
        self.trt, self.title = trt, "{} {}".format(title, trt.__version__)
        # The built-in logger writes to descriptors 1 and 2 in every release, and costs no call into Python.
        self.logger = trt.Logger(trt.Logger.WARNING)
        trt.init_libnvinfer_plugins(self.logger, "")
        try:
            self.builder = trt.Builder(self.logger)
        except (TypeError, RuntimeError):  # how the bindings report a null pointer
            raise Problem(
                "{} cannot create a builder. It needs a working GPU, and a driver as new as its CUDA; "
                "only TensorRT-RTX builds without one.".format(self.title)
            ) from None
        network = self.network()
        typed = getattr(trt.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
        self.strongly_typed = not hasattr(trt.BuilderFlag, "FP16") or (
            typed is not None and hasattr(network, "get_flag") and bool(network.get_flag(typed))
        )
        self.has_inspector = hasattr(trt, "EngineInspector")
        self.has_data_dependent_shapes = hasattr(trt, "IOutputAllocator")
        # Before 8.0, overrides of the logger, the profiler and the algorithm selector do not work.
        self.has_callbacks = hasattr(self.builder, "build_serialized_network")
        self._runtime: Any = None

    def dla_cores(self) -> Optional[int]:
        """None where the release does not tell."""
        return getattr(self.builder, "num_DLA_cores", None)

    def set_verbose(self, verbose: bool) -> None:
        self.logger.min_severity = self.trt.Logger.VERBOSE if verbose else self.trt.Logger.INFO

    def register_library(self, path: str) -> bool:
        """For plugins that export their creators, rather than register themselves when they load."""
        registry = self.trt.get_plugin_registry()
        return not hasattr(registry, "load_library") or bool(registry.load_library(path))

    def network(self) -> Any:
        explicit = getattr(self.trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
        return self.builder.create_network(0 if explicit is None else 1 << int(explicit))

    def parser(self, network: Any, portable: bool) -> Any:
        parser = self.trt.OnnxParser(network, self.logger)
        if portable and hasattr(self.trt, "OnnxParserFlag"):  # the plugin that 8.6 prefers is not portable
            parser.set_flag(self.trt.OnnxParserFlag.NATIVE_INSTANCENORM)
        return parser

    def parse(self, parser: Any, path: str) -> bool:
        if hasattr(parser, "parse_from_file"):
            return bool(parser.parse_from_file(path))
        with open(path, "rb") as file:
            return bool(parser.parse(file.read()))

    def parser_errors(self, parser: Any) -> List[str]:
        lines = []
        for error in map(parser.get_error, range(parser.num_errors)):
            named = hasattr(error, "node_name") and error.node_name()
            detail = " (name: {}, operator: {})".format(error.node_name(), error.node_operator()) if named else ""
            lines.append("In node {}{}: {}: {}".format(error.node(), detail, member(error.code()), error.desc()))
        return lines

    def set_flag(self, config: Any, name: str, value: bool = True) -> bool:
        """False where the release has no such flag."""
        flag = getattr(self.trt.BuilderFlag, name, None)
        if flag is not None:
            (config.set_flag if value else config.clear_flag)(flag)
        return flag is not None

    def set_workspace(self, config: Any, size: int) -> None:
        if hasattr(config, "set_memory_pool_limit"):
            config.set_memory_pool_limit(self.trt.MemoryPoolType.WORKSPACE, size)
        else:
            config.max_workspace_size = size

    def build(self, network: Any, config: Any) -> Any:
        """The plan as a buffer, or None."""
        if hasattr(self.builder, "build_serialized_network"):
            return self.builder.build_serialized_network(network, config)
        engine = self.builder.build_engine(network, config)
        return None if engine is None else engine.serialize()

    def load(self, plan: Any, dla_core: Optional[int], host_code: bool) -> Any:
        """The engine, or None."""
        self._runtime = self.trt.Runtime(self.logger)  # it must outlive the engine, and 7.x does not see to that
        if dla_core is not None and hasattr(self._runtime, "DLA_core"):
            self._runtime.DLA_core = dla_core
        if host_code and hasattr(self._runtime, "engine_host_code_allowed"):
            self._runtime.engine_host_code_allowed = True
        return self._runtime.deserialize_cuda_engine(plan)

    def memory_bytes(self, engine: Any) -> int:
        return int(getattr(engine, "device_memory_size_v2", None) or getattr(engine, "device_memory_size", 0))

    def context(self, engine: Any) -> Any:
        """The execution context, or None."""
        with contextlib.suppress(AttributeError):
            # TensorRT-RTX would swap its final kernels in later, unverified and in the middle of the timing.
            eager = self.trt.DynamicShapesKernelSpecializationStrategy.EAGER
            self._settings = engine.create_runtime_config()
            self._settings.dynamic_shapes_kernel_specialization_strategy = eager
            return engine.create_execution_context(self._settings)
        return engine.create_execution_context()


def member(value: Any) -> str:
    """An enum member's name. Their numbers change between releases."""
    return str(value).rpartition(".")[2]
