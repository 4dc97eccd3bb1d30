"""What the compiler fuses and where it puts things, and that results stay right."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_models import check, compiled, runner_of, texts

from clconv.core.device import described
from clconv.core.window import sliding_window
from clconv.families.registry import modelled_plans
from clconv.families.resample.job import OUTSIDE, AxisTable
from clconv.graph import make
from clconv.graph.cases import CASES, gated_residual, u_net
from clconv.graph.make import apply

LIKES = pytest.mark.parametrize("like", ["avx2", "h100"])


def batch_norm(layers, x):
    each = (x.shape[1], *(1,) * (x.ndim - 2))
    return apply("add", apply("multiply", x, layers.weights(*each)), layers.weights(*each))


def residual_block(layers, x):
    x = layers.conv(x, 8)
    y = apply("relu", batch_norm(layers, layers.conv(x, 8)))
    y = apply("leaky_relu", apply("add", x, batch_norm(layers, layers.conv(y, 8))), 0.25)
    y = batch_norm(layers, layers.conv_transpose(y, 8))
    return [layers.conv(apply("multiply", y, apply("sigmoid", y)), 2, taps=1)]


def dense_block(layers, x):
    x = layers.conv(x, 8)
    for _ in range(3):
        x = make.concat([x, layers.conv(apply("relu", batch_norm(layers, x)), 4)], 1)
    return [layers.conv(layers.pool(x, "avg"), 2, taps=1)]


@LIKES
def test_norms_residuals_and_activations_run_in_the_convolutions(like):
    assert texts(compiled(residual_block, (1, 2, 9, 10), like)) == [
        "conv 3x3 + bias",
        "conv 3x3 + bias + relu",
        "conv 3x3 + bias + residual + leaky_relu",
        "conv_transpose 2x2 + bias + sigmoid, multiply",
        "conv 1x1 + bias",
    ]


@LIKES
def test_a_norm_is_one_pass_in_place_and_nothing_is_copied(like):
    network = compiled(u_net, (1, 1, 16, 16, 16), like)
    assert [text.split()[0].strip(",") for text in texts(network)] == [
        *("conv", "subtract", "max_pool", "conv", "subtract", "conv_transpose", "conv", "conv"),
        "softmax",
    ]
    for step in (network.steps[1], network.steps[4]):
        assert step.places["source0"] == step.places["target"]
    # The concatenation, and the convolution that reads it.
    assert sum(network.arenas.sizes) == 2 * 32 * 16**3 * 4


def test_on_a_cpu_the_step_before_a_norm_takes_its_statistics():
    network = compiled(gated_residual, (1, 1, 16, 16))
    (step,) = (one for one in network.steps if "statistics" in one.text)
    plan = next(modelled_plans(step.job, described("avx2")))
    assert [one.template for one in plan.steps] == ["elementwise/formula", "norm/combine"]


def residual_skip(layers, x):
    skip = apply("add", layers.conv(x, 8), apply("relu", layers.conv(x, 8)))
    return [layers.conv(make.concat([layers.conv(skip, 4), skip], 1), 2)]


@LIKES
def test_a_convolution_with_a_residual_writes_into_a_concatenation(like):
    assert len(compiled(residual_skip, (2, 3, 8, 8), like).steps) == 4


@LIKES
def test_nested_concatenations_are_written_once(like):
    assert "copy" not in texts(compiled(dense_block, (2, 3, 8, 8), like))


def test_half_precision_halves_the_memory():
    whole, half = (compiled(u_net, (1, 1, 16, 16, 16), dtype=one).memory for one in "fe")
    assert all(half[part] <= 0.51 * whole[part] for part in whole)


def test_memory_does_not_grow_with_depth_and_keeps_within_the_largest_buffer():
    def chain(layers, x):
        for _ in range(300):
            x = layers.conv(x, 8)
        return [x]

    nbytes = 8 * 32 * 32 * 4
    assert compiled(chain, (1, 1, 32, 32)).arenas.sizes == [2 * nbytes]
    small = replace(described("avx2"), max_buffer=nbytes + 100)
    assert compiled(chain, (1, 1, 32, 32), small).arenas.sizes == [nbytes, nbytes]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_a_pad_goes_into_the_convolution(ctx, mode):
    def padded(layers, x):
        fill = {"constant_values": OUTSIDE} if mode == "constant" else {}
        tables = [np.pad(range(n), (2, 1), mode, **fill).tolist() for n in x.shape[2:]]
        x = make.resample(x, [None, None, *(AxisTable(tuple(one)) for one in tables)])
        w = layers.weights(2, 2, 3, 3)
        return [make.conv(x, w, None, sliding_window(x.shape[2:], 3), 1)]

    assert texts(check(ctx, padded, (1, 2, 5, 6))) == ["conv 3x3"]


@pytest.mark.oclgrind
def test_a_tiny_network(ctx):
    check(ctx, gated_residual, (1, 2, 4, 6))


def test_a_u_net(ctx):
    check(ctx, u_net, (2, 1, 6, 10))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("function", "shape"),
    [
        *CASES.values(),
        (residual_block, (2, 3, 21, 34)),
        (dense_block, (2, 3, 9, 14, 11)),
        (residual_skip, (2, 3, 21, 34)),
    ],
)
def test_each_type(ctx, function, shape, dtype):
    check(ctx, function, shape, dtype)


def test_a_source_that_is_read_again_is_not_written_over(native):
    def network(layers, x):
        kept = apply("exp", x)
        once = make.reduce("sum", apply("negative", kept), [0])
        mirrored = apply("exp", x)
        return [kept, once, apply("add", mirrored, make.transpose(mirrored, (1, 0)))]

    check(native, network, (5, 5))


def test_outputs_may_be_inputs_constants_twins_or_empty(native):
    def network(layers, x):
        y, nothing = apply("exp", x), make.sliced(x, [slice(0, 0)])
        return [nothing, x, y, y, layers.weights(3), make.reduce("sum", nothing, [0])]

    check(native, network, (5, 5))


@pytest.mark.parametrize("groups", [1, 5])
def test_statistics_of_a_mean_far_above_the_spread(ctx, rng, groups):
    x = (1000 + rng.standard_normal((2, 5, 70, 90))).astype("f")
    x[:, :, 0, 0] = 1100
    runner = runner_of(lambda layers, x: make.statistics(x, groups, 0.0), x, ctx)
    (mean, rest, scale), (want, _, want_scale) = (
        runner.run(ctx, {"x": x}),
        runner.model.reference(x),
    )
    np.testing.assert_allclose(mean.astype("d") + rest, want, rtol=0, atol=1e-4)
    np.testing.assert_allclose(scale, want_scale, rtol=1e-4)


def test_a_flat_image_is_normalised_to_its_shift(ctx):
    def network(layers, x):
        return [make.group_norm(x, 5, 1e-5, layers.weights(5), make.constant(np.arange(5.0)))]

    x = np.full((2, 5, 70, 90), 1000.1, "f")
    (got,) = runner_of(network, x, ctx).run(ctx, {"x": x})
    assert (got == np.arange(5)[:, None, None]).all()


def random_network(choices):
    """Each choice adds a node on earlier ones. All keep the input's spatial shape."""

    def network(layers, x):
        made = [x]
        for kind, first, second, width in choices:
            a, b = made[-1 - first % len(made)], made[-1 - second % len(made)]
            like = b if b.shape == a.shape else layers.conv(b, a.shape[1], taps=1)
            cut = make.sliced(a, [slice(None), slice(a.shape[1] // 2, None)])
            rows = make.reshape(a, (a.shape[0], -(-a.size // a.shape[0])))
            made.append(
                {
                    "conv": layers.conv(a, width),
                    "up": layers.conv_transpose(layers.pool(a), width),
                    "add": apply("add", a, like),
                    "relu": apply("relu", a),
                    "scale": batch_norm(layers, a),
                    "norm": layers.norm(a),
                    "concat": make.concat([a, b], 1),
                    "slice": cut,
                    "flip": make.sliced(a, [slice(None), slice(None), slice(None, None, -1)]),
                    "transpose": make.transpose(a, (0, 1, 3, 2)),
                    "reshape": make.reshape(apply("relu", rows), a.shape),
                }[kind]
            )
        return [made[-1], made[len(made) // 2]]

    return network


KINDS = ["conv", "up", "add", "relu", "scale", "norm", "concat", "concat", "slice", "flip"]
CHOICE = st.tuples(
    st.sampled_from([*KINDS, "transpose", "reshape"]),
    st.integers(0, 2),
    st.integers(0, 4),
    st.sampled_from([1, 3, 4, 8]),
)


@pytest.mark.slow
@settings(max_examples=120)
@given(st.lists(CHOICE, min_size=4, max_size=12), st.integers(1, 2), st.sampled_from([1, 4, 6]))
def test_random_networks(ctx, choices, images, channels):
    check(ctx, random_network(choices), (images, channels, 6, 6))


def test_a_long_resized_axis_is_not_taken_for_a_pad():
    def network(layers, x):
        doubled = AxisTable(tuple(np.arange(x.shape[2]).repeat(2).tolist()))
        return [layers.conv(make.resample(x, [None, None, doubled]), 2, taps=1)]

    assert texts(compiled(network, (1, 2, 200_000))) == ["resample", "conv 1 + bias"]


def test_a_narrowing_cast_rounds_and_zero_keeps_its_sign(native):
    def network(layers, x):
        rounded = apply("subtract", apply("copy", x, dtype="float16"), 1000.0)
        return [rounded, apply("divide", x, 0.0), apply("divide", x, -0.0)]

    x = np.float32([999.68])
    results = runner_of(network, x, native).run(native, {"x": x})
    assert [one.item() for one in results] == [-0.5, np.inf, -np.inf]
