import numpy as np
import onnxruntime
import pytest

from matrix.model.cases import plan_cases
from matrix.model.examples import write_examples
from matrix.model.read import describe, read_model
from matrix.spec.sweep import ModelSpec


@pytest.fixture(scope="session")
def examples(tmp_path_factory):
    return {path.stem: path for path in write_examples(tmp_path_factory.mktemp("examples"))}


@pytest.fixture
def save(tmp_path):
    """Saves a builder's model, with these tensors as its outputs."""

    def write(builder, *outputs, name="m"):
        for output in outputs:
            builder.output(output)
        return builder.save(tmp_path / f"{name}.onnx")

    return write


@pytest.fixture(scope="session")
def planned():
    """A model's facts, spec and plan."""

    def plan(path, **table):
        facts, spec = describe(read_model(path), path), ModelSpec(path=path, **table)
        return facts, spec, plan_cases(facts, spec)

    return plan


@pytest.fixture(scope="session")
def infer():
    """The first output, with every node run as it is written."""

    def run(path, feed):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return np.asarray(onnxruntime.InferenceSession(str(path), options).run(None, feed)[0])

    return run
