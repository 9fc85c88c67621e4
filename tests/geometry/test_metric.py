from math import factorial, log
from pathlib import Path

import evaluate
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from aura_qa import InputError, load_metric
from aura_qa.metrics import attention_geometry as metric_folder
from aura_qa.metrics import attention_tensors
from aura_qa.metrics.attention_features import FEATURES
from tests.geometry.twin import assert_features_match, eager_attention, twin_features
from tests.tiny_models import tiny_model

N, SPAN = 20, (4, 6)
POSITIONS = np.arange(N)


def stacked(matrix):
    return np.tile(matrix, (3, 2, 1, 1))


def features_of(attention, span=SPAN, **options):
    found = load_metric("attention_geometry").compute(
        attentions=[attention], answer_spans=[span], **options
    )
    return {name: values[0] for name, values in found.items()}


CLOSED_FORMS = {
    "uniform": (
        np.full((N, N), 1 / N),
        {
            "center_of_mass_distance": N / 4,
            "locality": (N**2 - 1) / (3 * N),
            "tail_mass": (N - 17) * (N - 16) / N**2,
            "row_entropy": log(N),
            "key_entropy": log(N),
            "top1_margin": 0,
            "gini": 0,
            "sink_mass": 1 / N,
            "focus_to": 2 / N,
            "focus_to_entropy": log(N),
            "focus_from_entropy": log(N),
            "focus_from_topk_mass": 5 / N,
        },
    ),
    "one-hot": (
        np.eye(N)[[0] * N],
        {
            "center_of_mass_distance": (N - 1) / 2,
            "locality": (N - 1) / 2,
            "tail_mass": (N - 17) / N,
            "row_entropy": 0,
            "key_entropy": 0,
            "top1_margin": 1,
            "gini": (N - 1) / N,
            "sink_mass": 1,
            "focus_to": 0,
            "focus_to_entropy": 0,
            "focus_from_entropy": 0,
            "focus_from_topk_mass": 1,
        },
    ),
    "diagonal": (
        np.eye(N),
        {
            "center_of_mass_distance": 0,
            "locality": 0,
            "tail_mass": 0,
            "row_entropy": 0,
            "key_entropy": log(N),
            "top1_margin": 1,
            "gini": 0,
            "sink_mass": 1 / N,
            "focus_to": 2 / N,
            "focus_to_entropy": log(2),
            "focus_from_entropy": log(2),
            "focus_from_topk_mass": 1,
        },
    ),
    "causal uniform": (
        np.tri(N) / (POSITIONS[:, None] + 1),
        {
            "center_of_mass_distance": (N - 1) / 4,
            "locality": (N - 1) / 4,
            "row_entropy": log(factorial(N)) / N,
            "top1_margin": 1 / N,
        },
    ),
}


@pytest.mark.parametrize("case", CLOSED_FORMS)
def test_simple_attention_gives_closed_forms(case):
    matrix, stems = CLOSED_FORMS[case]
    expected = {"persistence": 1, "curvature": 0, "topk_overlap": 1, "head_similarity": 1}
    for stem, value in stems.items():
        expected |= {f"{stem}_{x}": value for x in ("mean", "q25", "q75")} | {f"{stem}_std": 0}
    found = features_of(stacked(matrix))
    assert tuple(found) == FEATURES
    assert_features_match(found, expected, 1e-5)


def test_heads_and_layers_that_share_nothing_give_closed_forms():
    keys = np.arange(6).reshape(3, 2, 1).repeat(N, axis=-1)
    expected = {"persistence": 0, "curvature": 3**0.5, "topk_overlap": 0, "head_similarity": 0}
    assert_features_match(features_of(np.eye(N)[keys], top_k=1), expected, 1e-6)


@settings(max_examples=25)
@given(st.integers(1, 4), st.integers(1, 4), st.integers(2, 30), st.booleans(), st.integers(0, 99))
def test_any_attention_gives_the_twins_features(layers, heads, length, drop, seed):
    random = np.random.default_rng(seed)
    attention = random.dirichlet(np.full(length, 0.5), (layers, heads, length))
    span = tuple(sorted(random.choice(length + 1, 2, replace=False))) if seed % 4 else None
    options = {"drop_first_token": drop, "tail_distance": seed % 7, "top_k": 1 + seed % 6}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention_tensors, "_BLOCK_SIZE", 7)
        found = features_of(attention, span, per_layer=True, per_head=True, **options)
    assert_features_match(found, twin_features(attention, span, **options))


@pytest.mark.parametrize("before", [0, 5])
def test_left_and_right_padding_give_the_features_of_the_row_alone(before):
    model, ids = tiny_model("gpt2"), list(range(30, 30 + N))
    mask = torch.tensor([[0] * before + [1] * N + [0] * (5 - before)])
    padded = torch.zeros_like(mask).masked_scatter(mask.bool(), torch.tensor(ids))
    positions = (mask.cumsum(-1) - 1).clamp(min=0)
    layers = model(padded, attention_mask=mask, position_ids=positions, output_attentions=True)
    found = features_of(layers.attentions, (before + 4, before + 6), attention_masks=mask)
    expected = twin_features(eager_attention(model, ids), SPAN)
    assert_features_match(found, {name: expected[name] for name in FEATURES})


def test_rows_can_be_added_in_steps_and_the_metric_used_again():
    metric = evaluate.load(str(Path(metric_folder.__file__).parent), keep_in_memory=True)
    metric.add(attentions=stacked(np.eye(3)))
    metric.add_batch(attentions=[stacked(np.eye(4))], answer_spans=[(1, 2)])
    found = metric.compute(attentions=torch.eye(5, dtype=torch.bfloat16).expand(1, 3, 2, 5, 5))
    np.testing.assert_allclose(found["key_entropy_mean"], np.log([3, 4, 5]), atol=1e-6)
    np.testing.assert_allclose(found["focus_to_mean"], [np.nan, 1 / 4, np.nan])
    assert metric.compute(attentions=[stacked(np.eye(2))])["sink_mass_mean"] == [0.5]


def test_it_combines_with_another_metric():
    both = evaluate.combine([load_metric("attention_geometry"), load_metric("qa_accuracy")])
    inputs = {"attentions": [stacked(np.eye(N))], "answer_spans": [SPAN]}
    both.add_batch(predictions=["x"], references=[["x"]], **inputs)
    found = both.compute()
    assert (found["exact_match"], found["top1_margin_mean"]) == (1, [1])


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"attentions": [np.eye(N)[None]]}, r"Row 0: a layer has shape \(20, 20\)"),
        ({"attentions": [stacked(np.ones((N, N)))]}, "sum to 1"),
        ({"attentions": [stacked(np.full((N, N), np.nan))]}, "sum to 1"),
        ({"attentions": [stacked(np.eye(N)[[0] * N])], "drop_first_token": True}, "alone"),
        ({"answer_spans": [(5, N + 1)]}, "within 0 to 20"),
        ({"answer_spans": [SPAN, SPAN]}, "differ in length"),
        ({"attention_masks": [[1, 0] * (N // 2)]}, "one run of ones"),
        ({"attentions": None, "top_k": 3}, "pass top_k to add_batch"),
    ],
)
def test_bad_input_is_named(inputs, words):
    with pytest.raises(InputError, match=words):
        load_metric("attention_geometry").compute(**{"attentions": [stacked(np.eye(N))], **inputs})
