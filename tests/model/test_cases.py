import numpy as np
import onnx
import pytest

from matrix.errors import UsageError
from matrix.model.builder import Builder
from matrix.model.inputs import make_inputs
from matrix.model.read import describe, read_model


@pytest.fixture
def taking(save):
    """A model with inputs of these shapes."""

    def make(**shapes):
        b = Builder()
        return save(b, *(b.node("Identity", b.input(name, shape)) for name, shape in shapes.items()))

    return make


def shapes_of(plan, name):
    return [case.shapes[name] for case in plan.cases]


def test_a_static_model_has_one_case(planned, taking):
    *_, plan = planned(taking(x=[1, 3], y=[]))
    assert ([case.label for case in plan.cases], plan.shapes, plan.notes) == (["x:1x3,y:scalar"], {}, ())


def test_guesses_are_checked_at_min_opt_and_max_and_said(planned, examples):
    *_, plan = planned(examples["transformer"])
    assert shapes_of(plan, "input_ids") == shapes_of(plan, "attention_mask") == [(1, 8), (2, 32), (4, 64)]
    assert plan.timed == 1 and "batch = 1/2/4" in plan.notes[0]


def test_shapes_make_the_profile_and_carry_over_to_other_inputs(planned, examples):
    *_, plan = planned(examples["transformer"], shapes=["input_ids:1x16", "input_ids:[8,4]"])
    assert plan.shapes["attention_mask"] == ((1, 4), (1, 16), (8, 16))
    assert sorted(shapes_of(plan, "attention_mask")) == [(1, 4), (1, 16), (8, 4), (8, 16)]
    assert plan.notes == ()


def test_a_profile_is_kept_as_given(planned, taking):
    *_, plan = planned(taking(x=["n", 3]), profile={"x": {"min": "1x3", "opt": "4x3", "max": "9x3"}}, shapes="x:2x3")
    assert shapes_of(plan, "x") == [(1, 3), (4, 3), (9, 3), (2, 3)]


def test_a_decoders_mask_covers_its_past(planned, taking):
    past = ["batch", 2, "past_sequence_length", 4]
    model = taking(
        ids=["batch", "sequence_length"], past=past, mask=["batch", "past_sequence_length + sequence_length"]
    )
    for case in planned(model)[2].cases:
        assert case.shapes["mask"][1] == case.shapes["ids"][1] + case.shapes["past"][2]


def test_guesses_stay_within_the_table_of_positions(planned, infer, save):
    b = Builder()
    one = b.constant(1, "int64")
    length = b.node("Gather", b.node("Shape", b.input("x", ["batch", "tokens", 4])), one)
    positions = b.node("Gather", b.weights(20, 4), b.node("Range", b.constant(0, "int64"), length, one))
    facts, spec, plan = planned(save(b, b.node("Add", "x", positions)))
    assert infer(spec.path, make_inputs(facts, spec, plan.cases[-1], 0)).shape == (4, 18, 4)


def test_weights_fix_the_channels_and_the_length_of_a_speech_encoder(planned, infer, save):
    b = Builder()
    x = b.input("features", ["batch", "feature_size", "encoder_sequence_length"])
    x = b.node("Relu", b.node("Conv", x, b.weights(4, 80, 3), kernel_shape=[3], pads=[1, 1], strides=[2]))
    facts, spec, plan = planned(save(b, b.node("Add", b.node("Transpose", x, perm=[0, 2, 1]), b.weights(150, 4))))
    assert shapes_of(plan, "features") == [(1, 80, 300), (2, 80, 300), (4, 80, 300)]
    assert infer(spec.path, make_inputs(facts, spec, plan.cases[0], 0)).shape == (1, 150, 4)


def test_a_shape_tensor_takes_values(planned, infer, save):
    b = Builder()
    path = save(b, b.node("Expand", b.input("x", [1, 1]), b.input("size", [2], "int64")))
    facts, spec, plan = planned(path, shapes=["size:2x8", "size:4x3"])
    assert plan.values == {"size": ((2, 3), (2, 8), (4, 8))} and plan.shapes == {}
    assert [infer(path, make_inputs(facts, spec, case, 0)).shape for case in plan.cases] == [
        (2, 3), (2, 8), (4, 8), (4, 3),
    ]  # fmt: skip
    with pytest.raises(UsageError, match="size is a shape tensor"):
        planned(path)
    with pytest.raises(UsageError, match=r"has 3 values\. Give it 2"):
        planned(path, shapes="size:1x2x3")


@pytest.mark.parametrize(("outputs", "role"), [("y", "data"), ("y, steps", "shape")])
def test_a_trip_count_is_a_shape_tensor_if_the_loop_stacks_an_output(tmp_path, outputs, role):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 13]>
        g (int64 n, bool go, float[2] x) => (float[2] y) {{ {outputs} = Loop(n, go, x) }}
    """)
    onnx.save(model, path := tmp_path / "m.onnx")
    assert describe(read_model(path), path).inputs[0].role == role


def bounds(low, usual, high):
    return {"input_ids": {"min": low, "opt": usual, "max": high}}


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("classifier", {"shapes": "imge:1x3x32x32"}, "no input named imge. Did you mean image?"),
        ("classifier", {"shapes": "image:3x32x32"}, "of rank 3, but the model's has rank 4"),
        ("classifier", {"shapes": "image:1x3x32x64"}, "fixes its axis 3 at 32"),
        ("classifier", {"shapes": "image:9999999x3x32x32"}, "the limit is 2,147,483,647"),
        ("classifier", {"ranges": {"image": (2, 1)}}, "the lower first"),
        ("transformer", {"ranges": {"input_ids": (0, 1000)}}, "within 0 to 999"),
        ("transformer", {"shapes": "input_ids:1x8,attention_mask:2x8"}, "batch is 1 in input_ids but 2"),
        ("transformer", {"profile": bounds("4x8", "2x8", "8x8")}, "out of order"),
        ("transformer", {"profile": bounds("1x8", "2x8", "4x8"), "shapes": "input_ids:5x8"}, "outside its profile"),
    ],
)
def test_wrong_shapes_name_the_file_and_the_cause(planned, examples, name, table, message):
    with pytest.raises(UsageError) as error:
        planned(examples[name], **table)
    assert str(error.value).startswith(f"{examples[name]}: ") and message in str(error.value)


def test_an_input_of_unknown_rank_needs_a_shape(planned, taking):
    with pytest.raises(UsageError, match="--shapes x:"):
        planned(taking(x=None))
    assert shapes_of(planned(taking(x=None), shapes="x:2x5")[2], "x") == [(2, 5)]


def test_real_inputs_make_the_profile(planned, taking, tmp_path):
    for index, rows in enumerate((1, 3, 3)):
        np.save(tmp_path / f"{index}.npy", np.zeros((rows, 2), np.float32))
    *_, plan = planned(taking(x=["batch", 2]), inputs=[tmp_path / "*.npy"])
    assert [case.label for case in plan.cases] == ["0.npy", "1.npy", "2.npy"]
    assert (plan.shapes["x"], plan.timed) == (((1, 2), (3, 2), (3, 2)), 1)
