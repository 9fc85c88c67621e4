"""The Triton kernels beside the blocked path: on a GPU, or else in Triton's interpreter."""

from dataclasses import fields

import pytest
import torch

from aura_qa import InputError
from aura_qa.geometry.streaming import AttentionCall, StreamedAttention
from aura_qa.metrics.attention_features import FEATURES
from aura_qa.metrics.attention_reductions import Reductions, Tokens
from aura_qa.models.loading import default_device
from tests.geometry.test_extraction import build, measure

fused = pytest.importorskip("aura_qa.geometry.fused")

RULES = {
    "causal": lambda _b, _h, query, key: key <= query,
    "sliding": lambda _b, _h, query, key: (key <= query) & (query - key < 9),
    "chunked": lambda _b, _h, query, key: (key <= query) & (query // 20 == key // 20),
    "bidirectional": lambda _b, _h, query, key: query >= 0,
    "with_gaps": lambda _b, _h, query, key: (key <= query) & ((query - key) % 3 != 1),
}


def assert_paths_agree(rule, *, drop_first_token=False, softcap=None, spread=2.0):
    torch.manual_seed(0)
    device = default_device()
    query, key, value = (torch.randn(2, heads, 41, 12).to(device) for heads in (4, 2, 2))
    valid = [range(drop_first_token, length) for length in (41, 19)]
    tokens = Tokens.of(valid, [range(14, 18), range(0)], device)
    call = AttentionCall(query * spread, key, value, RULES[rule], 0.3, softcap, None)
    (output, sums), (plain_output, plain_sums) = (
        kind(tokens, tail_distance=5, drop_first_token=drop_first_token)(call, with_bins=True)
        for kind in (fused.FusedAttention, StreamedAttention)
    )
    present = tokens.valid | (torch.arange(41, device=device) == 0)
    torch.testing.assert_close(output[present], plain_output[present], atol=1e-4, rtol=1e-4)
    for name in (field.name for field in fields(Reductions)):
        found, expected = (
            getattr(x, name) if name == "to_bins" else getattr(x, name).mT
            for x in (sums, plain_sums)
        )
        assert found.isfinite().all(), name
        torch.testing.assert_close(
            found[tokens.valid], expected[tokens.valid], atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("drop_first_token", [False, True])
@pytest.mark.parametrize("rule", RULES)
def test_the_kernels_give_the_blocked_sums(rule, drop_first_token):
    assert_paths_agree(rule, drop_first_token=drop_first_token)


@pytest.mark.parametrize("options", [{"softcap": 1.5}, {"spread": 0.0}, {"spread": 40.0}])
def test_capped_tied_and_one_hot_rows_do_too(options):
    assert_paths_agree("causal", drop_first_token=True, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("size", [96, 256])
def test_bfloat16_heads_of_real_sizes_give_the_float32_sums(size):
    torch.manual_seed(0)
    states = [torch.randn(1, heads, 300, size, device="cuda").bfloat16() for heads in (4, 2, 2)]
    tokens = Tokens.of([range(300)], [range(14, 18)], states[0].device)
    kinds = {fused.FusedAttention: torch.bfloat16, StreamedAttention: torch.float32}
    (output, sums), (plain_output, plain_sums) = (
        kind(tokens, tail_distance=5, drop_first_token=False)(
            AttentionCall(*(x.to(dtype) for x in states), RULES["causal"], 0.1, None, None),
            with_bins=True,
        )
        for kind, dtype in kinds.items()
    )
    torch.testing.assert_close(output.float(), plain_output, atol=2e-2, rtol=2e-2)
    torch.testing.assert_close(vars(sums), vars(plain_sums), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("architecture", ["gemma2", "modernbert"])
def test_a_model_gets_the_same_features_without_the_blocked_path(
    monkeypatch, tokenizer, architecture
):
    model = build(architecture).to(default_device())
    expected = measure(model, tokenizer, kernel=False).to_dict()
    monkeypatch.delattr(StreamedAttention, "__call__")
    found = measure(model, tokenizer, kernel=True).to_dict()
    for name in FEATURES:
        assert found[name] == pytest.approx(expected[name], abs=1e-4, nan_ok=True), name


def test_the_kernel_is_refused_on_a_cpu(monkeypatch, tokenizer):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(InputError, match="needs a GPU"):
        measure(build("llama"), tokenizer, kernel=True)
