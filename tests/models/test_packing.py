import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, get_peft_model

from aura_qa.core.files import write_json
from aura_qa.core.hashing import digest
from aura_qa.models import generation, tree_attention
from aura_qa.models.generation import Prompt, generate_greedy
from aura_qa.models.linear import fast_linear
from aura_qa.models.packing import Pack, packed_execution
from aura_qa.models.prefix_tree import PrefixTree, sharing_batches
from aura_qa.models.tree_attention import supports_trees
from tests.tiny_models import ARCHITECTURES, UNPACKABLE, VOCABULARY, tiny_model

CPU = torch.device("cpu")
token_lists = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), min_size=1, max_size=12)


def branching_sequences(seed=0):
    random = np.random.default_rng(seed)

    def draw(length):
        return random.integers(20, VOCABULARY, length).tolist()

    system, passages = draw(9), [draw(length) for length in (70, 5, 31)]
    asked = [system + passage + draw(extra) for passage in passages for extra in (1, 4, 17, 6)]
    return [*asked, asked[0], system, draw(3)]


def packed_logits(model, sequences):
    pack = Pack(sequences, as_tree=supports_trees(model))
    with packed_execution(model), torch.no_grad():
        return pack.logits(model, np.concatenate(pack.paths), CPU).split(list(map(len, sequences)))


