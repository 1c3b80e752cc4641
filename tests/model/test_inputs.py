import hashlib

import numpy as np
import pytest

from matrix.errors import UsageError
from matrix.model.builder import Builder
from matrix.model.inputs import calibration_batches, calibration_source, make_inputs


@pytest.fixture
def inputs_of(planned):
    """The inputs of a model's last case."""

    def make(path, seed=0, **table):
        facts, spec, plan = planned(path, **table)
        return make_inputs(facts, spec, plan.cases[-1], seed)

    return make


@pytest.fixture
def passing(save):
    """A model that gives back its one input."""

    def make(dtype="float32", shape=("batch", 3), name="x"):
        b = Builder()
        b.output(b.node("Identity", b.input(name, shape, dtype)), shape, dtype)
        return save(b)

    return make


def test_the_bytes_depend_on_the_seed_alone(inputs_of, examples):
    image = inputs_of(examples["classifier"])["image"]
    # Stored runs are compared by the hash of their inputs, so a change here parts old runs from new ones.
    assert hashlib.sha256(image.tobytes()).hexdigest()[:16] == "d6d4b4d5273b8604"
    assert not np.array_equal(image, inputs_of(examples["classifier"], seed=1)["image"])
    assert np.array_equal(image[:1], inputs_of(examples["classifier"], shapes="image:1x3x32x32")["image"])


@pytest.mark.parametrize("dtype", ["float32", "float16", "float64", "int8", "uint8", "int32", "int64", "bool"])
def test_every_type_is_fed_and_its_rows_differ(inputs_of, infer, passing, dtype):
    path = passing(dtype, ["batch", 8])
    feed = inputs_of(path)
    assert feed["x"].dtype == dtype and feed["x"].flags.c_contiguous
    assert len({row.tobytes() for row in infer(path, feed)}) == 4


def test_rows_of_a_single_integer_differ(inputs_of, passing):
    assert len(set(inputs_of(passing("int64", ["batch"]))["x"])) == 4


def test_scalars_and_empty_inputs(inputs_of, passing):
    assert inputs_of(passing(shape=[]))["x"].shape == ()
    assert inputs_of(passing(), shapes="x:0x3")["x"].shape == (0, 3)


def test_ranges(inputs_of, passing):
    pixels = inputs_of(passing("uint8", [1, 4000]))["x"]
    assert (pixels.min(), pixels.max()) == (0, 255)
    assert set(inputs_of(passing("int64", [1, 99]), ranges={"x": (5, 7)})["x"].flat) == {5, 6, 7}
    scaled = inputs_of(passing(shape=[1, 999]), ranges={"x": (100, 200)})["x"]
    assert 100 <= scaled.min() < 101 and 199 < scaled.max() <= 200


def test_a_text_model_gets_valid_ids_masks_types_and_positions(inputs_of, infer, save):
    b = Builder()
    tables = {"input_ids": 11, "token_type_ids": 2, "position_ids": 64}
    parts = [
        b.node("Gather", b.weights(size, 4), b.reshape(b.input(name, ["batch", "sequence"], "int64"), 0, -1))
        for name, size in tables.items()
    ]
    b.input("attention_mask", ["batch", "sequence"], "int64")
    b.input("key_padding_mask", ["batch", "sequence"], "bool")
    b.input("lengths", ["batch"], "int32")
    path = save(b, b.node("Sum", *parts))
    feed = inputs_of(path, shapes="input_ids:4x32")
    mask = feed["attention_mask"]
    assert set(feed["input_ids"].flat) == set(range(11))
    assert list(mask.sum(1)) == list(feed["lengths"]) == [32, 28, 24, 20] and (np.diff(mask) <= 0).all()
    assert np.array_equal(feed["key_padding_mask"], mask == 0)
    assert set(feed["token_type_ids"].flat) == {0, 1} and (feed["position_ids"] == np.arange(32)).all()
    assert np.isfinite(infer(path, feed)).all()


def test_what_is_divided_by_or_has_its_root_taken_is_positive(inputs_of, infer, save):
    b = Builder()
    path = save(b, b.node("Div", b.node("Sqrt", b.input("x", [99])), b.input("y", [99])))
    assert (infer(path, inputs_of(path)) < 3).all()


