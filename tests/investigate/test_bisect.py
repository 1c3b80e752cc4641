import pytest

from matrix.errors import UsageError
from matrix.model.builder import Builder
from tests.investigate import models
from tests.support import standin

WRONG = {"kind": "wrong", "node": "culprit"}


@pytest.fixture
def model(tmp_path):
    return models.chain(tmp_path / "m.onnx", "Sigmoid", length=3, at=1)


def test_first_bad_and_first_fixed_with_releases_that_give_no_answer(command, tmp_path, model):
    hosts = standin.inventory(
        tmp_path,
        a=standin.target(tmp_path, "7.2", faults=[{"kind": "fail", "stage": "parse"}]),
        b=standin.target(tmp_path, "8.2"),
        c=standin.target(tmp_path, "8.4", cuda=803),
        d=standin.target(tmp_path, "8.5", faults=[WRONG]),
        e=standin.target(tmp_path, "8.6", faults=[WRONG]),
        f=standin.target(tmp_path, "rtx-1.7", gpu="none"),
        g=standin.target(tmp_path, "10.3"),
    )
    command("run", model, "--hosts", hosts, "--on", "e", "--out", "run", expect=1)
    found = command("bisect", "run", *(f"--on={name}" for name in "abcdefg"), "--json", expect=1)
    assert [found[key] for key in ("last_good", "first_bad", "last_bad", "first_fixed")] == ["b", "d", "e", "g"]
    assert [step["name"] for step in found["steps"] if step["verdict"] == "unknown"] == ["a", "c", "f"]
    assert "or earlier in c, which gave no answer" in found["message"]


def test_a_broken_target_is_neither_good_nor_bad(command, tmp_path, model):
    hosts = standin.inventory(tmp_path, a=standin.target(tmp_path), b={"python": "/no/such/python"})
    assert "b gave no answer" in command("bisect", model, "--hosts", hosts, expect=3)


@pytest.mark.parametrize("fault", [{"kind": "wrong"}, {"kind": "fail"}])
def test_the_one_dimension_that_matters_and_its_size(command, lab, tmp_path, fault):
    b = Builder()
    b.output(b.node("Tanh", b.input("x", ["batch", "sequence"])))
    flags = (*lab(fault | {"min_dim": (1, 77)}), "--min-shapes", "x:1x8", "--max-shapes", "x:4x200")
    found = command("bisect", b.save(tmp_path / "m.onnx"), *flags, "--by", "shape", "--json", expect=1)
    assert (found["last_good"], found["first_bad"], found["dimension"]) == ("x:1x76", "x:1x77", "sequence")


def test_of_all_that_a_good_variant_changes_it_finds_what_counts(command, lab, tmp_path, model):
    (tmp_path / "s.toml").write_text(
        '[[models]]\npath = "m.onnx"\n[variants.usual]\n[variants.safe]\n'
        'workspace = "64M"\nsparsity = true\ntactic_sources = ["-CUBLAS", "-CUDNN"]'
    )
    command("run", "s.toml", *lab(WRONG | {"option": "CUDNN"}, release="8.5"), "--out", "run", expect=1)
    assert command("bisect", "run", "--by", "option", "--json", expect=1)["cures"] == ['tactic_sources=["-CUDNN"]']


def test_the_tactic(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", length=7)
    flags = lab({"kind": "wrong", "node": "n3", "tactic": 0xABC}, release="8.5")
    (tactic,) = command("bisect", model, *flags, "--by", "option", "--json", expect=1)["tactics"]
    assert int(tactic["id"], 16) == 0xABC
    assert "n3" in tactic["layers"][0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ((), "only one release"),
        (("--by", "shape"), "only one shape"),
        (("--good", "fast"), "neither KEY=VALUE nor a variant"),
        (("--good", "precision=fp32"), "changes nothing"),
    ],
)
def test_questions_that_cannot_be_asked(command, model, flags, message):
    with pytest.raises(UsageError, match=message):
        command("bisect", model, "--on", "onnxruntime", *flags)
