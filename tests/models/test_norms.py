import pytest
import torch

from aura_qa.models import norms
from aura_qa.models.loading import default_device
from tests.tiny_models import tiny_model


@pytest.mark.parametrize(("architecture", "is_fused"), [("llama", True), ("gemma2", False)])
def test_a_fused_norm_gives_the_models_own_values_and_gradients(architecture, is_fused):
    norm = tiny_model(architecture).model.norm.to(default_device())
    assert norms._is_standard(norm) == is_fused  # Gemma's weight is an offset from 1
    torch.nn.init.normal_(norm.weight)
    states = torch.randn(2, 5, len(norm.weight), device=norm.weight.device, requires_grad=True)

    def passes(forward):
        output = forward(states)
        return output, *torch.autograd.grad(output.sin().sum(), (states, norm.weight))

    expected = passes(norm)
    with norms.fused_norms(norm):
        torch.testing.assert_close(passes(norm), expected)
    if is_fused:
        torch.testing.assert_close(passes(lambda x: norms._forward(norm, x)), expected)
