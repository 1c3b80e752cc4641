import base64
import io
import json
import pickle

import numpy as np
import pytest

from matrix.errors import UsageError
from matrix.model.archive import save_npz
from matrix.model.tensors import load_tensors

ARRAYS = {
    "input:0": np.arange(6, dtype=np.float32).reshape(2, 3),
    "/a/b": np.array([True, False]),
    "file": np.array(7, np.int64),
    "empty": np.zeros((0, 4), np.float16),
}


def assert_holds(path, count=1):
    iterations = load_tensors(path)
    assert len(iterations) == count
    for tensors in iterations:
        assert list(tensors) == list(ARRAYS)
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(tensors[name], array, strict=True)


def test_any_name_survives_an_archive(tmp_path):
    assert_holds(save_npz(tmp_path / "a.npz", ARRAYS))


def test_large_arrays_are_mapped(tmp_path, monkeypatch):
    monkeypatch.setattr("matrix.model.tensors.MAP_FROM_BYTES", 1000)
    array = np.asfortranarray(np.arange(600.0).reshape(20, 30))
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", first=[1], second=array)
    for got in (load_tensors(tmp_path / "a.npy")[0][""], load_tensors(tmp_path / "a.npz")[0]["second"]):
        assert isinstance(got.base, np.memmap) and np.array_equal(got, array)


def test_polygraphys_own_files(tmp_path):
    comparator = pytest.importorskip("polygraphy.comparator")
    from polygraphy.json import save_json

    save_json([ARRAYS, ARRAYS], str(tmp_path / "inputs.json"))
    assert_holds(tmp_path / "inputs.json", 2)
    results = comparator.RunResults()
    results.add([ARRAYS] * 3, runner_name="trt")
    results.save(str(tmp_path / "outputs.json"))
    assert_holds(tmp_path / "outputs.json", 3)
    results.add([ARRAYS], runner_name="onnxrt")
    results.save(str(tmp_path / "both.json"))
    with pytest.raises(UsageError, match=r"2 runners \(trt, onnxrt\)"):
        load_tensors(tmp_path / "both.json")


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def as_json(arrays):
    return json.dumps([{name: {"array": base64.b64encode(npy(array)).decode()} for name, array in arrays.items()}])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "a.json").write_text(as_json(ARRAYS) + "\r\n", encoding=encoding)
    assert_holds(tmp_path / "a.json")


class Marker:
    """Unpickling it would make a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([Marker(tmp_path / "ran")])
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", x=objects)
    (tmp_path / "a.json").write_text(as_json({"x": objects}))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(objects))
    for path in sorted(tmp_path.glob("a.*")):
        with pytest.raises(UsageError, match=path.name):
            load_tensors(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", ["npy", "npz", "json"])
def test_a_file_cut_off_anywhere_is_refused(tmp_path, suffix):
    array, path = np.arange(4.0), tmp_path / f"cut.{suffix}"
    archive = save_npz(tmp_path / "whole", {"x": array}).read_bytes()
    data = {"npy": npy(array), "npz": archive, "json": as_json({"x": array}).encode()}[suffix]
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(UsageError, match=path.name):
            load_tensors(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"x": [1, 2]}', "not Polygraphy's"),
        (b"[]", "no arrays"),
        (b"1,2,3\n", "not a .npy"),
        (npy(np.array(["cat"])), "not a type of real numbers"),
        (b"version https://git-lfs.github.com", "git lfs pull"),
    ],
)
def test_other_files_are_named(tmp_path, content, cause):
    (path := tmp_path / "data").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        load_tensors(path)
