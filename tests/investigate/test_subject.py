"""Naming a stored cell."""

import pytest

from matrix.errors import UsageError
from tests.investigate import models
from tests.support import standin


def test_a_stored_cell(command, tmp_path):
    model = models.chain(tmp_path / "m.onnx", "Sigmoid", length=3, at=1, batch="batch")
    faults = [{"kind": "wrong", "node": "culprit"}]
    hosts = standin.inventory(tmp_path, gpu=standin.target(tmp_path, faults=faults))
    flags = ("--precision", "fp32,fp16", "--shapes", "x:3x4x8x8", "--seed", 7, "--option", "workspace=64M")
    stored = command("run", model, "--hosts", hosts, *flags, "--out", "run", "--json", expect=1)["cells"][0]

    with pytest.raises(UsageError, match=r"Choose one with:\n  --precision fp32\n  --precision fp16"):
        command("locate", "run")
    hosts.unlink()  # the run's own record of the target is enough
    (folder,) = tmp_path.glob("run/cells/m-fp32-*")
    cell = command("bundle", folder, "-o", "b.zip", "--json")["cell"]
    assert [cell[key] for key in ("message", "options", "inputs_sha256")] == [
        stored[key] for key in ("message", "options", "inputs_sha256")
    ]

    models.chain(model, length=3, batch="batch")
    with pytest.raises(UsageError, match="has changed since the run"):
        command("locate", "run/run.json", "--precision", "fp32")
    model.unlink()
    with pytest.raises(UsageError, match="is gone"):
        command("locate", folder)


def test_secrets_come_from_the_inventory(command, lab, tmp_path):
    flags = lab({"kind": "fail"}, env={"API_TOKEN": "hunter2-hunter2"})
    command("run", models.chain(tmp_path / "m.onnx", length=1), *flags, "--out", "run", expect=1)
    command("reduce", "run", "-o", "small.onnx")
    assert "hunter2" not in (tmp_path / "small.sweep.toml").read_text()
    moved = flags[1].rename(tmp_path / "moved.toml")
    with pytest.raises(UsageError, match="Give its inventory with --hosts"):
        command("bundle", "run", "-o", "b.zip")
    command("bundle", "run", "--hosts", moved, "-o", "b.zip")


def test_exit_statuses_of_the_real_command(cli, tmp_path):
    model = models.chain(tmp_path / "m.onnx", length=1)
    assert "--precision fp16" in cli("locate", model, "--precision", "fp32,fp16", expect=2).stderr
    assert "does not fail" in cli("reduce", model, "--on", "onnxruntime", "-o", "small.onnx", expect=3).stderr
