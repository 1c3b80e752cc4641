import json
import re

import pytest

from matrix.analysis import logtext
from matrix.analysis.trtexec import read_log, read_profile
from matrix.analysis.trtexec.columns import Names
from matrix.analysis.trtexec.files import read_calibration
from matrix.analysis.trtexec.importing import import_files
from matrix.errors import UsageError
from matrix.results.store import open_run

KEPT_AS = {
    "clean": lambda line: line,
    "crlf": lambda line: f"{line}\r",
    "padded": lambda line: f"{line}  ",
    "colour": lambda line: f"\x1b[1;32m{line}\x1b[0m",
    "github": lambda line: f"2027-01-05T20:00:00.1234567Z {line}",
    "jenkins": lambda line: f"[2027-01-05T20:00:00.123Z] {line}",
    "jenkins-clock": lambda line: f"20:00:00  {line}",
    "docker-build": lambda line: f"#12 3.456 {line}",
    "compose": lambda line: f"builder-1  | {line}",
}


def log(flags="--onnx=net.onnx", device="Orin", median=2.5, body=(), verdict="PASSED"):
    banner = f"TensorRT.trtexec [TensorRT v100300] # trtexec {flags}"
    figures = f"min = 1 ms, max = 9 ms, mean = 3 ms, median = {median} ms, percentile(90%) = 4 ms"
    lines = [f"Selected Device: {device}", "Engine built in 2 sec.", "Starting inference"]
    lines += [f"Latency: {figures.replace(str(median), '77')}", f"GPU Compute Time: {figures}", *body]
    text = "".join(f"[01/05/2027-20:00:00] [I] {line}\n" for line in lines)
    return f"&&&& RUNNING {banner}\n{text}" + (f"&&&& {verdict} {banner}\n" if verdict else "")


def layer_file(*names):
    return json.dumps({"Layers": names})


def profile(**times):
    return json.dumps([{"count": 9}, *({"name": name, "averageMs": 9, "medianMs": ms} for name, ms in times.items())])


@pytest.fixture
def imported(tmp_path):
    def run(files, **names):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return import_files([tmp_path / name for name in files], tmp_path / "result", Names(**names))[0]

    return run


def manifest(shared, ending):
    entries = json.loads((shared / "corpus/manifest.json").read_text())
    found = [
        (shared / "corpus" / entry["file"], entry["expect"]) for entry in entries if entry["file"].endswith(ending)
    ]
    assert found
    return found


def test_real_logs_however_they_were_kept(shared):
    for path, expect in manifest(shared, ".log"):
        lines = path.read_text().rstrip("\n").split("\n")
        seen = []
        for style, change in KEPT_AS.items():
            run = read_log("\n".join(map(change, lines)) + "\n")[-1]
            got = [run.version, run.device, run.compute_capability, run.passed, run.latency_ms]
            assert got == list(expect.values()), (path.name, style)
            seen.append((run.status, run.stage, run.explanation, run.flags, run.layer_log.layers(), run.layer_times))
            assert seen[-1] == seen[0], (path.name, style)


def test_real_logs_joined_in_one_file(shared, monkeypatch):
    def facts(runs):
        return [(r.version, r.status, r.latency_ms, r.explanation.cause, r.layer_log.layers()) for r in runs]

    # The log with no start goes after one that ended.
    paths = [path for path, _ in manifest(shared, ".log")]
    apart = facts(run for path in paths for run in read_log(path))
    monkeypatch.setattr(logtext, "BLOCK", 5003)
    assert facts(read_log("\n".join(path.read_text() for path in paths))) == apart


def test_real_layer_files_profiles_and_caches(shared, tmp_path):
    for index, (path, expect) in enumerate(manifest(shared, ".json")):
        (cell,) = import_files([path], tmp_path / str(index), Names())[0].run.cells
        assert (cell.layer_count, cell.status) == (expect["layers"], "built"), path.name
    for path, expect in manifest(shared, ".cache"):
        assert read_calibration(path)._asdict() == expect


def test_the_whole_corpus_through_the_command(shared, cli, tmp_path):
    files = sorted((shared / "corpus").glob("l*/*"))
    done = cli("import", *files, "--out", "all", "--json", expect=1)
    cells = {(cell["model"], cell["target"]): cell for cell in json.loads(done.stdout)["cells"]}
    outcomes = {key[0]: (c["status"], c["stage"], c["cause"]) for key, c in cells.items() if c["status"] != "built"}
    assert outcomes == {
        "model-addscalar": ("failed", "parse", "unsupported-op"),
        "model_gn": ("failed", "build", "unknown"),
        "script": ("crashed", "build", "myelin"),
        "cypriotbert": ("error", None, None),
    }
    paired = cells["resnet50-int8", "rtx-3080-8.6.1"]
    assert (paired["precision"], paired["layer_count"], paired["latency_ms"]) == ("int8", 59, 0.275391)
    assert len([key for key in cells if key[0] == "trt8-a100-resnet"]) == 2
    assert "140 tensors" in done.stderr
    assert (tmp_path / "all/report.html").stat().st_size
    assert "already holds a run" in cli("import", files[0], "--out", "all", expect=2).stderr


