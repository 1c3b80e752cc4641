"""ONNX: facts, inputs, reference, precision conversion, lint and cutting."""
