import json
import tracemalloc

import numpy as np
import pytest

from tests.accuracy.outputs import cast, logits, verdict

REF = logits(np.random.default_rng(0))


def test_honest_outputs_pass_and_the_precision_matters(cli, tmp_path):
    np.savez(tmp_path / "ref.npz", y=REF, none=np.zeros((0, 4)), ids=np.arange(5), far=[1, np.inf])
    np.savez_compressed(
        tmp_path / "got.npz", y=cast(REF, "int8"), none=np.zeros((0, 4)), ids=np.int32(range(5)), far=[1, np.inf]
    )
    assert cli("compare", "ref.npz", "got.npz", "--precision", "INT8").stdout.startswith("pass: ")
    found = json.loads(cli("compare", "ref.npz", "got.npz", "--json", expect=1).stdout)
    assert [check["output"] for check in found["checks"] if not check["passed"]] == ["y"]
    cli("compare", "ref.npz", "got.npz", "--atol", "0.1")


def test_a_single_array_pairs_with_polygraphys_file(cli, tmp_path):
    comparator = pytest.importorskip("polygraphy.comparator")
    results = comparator.RunResults()
    results.add([{"logits": REF * 1.05}], runner_name="trt")
    results.save(str(tmp_path / "got.json"))
    np.save(tmp_path / "ref.npy", REF)
    shown = cli("compare", "ref.npy", "got.json", "--precision", "fp16", expect=1).stdout
    assert shown.startswith("mismatch: logits: wrong in rows 0 to 3 at batch 4: scaled by 1.05 (limit 1 ± 0.004)")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ref.npy", "absent.npz"], "absent.npz"),
        (["ref.npy", "ref.npy", "--precision", "half"], "use one of fp32"),
        (["nan.npy", "nan.npy"], "all NaN"),
    ],
)
def test_bad_input_is_refused(cli, tmp_path, arguments, message):
    np.save(tmp_path / "ref.npy", REF)
    np.save(tmp_path / "nan.npy", REF * np.nan)
    assert message in cli("compare", *arguments, expect=2).stderr


def test_mapped_outputs_are_judged_in_bounded_memory(tmp_path):
    ref = np.random.default_rng(0).standard_normal((2, 16, 512, 512), np.float32)
    np.save(tmp_path / "ref.npy", ref)
    ref[1, 2, 3, 4] += 50
    np.save(tmp_path / "got.npy", ref)
    tracemalloc.start()
    try:
        found = verdict(*(np.load(tmp_path / name, mmap_mode="r") for name in ("ref.npy", "got.npy")))
        assert tracemalloc.get_traced_memory()[1] < ref.nbytes / 4
    finally:
        tracemalloc.stop()
    assert "[1, 2, 3, 4]" in found.message
