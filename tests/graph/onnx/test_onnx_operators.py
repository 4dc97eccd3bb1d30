"""The meaning of operators, where ONNX's own node cases are silent: old opsets and odd options."""

import numpy as np
import pytest
from helpers import assert_close
from hypothesis import given
from hypothesis import strategies as st
from onnx_models import assert_agrees, built, model_of, node, results, single

from clconv import reference
from clconv.graph import nodes
from clconv.graph.onnx.operators.coordinates import ROUNDINGS

LEAST = -(2**63)


def cells(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


def floats(*values):
    return np.array(values, "float32")


def case(operator, shape, *constants, **options):
    return pytest.param(operator, shape, constants, options, id=operator)


CASES = [
    case("Squeeze", (1, 3, 1), opset=11, axes=[-1]),
    case("Squeeze", (1, 3, 1), opset=13),
    case("Unsqueeze", (2, 3), opset=11, axes=[0, 2]),
    case("Split", (2, 5), opset=11, split=[2, 3], axis=-1, outputs=("a", "b")),
    case("Split", (7,), num_outputs=3, outputs=("a", "b", "c")),
    case("ReduceSum", (2, 3, 4), opset=11, axes=[0, -1], keepdims=0),
    case("ReduceMean", (2, 3, 4), opset=17, axes=[1]),
    case("ReduceMax", (2, 3, 4), [1]),
    case("ReduceSumSquare", (2, 3), noop_with_empty_axes=1),
    case("Slice", (5, 4), [-1, 9], [LEAST, 0], [0, 1], [-2, -1]),
    case("Slice", (5, 4), [1], [2**63 - 1], None, [2**62]),
    case("Reshape", (2, 3, 4), [0, -1, 2]),
    case("Flatten", (2, 3), axis=2),
    case("Expand", (3, 1), [2, 1, 4]),
    case("Gather", (2, 3, 4), -1, axis=1),
    case("Gather", (2, 3, 4), [[0, -1], [2, 2]], axis=-1),
    case("GatherND", (2, 3, 4), [[[0, -1]], [[1, 2]]]),
    case("GatherND", (2, 3, 4), [[[2], [0]], [[1], [-1]]], batch_dims=1),
    case("Tile", (2, 3), [2, 3]),
    case("Pad", (3, 4), [1, 0, 2, 3], np.float32(7)),
    case("Pad", (3, 4), [2, 1], None, [-1], mode="reflect"),
    case("Pad", (3, 4), [5, 0, 1, 6], mode="wrap", opset=19),
    case("Clip", (9,), None, np.float32(0.1)),
    case("Clip", (9,), np.float32(1), np.float32(-1)),
    case("Celu", (9,), alpha=-2.0),
    *(case("Pow", (2, 3), floats([[power]])) for power in (1, 2, 3, -1, 4)),
    case("MatMul", (4,), cells(2, 4, 3)),
    case("MatMul", (2, 3, 4), cells(4)),
    case("Gemm", (4, 2), cells(3, 4), cells(3), transA=1, transB=1, alpha=2.0, beta=-3.0),
    case("Einsum", (2, 3, 4, 5), cells(2, 3, 6, 5), equation="blxd,blyd->blxy"),
    case("Einsum", (2, 3, 4), cells(4, 5), cells(5, 6), equation="...ij,jk,kl->l..."),
    case("Einsum", (2, 3, 4), cells(5, 3), equation="cba, db"),
    case("BatchNormalization", (2, 3, 4), *(abs(cells(4, 3))), opset=15),
    case("LayerNormalization", (2, 3, 4), cells(4), axis=1, outputs=("y", "mean", "inverse")),
    case("LayerNormalization", (2, 3, 4), cells(3, 4), cells(2, 1, 1)),
    case("Conv", (2, 4, 9), cells(6, 2, 3), cells(6), group=2, pads=[0, 3], dilations=[2]),
    case("ConvTranspose", (1, 2, 4), cells(2, 3, 3), auto_pad="SAME_LOWER", strides=[2]),
    case(
        "ConvTranspose",
        (1, 2, 4),
        cells(2, 3, 3),
        auto_pad="SAME_UPPER",
        output_shape=[8],
        strides=[3],
    ),
    case("AveragePool", (1, 2, 9), kernel_shape=[3], dilations=[2], pads=[2, 1], opset=19),
    case("MaxPool", (2, 3, 5, 6), kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1),
]


@pytest.mark.parametrize(("operator", "shape", "constants", "options"), CASES)
def test_agreement_with_onnx(operator, shape, constants, options):
    x = cells(*shape)
    assert_agrees(single(operator, x, *constants, **options), x=x)


@pytest.mark.parametrize(("operator", "shape", "constants", "options"), CASES)
def test_all_floating_data_takes_the_networks_type(operator, shape, constants, options):
    x = cells(*shape).astype("float16")
    graph = built(single(operator, x, *constants, **options), {"x": x}, "float16")
    assert {one.dtype.name for one in graph.values()} == {"float16"}


@pytest.mark.parametrize("is_constant", [False, True])
def test_softmax_flattens_before_opset_13(is_constant):
    x = cells(2, 3, 4)
    inputs, constants = ({}, {"x": x}) if is_constant else ({"x": x}, {})
    model = model_of([node("Softmax", ["x"], ["y"])], inputs, constants, opset=12)
    assert_close(*results(model, **inputs), np.exp(x) / np.exp(x).sum((1, 2), keepdims=True))


def test_a_group_norm_of_opset_18_has_a_scale_for_each_group():
    x, scale, shift = cells(2, 6, 5), floats(2, 3), floats(-1, 1)
    (old,) = results(single("GroupNormalization", x, scale, shift, num_groups=2), x=x)
    new = single("GroupNormalization", x, scale.repeat(3), shift.repeat(3), num_groups=2, opset=21)
    assert_agrees(new, x=x)
    assert_close(old, *results(new, x=x))


def test_a_batch_norm_is_one_product_and_one_sum():
    x = cells(2, 3, 4)
    graph = built(single("BatchNormalization", x, *abs(cells(4, 3)), opset=11), {"x": x})
    steps = [one for one in nodes.in_order(graph.values()) if one.inputs]
    assert [str(one.op.expression.formula) for one in steps] == ["multiply", "add"]
    assert [one.inputs[1].dtype for one in steps] == ["float64"] * 2


def test_a_backward_slice_from_before_the_start_takes_the_first_cell():
    x = floats(1, 2, 3)
    assert results(single("Slice", x, [-9], [LEAST], [0], [-1]), x=x)[0].tolist() == [1]


@pytest.mark.parametrize(
    ("mode", "pads", "want"),
    [
        ("constant", [-1, 2], [2, 3, 4, 0, 0]),
        ("constant", [-5, 3], [0, 0]),
        ("reflect", [2, -1], [3, 2, 1, 2, 3]),
        ("wrap", [-1, 2], [2, 3, 4, 2, 3]),
        ("edge", [-2, -1], [3]),
    ],
)
def test_negative_pads_crop_first(mode, pads, want):
    x = floats(1, 2, 3, 4)
    assert results(single("Pad", x, pads, mode=mode, opset=19), x=x)[0].tolist() == want


@pytest.mark.parametrize(
    ("auto_pad", "pads"), [("SAME_LOWER", [1, 2, 0, 1]), ("SAME_UPPER", [0, 1, 1, 2])]
)
def test_auto_pad_chooses_the_side_of_the_odd_cell(auto_pad, pads):
    """The evaluator of onnx 1.21 gets these wrong, so it is given the pads."""
    x, w = cells(1, 2, 6, 7), cells(3, 2, 2, 4)
    padded = single("Conv", x, w, pads=pads, strides=[1, 2])
    assert_agrees(padded, x=x)
    (got,) = results(single("Conv", x, w, auto_pad=auto_pad, strides=[1, 2]), x=x)
    assert_close(got, *results(padded, x=x))


def test_an_output_shape_without_auto_pad_crops_more_at_the_start():
    x, w = cells(1, 2, 4), cells(2, 3, 3)
    (got,) = results(single("ConvTranspose", x, w, strides=[2], output_shape=[6]), x=x)
    assert_close(got, reference.conv_transpose(x, w, stride=2)[..., 2:-1])


@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_indices_count_through_the_whole_input(storage_order):
    x = np.round(cells(2, 3, 5, 6))
    x[0, 0] = -np.inf
    options = {"strides": [2, 1], "pads": [1, 2, 1, 2], "dilations": [1, 2]}
    model = single(
        "MaxPool",
        x,
        kernel_shape=[3, 2],
        outputs=("y", "at"),
        storage_order=storage_order,
        **options,
    )
    _, want = reference.max_pool(
        x, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), return_indices=True
    )
    want = want // 6 + want % 6 * 5 if storage_order else want
    want = want + 30 * np.arange(6).reshape(2, 3, 1, 1)
    np.testing.assert_array_equal(results(model, x=x)[1], want, strict=True)


