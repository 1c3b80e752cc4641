"""The floor: the bare TensorRT calls for some models, in one warm process. It uses nothing of trtmatrix.

    python floor.py [--run] [--fp16] [--no-cudnn] MODEL...

With --run, MODEL.npz holds the inputs and the expected outputs by name.
"""

import argparse
import ctypes
import importlib
import importlib.util
import sys


def run(trt, engine, path):
    import numpy as np

    cuda = ctypes.CDLL("libcuda.so.1")
    arrays = dict(np.load(f"{path}.npz"))
    context, outputs, stream = engine.create_execution_context(), {}, ctypes.c_void_p()
    cuda.cuStreamCreate(ctypes.byref(stream), 0)
    for name, array in arrays.items():
        address, size = ctypes.c_uint64(), ctypes.c_size_t(array.nbytes)
        cuda.cuMemAlloc_v2(ctypes.byref(address), size)
        context.set_tensor_address(name, address.value)
        if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT:
            cuda.cuMemcpyHtoD_v2(address, ctypes.c_void_p(array.ctypes.data), size)
        else:
            outputs[name] = address
    context.execute_async_v3(stream.value)
    cuda.cuCtxSynchronize()
    for name, address in outputs.items():
        got = np.empty_like(arrays[name])
        cuda.cuMemcpyDtoH_v2(ctypes.c_void_p(got.ctypes.data), address, ctypes.c_size_t(got.nbytes))
        if not np.linalg.norm(got - arrays[name]) < 0.02 * np.linalg.norm(arrays[name]):
            sys.exit(f"{path}: {name} is wrong")


def main():
    flags = argparse.ArgumentParser()
    for flag in ("--run", "--fp16", "--no-cudnn"):
        flags.add_argument(flag, action="store_true")
    flags.add_argument("models", nargs="+")
    asked = flags.parse_args()
    trt = importlib.import_module("tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx")
    if trt.__name__ == "tensorrt_rtx":  # as in trtmatrix, malloc keeps the builder's large buffer between builds
        ctypes.CDLL(None).mallopt(-3, 80 << 20)
        ctypes.CDLL(None).mallopt(-1, 256 << 20)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    explicit = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
    for path in asked.models:
        network = builder.create_network(0 if explicit is None else 1 << int(explicit))
        parser, config = trt.OnnxParser(network, logger), builder.create_builder_config()
        if not parser.parse_from_file(path):
            sys.exit(f"{path}: {parser.get_error(0)}")
        config.clear_flag(trt.BuilderFlag.TF32)
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 4 << 30)
        if asked.fp16:
            config.set_flag(trt.BuilderFlag.FP16)
        if asked.no_cudnn:
            config.set_tactic_sources(config.get_tactic_sources() & ~(1 << int(trt.TacticSource.CUDNN)))
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            sys.exit(f"{path}: the build failed")
        if asked.run:
            runtime = trt.Runtime(logger)
            engine = runtime.deserialize_cuda_engine(plan)
            if engine is None:
                sys.exit(f"{path}: the engine did not load")
            run(trt, engine, path)


main()
