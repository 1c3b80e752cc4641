"""trtmatrix: build and verify ONNX models on every TensorRT release and device."""
