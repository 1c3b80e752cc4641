"""Run in TensorRT-RTX's Python: prints, as JSON, the error of each model that does not build."""

import json
import sys

import tensorrt_rtx as trt


class Errors(trt.ILogger):
    def __init__(self):
        super().__init__()
        self.lines = []

    def log(self, severity, message):
        if severity in (trt.ILogger.Severity.ERROR, trt.ILogger.Severity.INTERNAL_ERROR):
            self.lines.append(message)


def builds(path, logger):
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(path):
        return False
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        profile.set_shape(tensor.name, *[[size if size >= 0 else 2 for size in tensor.shape]] * 3)
    config.add_optimization_profile(profile)
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM89, 0)
    return builder.build_serialized_network(network, config) is not None


if __name__ == "__main__":
    errors, failed = Errors(), {}
    for model in sys.argv[1:]:
        errors.lines.clear()
        if not builds(model, errors):
            failed[model] = " ".join(errors.lines)
    print(json.dumps(failed))
