import numpy as np
import pytest
import torch
from hypothesis import given

from aura_qa.models import fixed_shape
from aura_qa.models.packing import Pack
from aura_qa.models.prefix_tree import PrefixTree
from tests.models.test_packing import branching_sequences, token_lists
from tests.tiny_models import ARCHITECTURES, tiny_model


@given(token_lists)
def test_a_node_spans_its_descendants_and_no_others(sequences):
    tree = PrefixTree(sequences)
    last = fixed_shape.fixed_layout(tree)[2].tolist()
    on_paths = {(a, b) for path in tree.paths for a in path for b in path if a <= b}
    padding = {(node, node) for node in range(len(tree), len(last))}
    assert {(a, b) for a, end in enumerate(last) for b in range(a, end + 1)} == on_paths | padding


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_fixed_layout_gives_the_logits_of_each_sequence_alone(architecture):
    model, sequences = tiny_model(architecture), branching_sequences()
    pack = Pack(sequences, as_tree=True, fixed=True)
    with fixed_shape.fixed_attention(model):
        found = pack.logits(model, np.concatenate(pack.paths), model.device)
    expected = torch.cat([model(torch.tensor([ids])).logits[0] for ids in sequences])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