@given(token_lists)
def test_tree_has_one_node_per_distinct_prefix(sequences):
    tree = PrefixTree(sequences)
    prefixes = {tuple(ids[: stop + 1]) for ids in sequences for stop in range(len(ids))}
    assert len(tree) == len(prefixes)
    for ids, path in zip(sequences, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == ids
        assert tree.positions[path].tolist() == list(range(len(ids)))


@given(token_lists, st.integers(1, 20), st.integers(1, 5))
def test_batches_hold_every_sequence_once_and_within_budget(sequences, budget, most):
    rooms = [index % 3 for index in range(len(sequences))]
    batches = sharing_batches(sequences, max_tokens=budget, max_sequences=most, rooms=rooms)
    assert sorted(index for batch in batches for index in batch) == list(range(len(sequences)))
    for batch in batches:
        size = len(PrefixTree([sequences[index] for index in batch]))
        size += sum(rooms[index] for index in batch)
        assert len(batch) <= most
        assert size <= budget or len(batch) == 1


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, *UNPACKABLE])
def test_packed_logits_are_those_of_each_sequence_alone(architecture, monkeypatch):
    monkeypatch.setattr(tree_attention, "_LONGEST_BLOCK", 50)
    model, sequences = tiny_model(architecture), branching_sequences()
    assert supports_trees(model) == (architecture in ARCHITECTURES)
    for ids, logits in zip(sequences, packed_logits(model, sequences), strict=True):
        torch.testing.assert_close(
            logits, model(torch.tensor([ids])).logits[0], atol=1e-4, rtol=1e-4
        )


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "lfm2"])
def test_changing_one_example_leaves_another_unchanged(architecture):
    model = tiny_model(architecture)
    before = packed_logits(model, [[5, 6, 7, 8], [5, 6, 30, 31, 32]])
    after = packed_logits(model, [[5, 6, 20, 21], [5, 6, 30, 31, 32]])
    assert torch.equal(before[1], after[1])
    assert not torch.allclose(before[0], after[0])


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, *UNPACKABLE])
def test_replies_are_those_of_generate_on_each_prompt_alone(architecture, monkeypatch):
    monkeypatch.setattr(generation, "tokens_a_pass", lambda _: 40)
    monkeypatch.setattr(generation, "_TOKENS_A_SEQUENCE", generation._TREE_TOKENS // 11)
    model, stops = tiny_model(architecture), list(range(0, VOCABULARY, 6))
    prompts = [
        Prompt(ids, (6, 1, 4)[index % 3], lambda reply: reply[-1] in stops)
        for index, ids in enumerate(branching_sequences())
    ]
    for prompt, reply in zip(prompts, generate_greedy(model, prompts), strict=True):
        alone = model.generate(
            torch.tensor([prompt.ids]), max_new_tokens=prompt.max_new_tokens, eos_token_id=stops
        )
        assert reply == alone[0, len(prompt.ids) :].tolist()


def test_prompts_with_different_caps_are_decoded_together():
    prompts = [Prompt([4, 5, cap], cap, lambda _: False) for cap in (3, 1, 2)]
    steps = []

    def choose(indices, step, logits):
        steps.append(sorted(indices))
        return logits.argmax(-1).tolist()

    list(generation.generate_each(tiny_model(), prompts, choose))
    assert steps == [[0, 1, 2], [0, 2], [0]]


def test_a_journal_entry_is_found_by_its_prompts_tokens(tmp_path):
    write_json(tmp_path / f"{digest([[4, 5]])}.json", [[7, 8]])
    prompts = [Prompt([4, 5], 2, lambda _: False)]
    assert generate_greedy(tiny_model(), prompts, journal=tmp_path) == [[7, 8]]


def test_the_model_is_as_it_was_after_an_exception():
    model = tiny_model(attention="sdpa", hidden_size=256).train()
    with pytest.raises(ZeroDivisionError):
        generate_greedy(model, [Prompt([4, 5], 2, lambda reply: 1 / 0)])
    assert model.config._attn_implementation == "sdpa"
    assert all(module.training and "forward" not in vars(module) for module in model.modules())


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize("lora", [None, {}, {"use_dora": True}, {"use_rslora": True}])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_fast_linear_layers_give_the_plain_values_and_gradients(architecture, lora):
    model = tiny_model(architecture, hidden_size=256, head_dim=64, initializer_range=0.02)
    if lora is not None:
        config = LoraConfig(
            target_modules="all-linear", init_lora_weights=False, lora_alpha=3, **lora
        )
        model = get_peft_model(model, config)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    ids = torch.tensor([branching_sequences()[0]])

    def loss_and_gradients():
        loss = model(ids, labels=ids).loss
        return [loss, *torch.autograd.grad(loss, trained)]

    with fast_linear(model):
        fast = loss_and_gradients()
    torch.testing.assert_close(fast, loss_and_gradients(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("rows", [3, 200])
def test_gradients_added_in_place_equal_autograds(rows):
    torch.manual_seed(0)
    plain, states = torch.nn.Linear(256, 256), torch.randn(2, rows, 256)
    fast = copy.deepcopy(plain)
    for batch in states:
        plain(plain(batch)).square().mean().backward()
        with fast_linear(fast, add_to_gradients=True):
            fast(fast(batch)).square().mean().backward()
    torch.testing.assert_close(fast.weight.grad, plain.weight.grad)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_bfloat16_lora_on_a_gpu_is_as_close_to_float32_as_stock_autocast():
    def gradients(dtype, setting):
        base = tiny_model().bfloat16().to("cuda", dtype)
        lora = LoraConfig(r=8, target_modules="all-linear", init_lora_weights=False)
        torch.manual_seed(0)
        model = get_peft_model(base, lora)
        for weight in filter(lambda x: x.requires_grad, model.parameters()):
            weight.data = weight.data.bfloat16().float()
        ids = torch.tensor([branching_sequences()[0]], device="cuda")
        with setting(model):
            loss = model(input_ids=ids, labels=ids).loss
        loss.backward()
        return torch.cat([x.grad.flatten() for x in model.parameters() if x.requires_grad])

    exact = gradients(torch.float32, lambda _: torch.enable_grad())
    stock = gradients(torch.bfloat16, lambda _: torch.autocast("cuda", torch.bfloat16))
    fast = gradients(torch.bfloat16, lambda model: fast_linear(model, on_gpu=True))
    assert (fast - exact).norm() < min(2 * (stock - exact).norm(), 0.2 * exact.norm())