SMOOTH = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@given(st.sampled_from(SMOOTH), st.integers(1, 9), st.integers(2, 20))
def test_linear_resizing(coordinates, length, size):
    x, options = cells(2, length), {"coordinate_transformation_mode": coordinates, "opset": 19}
    assert_agrees(single("Resize", x, None, None, [2, size], mode="linear", **options), x=x)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", SMOOTH)
def test_nearest_resizing_at_exact_ties(coordinates, rounding):
    x, options = cells(5, 8), {"coordinate_transformation_mode": coordinates, "opset": 19}
    assert_agrees(single("Resize", x, None, floats(2, 0.5), nearest_mode=rounding, **options), x=x)


def test_resizing_at_opset_11_has_empty_inputs_and_a_mode_of_its_own():
    x, options = floats(1, 2, 3, 4), {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    model = single("Resize", x, floats(), floats(), [2], nearest_mode="floor", opset=11, **options)
    assert results(model, x=x)[0].tolist() == [2, 4]


def test_a_scale_that_float32_rounds_down_still_gives_the_whole_length():
    x = cells(10)
    assert results(single("Resize", x, None, floats(0.7)), x=x)[0].shape == (7,)


def test_a_resize_that_keeps_the_whole_shape_changes_nothing():
    x = cells(10, 14)
    same = single("Resize", x, None, floats(1.05, 1.05), mode="linear")
    np.testing.assert_array_equal(results(same, x=x)[0], x)
    assert_agrees(single("Resize", x, None, floats(1.05, 2), mode="linear"), x=x)
    crop = {"coordinate_transformation_mode": "tf_crop_and_resize", "mode": "linear"}
    assert_agrees(single("Resize", x, floats(0, 0.25, 0.5, 0.75), None, [10, 14], **crop), x=x)


def test_antialias_changes_nothing_where_axes_grow():
    x = cells(3, 4)
    assert_agrees(single("Resize", x, None, floats(1, 2.5), mode="linear", antialias=1), x=x)


def test_a_split_into_a_sequence():
    steps = [
        node("SplitToSequence", ["x", "two"], ["parts"], axis=1),
        node("SequenceAt", ["parts", "last"], ["y"]),
    ]
    x = cells(2, 5)
    (got,) = results(model_of(steps, {"x": x}, {"two": 2, "last": -1}), x=x)
    np.testing.assert_array_equal(got, x[:, 4:])
