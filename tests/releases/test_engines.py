"""Engines that travel, and tactics that are replayed."""

import pytest

from tests.releases import graphs
from tests.releases.sweeps import Sweep, expect, releases

OTHERS = {
    "twin": {"release": "8.6", "faults": [{"kind": "wrong_rows", "min_batch": 4}]},
    "later": {"release": "10.3"},
    "ada": {"release": "8.6", "device": "L4"},
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    variants = {
        "plain": {"run_on": list(OTHERS)},
        "portable": {"run_on": ["later", "ada"], "version_compatible": True, "hardware_compatibility": "ampere_plus"},
        "starved": {"run_on": "twin", "workspace": "1K"},
    }
    return Sweep(folder, releases("8.6") | OTHERS, models=[graphs.cnn(folder)], variants=variants, on="8.6")


def test_only_the_builder_builds(sweep):
    assert [name for name in sweep.targets if sweep.builds(name)] == ["8.6"]
    assert sweep.misuses() == []


def test_an_engine_is_verified_where_it_is_loaded(sweep):
    expect(sweep.cell("8.6", variant="plain"), "pass")
    cell = expect(sweep.cell("twin", variant="plain from 8.6"), "mismatch")
    assert cell.built_on == "8.6"
    assert [(check.batch, check.wrong_rows) for check in cell.checks if not check.passed] == [(4, (1, 2, 3))]


@pytest.mark.parametrize("target", ["later", "ada"])
def test_another_release_or_gpu_needs_a_compatible_engine(sweep, target):
    cell = expect(sweep.cell(target, variant="plain from 8.6"), "failed")
    assert (cell.stage, cell.cause) == ("load", "engine-incompatible")
    assert expect(sweep.cell(target, variant="portable from 8.6"), "pass").layer_count == 3


def test_with_no_engine_there_is_nothing_to_load(sweep):
    expect(sweep.cell("twin", variant="starved from 8.6"), "skipped", "8.6 built no engine")


def test_tactics_are_replayed_only_when_that_is_asked(tmp_path):
    targets, models = releases("7.2", "8.0", "10.3"), [graphs.cnn(tmp_path, dynamic=False)]

    def replayed(*flags, on=tuple(targets)):
        sweep = Sweep(tmp_path, targets, "--no-cache", *flags, models=models, on=on)
        said = {name: expect(sweep.cell(name), "pass").replayed_tactics for name in on}
        assert said == {name: sweep.builds(name)[-1]["replayed"] > 0 for name in on}
        return said

    assert not any(replayed().values())
    assert replayed("--timing-cache") == {"7.2": False, "8.0": True, "10.3": True}
    assert replayed(on=["10.3"]) == {"10.3": False}
