import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import RATE, speech, tone

from voxmine.corpus.errors import VoxmineError
from voxmine.features.embedding import Embedder, filter_banks
from voxmine.features.speakers import find_speakers


def model(shape, steps, kind=TensorProto.FLOAT, **constants):
    """Steps (operator, further inputs, attributes), each applied to the result of the one before."""
    nodes = [helper.make_node(op, [f"x{i}", *more], [f"x{i + 1}"], **rest) for i, (op, more, rest) in enumerate(steps)]
    ends = [helper.make_tensor_value_info("x0", kind, shape)], [helper.make_empty_tensor_value_info(f"x{len(nodes)}")]
    graph = helper.make_graph(nodes, "tiny", *ends, [numpy_helper.from_array(v, k) for k, v in constants.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8).SerializeToString()


def hum_meter(shape, offset=0.0):
    """Hears only how strong three hums are, all of them below the bands that are used without a model."""
    filters = np.stack([tone(hertz, 0.1) for hertz in (40, 70, 100)])[:, None]
    steps = [("Reshape", ["flat"], {}), ("Conv", ["filters"], {"strides": [37]}), ("Abs", [], {})]
    steps += [("ReduceMean", [], {"axes": [2], "keepdims": 0}), ("Add", ["offset"], {})]
    return model(shape, steps, flat=np.array([1, 1, -1]), filters=filters, offset=np.array([offset], "float32"))


SPREAD = [("Abs", [], {}), ("ReduceMean", [], {"axes": [1], "keepdims": 0})]


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("shape", [["batch", "samples"], [1, 1, None], [1, 24_000]])
def test_the_model_decides_who_is_who_however_alike_its_vectors(shape, offset):
    order = [0, 1, 0, 2, 1, 2, 2, 0, 1, 0, 2, 1]
    parts = [speech(3, seed=seed) + tone(40 + 30 * who, 3, 0.05) for seed, who in enumerate(order)]
    spans = list(itertools.pairwise(range(0, 37 * RATE, 3 * RATE)))
    turns = find_speakers(np.concatenate(parts), spans, cut=False, embedder=Embedder(hum_meter(shape, offset)))
    assert [turn.voice for turn in turns] == order


@pytest.mark.parametrize("frames", ["frames", 198])
def test_a_model_of_filter_banks_is_given_them(frames):
    expected = np.abs(filter_banks(speech(2))).mean(axis=0)
    vector = Embedder(model(["batch", frames, 80], SPREAD)).embed(speech(2))
    assert vector == pytest.approx(expected / np.linalg.norm(expected), abs=1e-5)


def test_filter_banks_are_on_the_mel_scale_and_less_their_mean():
    banks = filter_banks(np.concatenate([tone(1000), tone(4000)]))
    assert banks.shape == (198, 80)
    assert banks.mean(axis=0) == pytest.approx(0, abs=1e-3)
    assert (banks[10].argmax(), banks[-10].argmax()) == pytest.approx((27, 60), abs=1)


@pytest.mark.parametrize("samples", [np.empty(0), np.full(100, np.nan), speech(1)[4000:4100]])
def test_any_samples_give_a_finite_vector(samples):
    for each in (hum_meter([1, None]), model([1, None, 80], SPREAD)):
        assert np.isfinite(Embedder(each).embed(samples)).all()


@pytest.mark.parametrize(
    ("unfit", "finding"),
    [
        (b"not a model", "cannot be loaded"),
        (model([1, "frames", 40], SPREAD), r"takes 'x0', a tensor\(float\) shaped \[1, 'frames', 40\]"),
        (model([1, None], SPREAD, TensorProto.DOUBLE), r"tensor\(double\)"),
        (model([1, None, 80], SPREAD[:1]), r"shaped \[1, 98, 80\] for 1 s and \[1, 198, 80\] for 2 s"),
        (model([8, None], SPREAD), r"fails on an input shaped \[1, 16000\]"),
    ],
    ids=["bytes", "bands", "type", "output", "batch"],
)
def test_a_model_that_does_not_fit_is_told_what_is_needed(unfit, finding):
    with pytest.raises(VoxmineError, match=rf"(?s){finding}.*Give .*\[batch, frames, 80\]"):
        Embedder(unfit)