@pytest.mark.parametrize(
    ("dtype", "array"),
    [
        ("float32", np.full((2, 3), 0.1)),
        ("float32", np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))),
        ("float16", np.full((2, 3), 0.1, np.float32)),
        ("int64", np.ones((2, 3), np.int32)),
        ("int64", np.ones((2, 3))),
        ("bool", np.ones((2, 3), np.int64)),
    ],
)
def test_arrays_as_people_save_them(inputs_of, passing, tmp_path, dtype, array):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "b.npz", array)
    np.savez_compressed(tmp_path / "c.npz", x=array, labels=[1, 2])
    for name in ("a.npy", "b.npz", "c.npz"):
        got = inputs_of(passing(dtype), inputs=[tmp_path / name])["x"]
        assert got.dtype == dtype and got.tobytes("A") == array.astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("dtype", "arrays", "message"),
    [
        ("float32", {"X": np.ones((1, 3))}, "no array named x"),
        ("float32", {"x": np.ones((1, 4))}, "fixes its axis 1 at 3"),
        ("float32", {"x": np.ones((1, 3), np.uint8)}, "x is uint8, but the model takes float32"),
        ("float16", {"x": np.full((1, 3), 1e6)}, "x is float64, but the model takes float16"),
        ("int32", {"x": np.full((1, 3), 2**40)}, "x is int64, but the model takes int32"),
        ("int64", {"x": np.full((1, 3), 0.5)}, "x is float64, but the model takes int64"),
    ],
)
def test_arrays_that_would_change_are_refused(inputs_of, passing, tmp_path, dtype, arrays, message):
    np.savez(tmp_path / "real.npz", **arrays)
    with pytest.raises(UsageError, match=f"real.npz.*{message}"):
        inputs_of(passing(dtype), inputs=[tmp_path / "real.npz"])


def test_ids_from_another_tokenizer_are_refused(inputs_of, examples, tmp_path):
    np.savez(tmp_path / "real.npz", input_ids=[[1, 30000]], attention_mask=[[1, 1]])
    with pytest.raises(UsageError, match="table of 1000 entries"):
        inputs_of(examples["transformer"], inputs=[tmp_path / "real.npz"])


PROFILE = {"x": {"min": "1x3", "opt": "2x3", "max": "4x3"}}


def test_real_rows_fill_the_profiles_batches(planned, passing, tmp_path):
    for index in range(3):
        np.save(tmp_path / f"{index}.npy", np.full((1, 3), index, np.float32))
    facts, spec, plan = planned(passing(), inputs=[tmp_path], profile=PROFILE)
    rows = [list(make_inputs(facts, spec, case, 0)["x"][:, 0]) for case in plan.cases]
    assert rows == [[0, 1], [0, 1, 2, 0], [0], [1], [2]]
    assert calibration_source(facts, spec, plan) == "data"


def test_calibration_data_is_regrouped_to_the_opt_shape(planned, passing, tmp_path):
    (folder := tmp_path / "data").mkdir()
    np.save(folder / "a.npy", np.full(3, 7.0))  # one sample, with no batch axis
    np.savez(folder / "b.npz", x=np.arange(4).repeat(3).reshape(4, 3).astype(np.float32))
    (folder / "._a.npy").write_bytes(b"left by macOS")
    (folder / "README.txt").write_text("not data")
    facts, spec, plan = planned(passing(), calibration=folder, profile=PROFILE)
    assert [list(batch["x"][:, 0]) for batch in calibration_batches(facts, spec, plan, 0)] == [[7, 0], [1, 2], [3, 7]]
    np.save(folder / "c.npy", np.zeros((2, 5), np.float32))
    with pytest.raises(UsageError, match=r"c\.npy, x is 2x5, but calibration runs at the opt shape, 2x3"):
        list(calibration_batches(facts, spec, plan, 0))


def test_generated_calibration_is_labelled_and_is_not_what_is_checked(planned, passing):
    facts, spec, plan = planned(passing())
    batches = {batch["x"].tobytes() for batch in calibration_batches(facts, spec, plan, 0)}
    assert calibration_source(facts, spec, plan) == "generated" and len(batches) == 8
    assert make_inputs(facts, spec, plan.cases[plan.timed], 0)["x"].tobytes() not in batches


def test_a_folder_without_data(planned, passing, tmp_path):
    with pytest.raises(UsageError, match="there is no data at"):
        planned(passing(), inputs=[tmp_path])
