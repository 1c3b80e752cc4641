"""TensorRT 7 to 11 and TensorRT-RTX. What differs between releases is in release.py and contexts.py."""
