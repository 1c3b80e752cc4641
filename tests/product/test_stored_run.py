"""results/example is a real run of format 1. Every later release must open it, whole: never write it again."""

import json
from pathlib import Path

from matrix import api
from matrix.results import codec
from matrix.results.store import cell_folder

EXAMPLE = Path(__file__).parents[2] / "results" / "example"


def holds(read, stored):
    """Later formats may add fields."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items() if key != "format")
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def test_nothing_is_lost_in_opening_it():
    stored, results = json.loads((EXAMPLE / "run.json").read_bytes()), api.open_run(EXAMPLE)
    assert (stored["format"], len(stored["cells"]), len(results.failures)) == (1, 12, 2)
    assert holds(json.loads(codec.dump(results.run)), stored)
    for cell in (cell for cell in results.run.cells if cell.status == "pass"):
        layers = json.loads((EXAMPLE / cell_folder(cell.key) / "layers.json").read_bytes())
        assert holds(json.loads(codec.dump(results.layers(cell))), layers)
        assert "[TRT]" in results.log_file(cell).read_text()


def test_it_is_reported_and_compared(cli, tmp_path):
    cli("report", EXAMPLE, "-o", "report.html", expect=1)
    assert "sm80_xmma_fprop" in (tmp_path / "report.html").read_text()
    cli("diff", EXAMPLE, EXAMPLE)
    text = cli("diff", EXAMPLE, "--base", "trt-8.5", "--new", "rtx-1.4", expect=1).stdout
    assert "myelin" in text and "0.544 ms" in text
