from xml.etree import ElementTree

import pytest

from matrix.errors import TargetError
from matrix.model.builder import Builder
from tests.investigate import models


def test_it_names_the_first_wrong_node_and_draws_the_error(command, lab, tmp_path):
    model = models.chain(tmp_path / "m<b>.onnx", "Sigmoid")
    found = command("locate", model, *lab({"kind": "wrong", "node": "culprit"}), "--plot", "p.svg", "--json", expect=1)
    assert (found["node"], found["method"], found["alone"], found["builds"]) == ("culprit", "outputs", True, 3)
    assert [point["wrong"] for point in found["points"]][30:33] == [False, True, True]
    picture = ElementTree.parse(tmp_path / "p.svg")
    assert len(picture.findall("{*}circle")) == 51
    assert "m<b>/fp32" in "".join(picture.getroot().itertext())


def test_a_fault_that_outputs_hide_is_found_by_cutting(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Sigmoid", length=12, at=7)
    text = command("locate", model, *lab({"kind": "wrong", "node": "culprit", "hides": True}), expect=1)
    assert "begins at culprit (Sigmoid)" in text
    assert "hid the mismatch" in text
    assert "is wrong: culprit, n7." in text


@pytest.mark.parametrize("release", ["8.5", "11.4"])
def test_an_overflow_is_named_and_its_cure_works(command, lab, tmp_path, release):
    flags = (models.overflow(tmp_path / "m.onnx", size=8), *lab(release=release), "--precision", "fp16")
    found = command("locate", *flags, "--json", expect=1)
    assert found["overflow"]["tensor"] == "loud_out"
    assert (found["cure"]["layers"], found["cure"]["minimal"]) == (["loud", "quiet"], True)
    assert command("run", *flags, "--option", found["cure"]["option"], "--json")["cells"][0]["status"] == "pass"


def test_a_harmless_overflow_before_the_fault_is_not_blamed(command, lab, tmp_path):
    b = Builder()
    x = b.input("x", [2, 64])
    huge = b.node("Mul", b.node("Mul", x, b.constant(6e4), name="big"), b.constant(1e3), name="huge")
    y = b.node("Add", b.node("Tanh", huge, name="tame"), x, name="sum")
    b.output(b.node("Neg", b.node("Sigmoid", y, name="culprit")))
    flags = (*lab({"kind": "wrong", "node": "culprit"}), "--precision", "fp16")
    found = command("locate", b.save(tmp_path / "m.onnx"), *flags, "--json", expect=1)
    assert (found["node"], found["overflow"], found["cure"]) == ("culprit", None, None)


def test_a_fault_that_only_the_users_tolerance_sees(command, lab, tmp_path):
    models.chain(tmp_path / "m.onnx", "Sigmoid", length=6, at=3)
    (tmp_path / "s.toml").write_text('[[models]]\npath = "m.onnx"\ntolerances = { n5_out = { relative_l2 = 1e-5 } }')
    flags = lab({"kind": "wrong", "node": "culprit", "factor": 1.0002})
    assert command("locate", "s.toml", *flags, "--json", expect=1)["node"] == "culprit"


def test_a_cell_without_a_mismatch(command, lab, tmp_path):
    model = models.chain(tmp_path / "m.onnx", length=3)
    assert "does not fail" in command("locate", model, *lab())
    with pytest.raises(TargetError, match="`trtmatrix reduce` finds the nodes"):
        command("locate", model, *lab({"kind": "fail"}))
