"""Sweep files, inventories and flags: what they mean, and what a mistake is told."""

import json
import tomllib
from pathlib import Path

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix import api
from matrix.errors import UsageError
from matrix.spec.request import Request, resolve
from matrix.spec.shapes import format_shapes, parse_shapes

MODEL = '[[models]]\npath = "tiny.onnx"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (MODEL + "precison = 'fp16'", "models[1].precison is not a known key. Did you mean precisions?"),
        (MODEL + "[targets.a]\nimgae = 'x'", "targets.a.imgae is not a known key. Did you mean image?"),
        (MODEL + "metric = { kind = 'topk', mni = 1 }", "Did you mean min?"),
        (MODEL + "[targets.rtx-1.7]\nssh = 'x'", '[targets."rtx-1.7"]'),
        (MODEL + "precisions = ['fp61']", "'fp61'. Use 'fp32', 'tf32'"),
        (MODEL + "workspace = 4096", "needs a unit"),
        (MODEL + "shapes = 'x=1x8'", "like x:1x3x224x224"),
        ("[[models]]\nname = 'a'", "models[1].path is missing"),
        ("[models]\npath = 'tiny.onnx'", "models should be a list"),
        (MODEL + "name = “a”", "(at line 3, column 8). There is a left double quotation mark"),
        (MODEL + "name\N{NO-BREAK SPACE}= 'a'", "There is a no-break space"),
        (f"```toml\n{MODEL}```", "Delete the ``` lines"),
        (MODEL + "name = 'a", "not valid TOML"),
        (MODEL + "name = 'a'\n" + MODEL + "name = 'a'\nsparsity = true", "two models are named a"),
        ("[targets.a]\nssh = 'x'", "--hosts"),
    ],
)
def test_a_mistake_in_a_file_is_named(tiny, tmp_path, text, words):
    tiny()
    (path := tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(UsageError) as raised:
        resolve(Request([path]))
    assert str(path) in str(raised.value) and words in str(raised.value)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"on": ["orin"]}, "There is no target named orin"),
        ({"precision": ["fp16,int4"]}, "'int4'"),
        ({"timeout": 0}, "timeout"),
        ({"option": ["worksapce=1G"]}, "Did you mean workspace?"),
        ({"min_shapes": "x:1x8"}, "--max-shapes"),
        ({"model": ["tin"]}, "Did you mean tiny?"),
    ],
)
def test_a_mistake_in_a_flag_is_named(tiny, flags, words):
    with pytest.raises(UsageError, match=words.replace("?", r"\?")):
        resolve(Request([tiny()], **flags))


def test_bad_input_exits_2_and_writes_nothing(cli, tiny, tmp_path):
    whole = tiny()
    (tmp_path / "cut.onnx").write_bytes(whole.read_bytes()[:200])
    onnx.save(onnx.load(whole), tmp_path / "split.onnx", save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "w").unlink()
    for arguments, words in [
        (["cut.onnx"], "cut off"),
        (["split.onnx"], "missing"),
        (["tiny.onnx", "--shapes", "x:2x9"], "2x9"),
        (["tiny.onnx", "--shapes", "z:2x8"], "z"),
    ]:
        done = cli("run", *arguments, "--on", "onnxruntime", "--out", "out", "--json", expect=2)
        assert arguments[0] in done.stderr and words in json.loads(done.stdout)["error"]
        assert not (tmp_path / "out").exists()


def test_a_run_is_never_overwritten(tiny, tmp_path):
    first = api.run(tiny(), on="onnxruntime", out=tmp_path / "out")
    with pytest.raises(UsageError, match="already holds a run"):
        api.run(tiny("other"), on="onnxruntime", out=tmp_path / "out")
    assert api.open_run(tmp_path / "out").run == first.run


