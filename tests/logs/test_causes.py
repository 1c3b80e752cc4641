import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matrix.analysis import logtext
from matrix.analysis.causes import explain
from matrix.analysis.causes.rules import rules
from matrix.results.records import Node

AT = "[01/05/2027-20:00:00] "
RUNNING = "&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=m.onnx\n"
PASSED, FAILED = RUNNING.replace("RUNNING", "PASSED"), RUNNING.replace("RUNNING", "FAILED")
GRAPH = [
    Node("stem", "Conv", ("x",), ("a",)),
    Node("act + 1", "Relu", ("a",), ("b",)),
    Node("det", "Det", ("b",), ("y",)),
]


def error(text, code=4, family="Internal Error"):
    return f"{AT}[TRT] [E] IBuilder::buildSerializedNetwork: Error Code {code}: {family} ({text})\n"


def warning(text):
    return f"{AT}[TRT] [W] {text}\n"


NO_KERNEL = error("Could not find any implementation for node stem + act + 1.", 10)
SKIPPED = "Skipping tactic 0 due to insufficient memory on requested size of 99 detected for tactic 0x0."
NO_ENGINE = f"{AT}[E] Error[2]: [builder.cpp::buildSerializedNetwork::751] Error Code 2: Internal Error (Assertion engine != nullptr failed. )\n"  # noqa: E501


def test_public_failures_get_their_labels(shared):
    records = [json.loads(line) for line in (shared / "corpus/failures.jsonl").read_text().splitlines()]
    assert {r["id"]: explain(r["text"]).cause for r in records} == {r["id"]: r["cause"] for r in records}
    assert {r["cause"] for r in records} | {"unknown"} == set(rules().next_step)


def test_every_rule_is_well_formed():
    known = rules()
    assert {rule.cause for rule in known.causes} == set(known.next_step)
    patterns = [*known.aftermath, *known.secondary, *known.harmless]
    for pattern in patterns + [p for rule in known.causes for p in (*rule.error, *rule.near)]:
        assert not re.search(pattern, ""), pattern


def test_the_first_real_error_decides():
    illegal = error("an illegal memory access was encountered", 1, "Cuda Runtime")
    found = explain(warning("unrelated") + NO_KERNEL + NO_ENGINE + illegal + "Segmentation fault (core dumped)\n")
    assert (found.cause, found.status) == ("no-implementation", "crashed")
    assert found.message == "Could not find any implementation for node stem + act + 1."
    assert found.evidence == (NO_KERNEL.strip(),)


@pytest.mark.parametrize("text", [NO_ENGINE, error("Something that no release has said"), "Segmentation fault", FAILED])
def test_unknown_beats_a_wrong_cause(text):
    found = explain(text)
    assert found.cause == "unknown"
    assert found.status in ("failed", "crashed")
    assert found.message and found.next_step


def test_a_skipped_tactic_explains_only_its_own_layer():
    assert explain(warning(SKIPPED) + NO_KERNEL).cause == "workspace"
    assert SKIPPED in explain(warning(SKIPPED) + NO_KERNEL).evidence[-1]
    chosen = f"{AT}[TRT] [V] >>>>>>>>>>>>>>> Chose Runner Type: CaskConvolution Tactic: 0x1\n"
    assert explain(warning(SKIPPED) + chosen + NO_KERNEL).cause == "no-implementation"


def test_a_flood_of_survivable_errors_does_not_hide_the_real_one():
    flood = "".join(f"{AT}[E] Error[9]: Skipping tactic 0x{n:x} due to exception oops\n" for n in range(500))
    assert explain(flood + NO_KERNEL).cause == "no-implementation"
    assert explain(flood).status == "error"


def test_errors_before_a_finished_build_are_not_the_cause():
    log = error("no further information", 2, "OutOfMemory") + f"{AT}[I] Engine built in 3.2 sec.\n"
    assert explain(log).cause is None
    assert [notice.kind for notice in explain(log).notices] == ["errors"]
    assert explain(log + error("misaligned address", 1, "Cuda Runtime")).cause == "cuda-error"


@pytest.mark.parametrize(
    ("line", "cause", "nodes"),
    [
        ("In node 2 (name: det, operator: Det): UNSUPPORTED_NODE: false", "unsupported-op", ("det",)),
        (
            "In node 2 (name: det, operator: Foo): INTERNAL_ERROR: Op type Foo is not supported in TensorRT-RTX.",
            "unsupported-op",
            ("det",),
        ),
        ("The runner was killed by SIGSEGV (Segmentation fault)", "unknown", ()),
        ("The runner was killed by SIGKILL (Killed), most likely for want of memory", "out-of-memory", ()),
        ("cuMemAlloc failed: CUDA_ERROR_OUT_OF_MEMORY", "out-of-memory", ()),
        ("cuStreamSynchronize failed: CUDA_ERROR_ILLEGAL_ADDRESS", "cuda-error", ()),
        ("The engine cannot run on this GPU, which has compute capability 9.0", "unsupported-gpu", ()),
        (
            "[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : Could not find an implementation for Det(11) node with name 'det'",  # noqa: E501
            "unsupported-op",
            ("det",),
        ),
    ],
)
def test_the_workers_own_lines(line, cause, nodes):
    found = explain(f"[trtmatrix] [E] {line}\n", failed=True, graph=GRAPH)
    assert (found.cause, found.nodes) == (cause, nodes)