def test_devices_are_columns_and_builds_are_rows(imported):
    run = imported(
        {
            "a.log": log() + log("--onnx=C:\\my models\\net.onnx --best") + log(median=2.6),
            "b.log": log(device="NVIDIA A10"),
            "c.log": log(),
            "d.log": log("--onnx=net.onnx --shapes=x:8x3 --useDLACore=0"),
        }
    ).run
    assert [str(cell.key) for cell in run.cells] == [
        "net/fp32/default/orin-10.3.0",
        "net/int8+fp16/default/orin-10.3.0",
        "net/fp32/default #2/orin-10.3.0",
        "net/fp32/default/a10-10.3.0",
        "net/fp32/default/orin-10.3.0-c",
        "net/fp32/x:8x3 useDLACore=0/orin-10.3.0",
    ]
    assert [target.jetson for target in run.targets] == [True, False, True]
    assert {cell.status for cell in run.cells} == {"built"}


def test_given_names(imported):
    (cell,) = imported({"a.log": log("--loadEngine=x.plan")}, model="net", precision="fp16", target="lab").run.cells
    assert str(cell.key) == "net/fp16/default/lab"


def test_each_cell_keeps_its_own_log(imported):
    stored = imported({"ci.log": "export TOKEN=secret\n" + log(median=5) + log("--onnx=b.onnx", median=6)})
    stored = open_run(stored.folder)
    assert [stored.log_file(cell).read_text() for cell in stored.run.cells] == [
        log(median=5),
        log("--onnx=b.onnx", median=6),
    ]


def test_a_log_cut_anywhere_never_gives_a_wrong_figure():
    text = log(median=12.75)
    verdict = text.index("&&&& PASSED") + len("&&&& PASSED")
    for cut in range(len(text)):
        for run in read_log(text[:cut]):
            assert run.status == ("built" if cut >= verdict else "error")
            assert run.latency_ms in (None, 12.75) and run.version in (None, "10.3.0")
        assert {run.latency_ms for run in read_log(text[cut:])} <= {None, 12.75}


@pytest.mark.parametrize(
    ("ending", "status"), [("", "error"), ("Segmentation fault (core dumped)\n", "crashed"), ("Killed\n", "crashed")]
)
def test_endings_without_a_verdict(ending, status):
    (run,) = read_log(log(verdict=None) + ending)
    assert (run.status, run.stage) == (status, "run" if ending else None)


@pytest.mark.parametrize(
    "table",
    [
        [
            "    Layer   Time (ms)   Avg. Time (ms)   Time %",
            " Conv 1 + 2   4.00   0.25   100.0",
            "Total 4.00 0.25 100.0",
        ],
        ["Layer  Time (ms)  Avg. Time (ms)  Median Time (ms)  Time %", "Conv 1 + 2   4.00   0.3   0.25   100.0"],
        ["   Time(ms)   Avg.(ms)   Median(ms)   Time(%)   Layer", "  4.00   0.3   0.25   100.0   Conv 1 + 2"],
    ],
)
def test_a_dumped_profile(table):
    (run,) = read_log(log(body=["=== Profile (16 iterations ) ===", *table, ""]))
    assert run.layer_times == {"Conv 1 + 2": 0.25}


def test_exports_join_the_log_of_their_own_machine(imported):
    command = "--onnx=net.onnx --exportLayerInfo=out/l.json --exportProfile=out/p.json --calib=c.cache"
    files = {"c.cache": "TRT-8601-EntropyCalibration2\nx:0: 3c00e995\n"}
    for device, time in (("Orin", 1.0), ("A10", 2.0)):
        files |= {f"{device}/p.json": profile(conv=time), f"{device}/l.json": layer_file("conv")}
        files[f"{device}/build.log"] = log(command, device)
    stored = imported(files)
    assert {c.target: stored.layers(c)[0].time_ms for c in stored.run.cells} == {"orin-10.3.0": 1, "a10-10.3.0": 2}
    assert "1 tensors" in stored.run.cells[0].notices[0].message


def test_unrelated_exports_get_their_own_column(imported):
    stored = imported({"a.log": log(), "b.layers.json": layer_file("conv"), "b.profile.json": profile(conv=1)})
    assert [(cell.target, cell.layer_count) for cell in stored.run.cells] == [("orin-10.3.0", None), ("b", 1)]


def test_a_profile_with_nan(tmp_path):
    path = tmp_path / "p.json"
    path.write_text('[{ "count" : 0 }, { "name" : "a", "averageMs" : 0.5, "percentage" : -nan }]')
    assert read_profile(path) == {"a": 0.5}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (log().encode("utf-16"), "UTF-16"),
        ("", "is empty"),
        ("Dear diary\n", "not a trtexec log"),
        (layer_file("a", "b")[:-5], "cut off"),
        ('[{"startEnqMs": 1}]', "lists no layers"),
    ],
)
def test_bad_files_are_refused_before_anything_is_written(imported, tmp_path, content, said):
    with pytest.raises(UsageError, match=f"bad.txt.*{re.escape(said)}"):
        imported({"bad.txt": content})
    assert not (tmp_path / "result").exists()