def test_files_as_editors_save_them(tiny, tmp_path):
    tiny()
    text = "# é\nprecisions = 'fp16'\n" + MODEL
    (path := tmp_path / "sweep.toml").write_text(text)
    clean = resolve(Request([path]))
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert resolve(Request([path])) == clean
    for encoding in ("utf-16", "utf-16-le", "cp1252"):
        path.write_bytes(text.encode(encoding))
        with pytest.raises(UsageError, match="Save it with the encoding UTF-8"):
            resolve(Request([path]))


def test_stems_that_collide_get_their_folders(tiny, tmp_path):
    paths = [tiny("v1/fp/net"), tiny("v2/fp/net"), tiny("v2/other"), tmp_path / "v2" / "other.onnx"]
    assert list(resolve(Request(paths)).models) == ["v1/fp/net", "v2/fp/net", "other"]


def test_targets_spelled_out_on_the_command_line(tiny):
    on = ["ssh://me@orin:2222", "docker://nvcr.io/trt:24.08", "pip:onnxruntime==1.20", "local"]
    targets = resolve(Request([tiny()], on=on)).targets
    assert {name: spec.model_dump(exclude_defaults=True) for name, spec in targets.items()} == {
        on[0]: {"ssh": on[0]},
        on[1]: {"image": "nvcr.io/trt:24.08"},
        on[2]: {"packages": ("onnxruntime==1.20",), "runtime": "onnxruntime"},
        "local": {},
    }


def test_flags_win_over_the_file(tiny, tmp_path):
    tiny()
    (path := tmp_path / "sweep.toml").write_text("timeout = 5\nseed = 3\n" + MODEL + "precisions = 'int8'")
    resolved = resolve(Request([path], precision=["FP16, bf16"], timeout=9, option=["optimization_level=0"]))
    assert (resolved.sweep.timeout, resolved.sweep.seed) == (9, 3)
    assert resolved.models["tiny"].precisions == ("fp16", "bf16")
    assert resolved.variants["default"].given() == {"optimization_level": 0}


def test_a_profile_in_either_tools_spelling(cli, tiny):
    plans = [
        json.loads(cli("run", tiny(), "--dry-run", "--json", *flags).stdout)["models"][0]["cases"]
        for flags in (
            ["--minShapes=x:1x8", "--optShapes=x:3x8", "--maxShapes=x:9x8"],
            ["--trt-min-shapes", "x:[1,8]", "--trt-opt-shapes", "x:[3,8]", "--trt-max-shapes", "x:[9,8]"],
        )
    ]
    assert plans == [["x:1x8", "x:3x8", "x:9x8"]] * 2


@given(st.dictionaries(st.from_regex(r"[a-z/._]{1,6}(:0)?", fullmatch=True), st.tuples(*[st.integers(0, 999)] * 3)))
def test_shapes_survive_being_written(shapes):
    if shapes:
        assert parse_shapes(format_shapes(shapes)) == shapes


def test_init_writes_files_that_run(cli, tiny, tmp_path):
    cli("init", tiny('models/a "b"'), "--on", "onnxruntime", "--on", "nvidia@orin-01", "--out", "lab")
    hosts = tomllib.loads((tmp_path / "lab" / "hosts.toml").read_text())
    assert hosts["targets"] == {"onnxruntime": {"runtime": "onnxruntime"}, "orin-01": {"ssh": "nvidia@orin-01"}}
    results = api.run(tmp_path / "lab" / "sweep.toml", on="onnxruntime", out=tmp_path / "out")
    assert results.cell('a "b"').status == "pass" and not results.failures
    with pytest.raises(LookupError):
        results.cells("typo")

    schema = json.loads(Path(tmp_path, "lab", "sweep.schema.json").read_text())
    assert schema == json.loads(cli("schema", "sweep").stdout) and schema["required"] == ["models"]
    assert "exists already" in cli("init", tiny(), "--out", "lab", expect=2).stderr


def test_shell_completion(cli):
    words = {"_TRTMATRIX_COMPLETE": "complete_bash", "COMP_WORDS": "trtmatrix run --pre", "COMP_CWORD": "2"}
    assert cli(env=words).stdout.split() == ["--precision"]
