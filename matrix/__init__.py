"""trtmatrix: build and verify ONNX models on every TensorRT release and device."""

__version__ = "0.1.0"
