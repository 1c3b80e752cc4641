import json
import re

import pytest

from matrix.worker import jetson
from tests.support.lab_jetson import ORIN, ORIN_FACTS, write


@pytest.fixture
def samples(shared):
    everything = json.loads((shared / "platforms/samples.json").read_text())

    def of(kind):
        found = [(sample["platform"], sample["text"]) for sample in everything if sample["kind"] == kind]
        assert found
        return found

    return of


def test_a_whole_board(tmp_path):
    root = write(tmp_path, ORIN)
    assert jetson.describe(root) == ORIN_FACTS
    assert jetson.sample(root) == {
        "clock_mhz": 612,
        "max_clock_mhz": 1300.5,
        "temperature_c": 54.406,
        "overcurrent": 42,
        "reasons": [],
    }


def test_another_arm_board_is_no_jetson(tmp_path):
    root = write(tmp_path, {"proc/device-tree/model": "Raspberry Pi 5\0"})
    assert jetson.describe(root) == {}
    assert not any(jetson.sample(root).values())


def test_real_releases_give_their_jetpack(tmp_path, samples):
    for platform, text in samples("nv_tegra_release"):
        assert jetson.describe(write(tmp_path, {"etc/nv_tegra_release": text}))["jetpack"] == platform.split()[-1]


def test_an_unknown_release_gives_only_its_generation(tmp_path):
    root = write(tmp_path, {"etc/nv_tegra_release": "# R36 (release), REVISION: 9.9, GCID: 1"})
    assert jetson.describe(root) == {"l4t": "36.9.9", "jetpack": "6.x"}


def test_real_models_are_recognised_without_a_release_file(tmp_path, samples):
    packages = "Package: a\nVersion: 1\n\nPackage: nvidia-l4t-core\nSection: kernel\nVersion: 39.2.1-20260806224157\n"
    for _, text in samples("device_tree_model"):
        root = write(tmp_path, {"proc/device-tree/model": text, "var/lib/dpkg/status": packages})
        assert jetson.describe(root) == {"module": text[:-1], "l4t": "39.2.1", "jetpack": "7.2.1"}


def test_real_power_mode_files(tmp_path, samples):
    [(_, modes)] = samples("nvpmodel_conf")
    boards = [{"var/lib/nvpmodel/status": text, "etc/nvpmodel.conf": modes} for _, text in samples("nvpmodel_status")]
    assert [jetson.describe(write(tmp_path, ORIN | board))["power_mode"] for board in boards] == ["15W", "mode 2"]


def test_real_nvpmodel_output_where_the_files_are_missing(tmp_path, samples):
    for _, text in samples("nvpmodel_q"):
        tool = {"usr/sbin/nvpmodel": f"#!/bin/sh\ncat <<END\n{text}END\n", "var/lib/nvpmodel/status": ""}
        root = write(tmp_path, ORIN | tool)
        (tmp_path / "usr/sbin/nvpmodel").chmod(0o755)
        assert re.search(f"Power Mode: {jetson.describe(root)['power_mode']}\n", text)


@pytest.mark.parametrize("node", ["57000000.gpu", "17000000.gp10b", "17000000.gv11b", "17000000.ga10b", "gpu-gpc-0"])
def test_each_generations_gpu_clock(tmp_path, node):
    files = {f"sys/class/devfreq/{node}/cur_freq": "921600000", "sys/class/devfreq/gpu-nvd-0/cur_freq": "1"}
    assert jetson.sample(write(tmp_path, files))["clock_mhz"] == 921.6


@pytest.mark.parametrize("reading", ["-256000", "", "garbage"])
def test_a_sleeping_gpu_gives_the_junction_temperature(tmp_path, reading):
    root = write(tmp_path, ORIN | {"sys/class/thermal/thermal_zone1/temp": reading})
    assert jetson.sample(root)["temperature_c"] == 56


def test_a_capped_clock_is_throttling(tmp_path):
    root = write(tmp_path, ORIN | {"sys/class/thermal/cooling_device1/cur_state": "3"})
    assert jetson.sample(root)["reasons"] == ["thermal"]


def test_the_hosts_identity_outranks_an_images(tmp_path, monkeypatch):
    root = write(tmp_path, ORIN)
    monkeypatch.setenv(jetson.IDENTITY_VARIABLE, json.dumps({"etc/nv_tegra_release": "# R35 (release), REVISION: 4.1"}))
    assert jetson.describe(root) == {"l4t": "35.4.1", "jetpack": "5.1.2", "cuda": "12.6.11"}
    monkeypatch.setenv(jetson.IDENTITY_VARIABLE, "{}")
    assert jetson.describe(root) == {}
