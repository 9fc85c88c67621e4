import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aura_qa import EmotionSubspace, InputError, pair_loss
from aura_qa.models.loading import load_model
from aura_qa.models.sites import blocks, recording
from tests.tiny_models import SMOL
from tests.twins import literal_pair_loss


def random_case(seed, tokens=5, rank=3):
    torch.manual_seed(seed)
    first, second = torch.randn(2, 2, tokens, 16).requires_grad_()
    return first, second, torch.linalg.qr(torch.randn(2, 16, rank)).Q, torch.randn(2, 16)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 8), st.floats(0, 3), st.floats(0, 3))
def test_value_and_gradient_match_the_literal_twin(seed, tokens, rank, alpha, beta):
    case = random_case(seed, tokens, rank)
    fast = pair_loss(*case, alpha=alpha, beta=beta)
    literal = literal_pair_loss(*case, alpha, beta).mean()
    torch.testing.assert_close(fast, literal)
    torch.testing.assert_close(
        torch.autograd.grad(fast, case[:2]), torch.autograd.grad(literal, case[:2])
    )


def test_closed_form_cases():
    first, _, basis, mean = random_case(0)
    moved_inside = first + torch.randn(2, 5, 3) @ basis.mT
    assert pair_loss(first, moved_inside, basis, mean).item() == pytest.approx(0, abs=1e-5)
    mirrored = 2 * mean[:, None] - first
    assert pair_loss(first, mirrored, basis, mean, alpha=1, beta=10).item() == pytest.approx(22)


def test_states_at_the_mean_give_finite_gradients():
    _, _, basis, mean = random_case(0)
    states = mean[:, None].clone().requires_grad_()
    assert torch.autograd.grad(pair_loss(states, states, basis, mean), states)[0].isfinite().all()


def test_it_is_float32_under_autocast():
    first, second, basis, mean = random_case(1)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = pair_loss(first.bfloat16(), second.bfloat16(), basis, mean)
    assert mixed == pair_loss(first.bfloat16().float(), second.bfloat16().float(), basis, mean)


def test_mismatched_shapes_are_refused():
    first, second, basis, mean = random_case(0)
    with pytest.raises(InputError, match="not aligned"):
        pair_loss(first, second[:, :3], basis, mean)
    with pytest.raises(InputError, match="do not fit"):
        pair_loss(first, second, basis[:1], mean[:1])


def test_cancellation_is_harmless_on_a_real_model_with_outlier_dimensions(variants):
    model, tokenizer = load_model(SMOL, device=torch.device("cpu"))
    subspace = EmotionSubspace.fit(model, tokenizer, variants, passages=1)
    passage = tokenizer.encode(variants[0]["context"])
    ids = torch.tensor([tokenizer.encode(f"{word} news.") + passage for word in ("Good", "Bad")])
    with torch.no_grad(), recording(blocks(model)) as states:
        model(ids)
    first, second = torch.stack(states).requires_grad_().chunk(2, dim=1)
    assert first.abs().max() > 1000
    fast = pair_loss(first, second, subspace.basis, subspace.mean)
    exact = literal_pair_loss(
        *(x.double() for x in (first, second, subspace.basis, subspace.mean))
    ).mean()
    assert fast.item() == pytest.approx(exact.item(), rel=1e-4)
    got, expected = (torch.autograd.grad(loss, first)[0] for loss in (fast, exact))
    assert (got - expected).norm() < 1e-4 * expected.norm()
