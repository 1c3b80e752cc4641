"""Writes a converted model. External weights pass through in pieces, so a model may be larger than memory."""

from collections.abc import Iterable
from math import prod
from pathlib import Path

from onnx import ModelProto, TensorProto, helper

from matrix.model.read import MAX_BYTES
from matrix.model.weights import external_tensors, is_external, read_bytes, read_chunks

DATA_FILE = "model.onnx.data"
_ALIGNMENT = 4096  # ONNX asks for this, so that weights can be mapped
_SMALL = 1024  # tensors with fewer elements stay in the graph, where shape inference can read them


class WeightStore:
    """Until `save`, a tensor that was written here has an absolute location, which no source model may have."""

    def __init__(self, source: Path, folder: Path, *, may_double: bool) -> None:
        self.source = source
        self._file = folder.absolute() / DATA_FILE
        self._file.unlink(missing_ok=True)
        self._spill = may_double and source.stat().st_size * 2 > MAX_BYTES

    def cast(self, tensor: TensorProto, element: int) -> None:
        dtype = helper.tensor_dtype_to_np_dtype(element)
        chunks = (chunk.astype(dtype).tobytes() for chunk in read_chunks(tensor, self.source))
        self.put(tensor, chunks, outside=is_external(tensor) or self._spill)
        tensor.data_type = element

    def put(self, tensor: TensorProto, chunks: Iterable[bytes], *, outside: bool) -> None:
        """Replaces a tensor's bytes."""
        new = TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
        if outside and prod(tensor.dims) >= _SMALL:
            with self._file.open("ab") as stream:
                stream.write(bytes(-stream.tell() % _ALIGNMENT))
                offset = stream.tell()
                stream.writelines(chunks)
                entries = {"location": self._file, "offset": offset, "length": stream.tell() - offset}
            new.data_location = TensorProto.EXTERNAL
            for key, value in entries.items():
                new.external_data.add(key=key, value=str(value))
        else:
            new.raw_data = b"".join(chunks)
        tensor.CopyFrom(new)

    def save(self, model: ModelProto) -> Path:
        for tensor in list(external_tensors(model)):
            if not any(entry.value == str(self._file) for entry in tensor.external_data):
                self.put(tensor, read_bytes(tensor, self.source), outside=True)
            if is_external(tensor):
                tensor.external_data[0].value = DATA_FILE
        path = self._file.with_name("model.onnx")
        path.write_bytes(model.SerializeToString())
        return path