def test_the_workers_last_word_does_not_hide_an_error_from_cleaning_up():
    cleanup = (
        f"{AT}[TRT] [E] 1: [cudaResources.cpp::~ScopedCudaEvent::24] Error Code 1: Cuda Runtime (misaligned address)"
    )
    assert explain(f"{cleanup}\n[trtmatrix] [E] The builder gave no engine\n", failed=True).cause == "cuda-error"


def test_the_graph_resolves_names():
    assert explain(NO_KERNEL, graph=GRAPH).nodes == ("stem", "act + 1")
    parser = (
        f'{AT}[E] [TRT] ModelImporter.cpp:720: While parsing node number 0 [Det -> "y"]:\n'
        f"{AT}[E] [TRT] ModelImporter.cpp:726: ERROR: builtin_op_importers.cpp:4 In function importFallbackPluginImporter:\n"  # noqa: E501
        '[8] Assertion failed: creator && "Plugin not found"\n'
    )
    assert explain(parser, graph=GRAPH).message == "Det node det: Plugin not found"


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("TensorRT was linked against cuDNN 8.6.0 but loaded cuDNN 8.4.1", "library-version"),
        ("One or more weights outside the range of INT32 was clamped", "int64-clamped"),
        ("Missing scale and zero-point for tensor a, expect fall back to non-int8 implementation", "int8-scales"),
        ("Layer 'det' (PLUGIN): Unsupported on DLA. Switching this layer's device type to GPU.", "dla-fallback"),
    ],
)
def test_warnings_are_notices_and_not_failures(text, kind):
    for failed in (None, False):
        found = explain(warning(text) * 9, failed=failed)
        assert found.cause is None
        assert [(notice.kind, notice.lines) for notice in found.notices] == [(kind, (warning(text).strip(),))]


def test_a_quiet_success_has_nothing_to_say():
    assert explain("", failed=False) == explain(RUNNING + warning(SKIPPED) + PASSED)
    assert explain("", failed=False).notices == ()


def test_of_several_runs_the_failed_one_is_explained():
    noise = "ERROR: Could not install packages\n"
    assert explain(noise + RUNNING + PASSED).cause is None
    assert explain(noise + RUNNING + NO_KERNEL + FAILED + RUNNING + PASSED).cause == "no-implementation"


def test_a_message_may_span_blocks(monkeypatch, shared):
    log = shared / "corpus/logs/trt10.16-rtx6000ada-plugin-failed.log"
    whole = explain(log)
    assert whole.nodes == ("CustomOpModel-N-0-AddScalar",)
    for size in (170, 211, 500):
        monkeypatch.setattr(logtext, "BLOCK", size)
        assert explain(log) == whole


PIECES = [RUNNING, FAILED, PASSED, NO_KERNEL, "\n", "\r", "[E] ", "[I] ", "In node 1 (name: ", "(", ": ", "Aborted"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8)).map("".join))
def test_any_text_gets_an_answer(text):
    assert explain(text, failed=True, graph=GRAPH).cause in rules().next_step
    assert explain(text, failed=False).cause is None
    assert (explain(text).cause is None) == (explain(text).status == "built")


def test_the_command(cli, tmp_path):
    assert json.loads(cli("explain", "-", "--json", stdin=NO_KERNEL, expect=1).stdout)["cause"] == "no-implementation"
    (tmp_path / "ok.log").write_text(RUNNING + PASSED)
    assert json.loads(cli("explain", "ok.log", "--json").stdout)["cause"] is None
    assert "stops before" in cli("explain", "/dev/stdin", stdin=RUNNING, expect=3).stdout
    assert "\x1b" not in cli("explain", "-", stdin=error("\x1b]0;title\x07"), expect=1).stdout
    assert "No such file" in cli("explain", "absent.log", expect=2).stderr
    assert "empty" in cli("explain", "-", stdin="", expect=2).stderr


def test_a_builds_notices_outlast_the_runs_after_it():
    log = (
        RUNNING + warning("TensorRT was linked against cuDNN 8.6.0 but loaded cuDNN 8.4.1") + PASSED + RUNNING + PASSED
    )
    assert [notice.kind for notice in explain(log, failed=False).notices] == ["library-version"]
