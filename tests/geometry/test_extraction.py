import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM
from transformers.models.llama import modeling_llama

from aura_qa import InputError
from aura_qa.geometry import capture
from aura_qa.geometry.extraction import attention_geometry
from aura_qa.metrics.attention_features import FEATURES, FeatureSettings
from aura_qa.reading.prompt import QAPrompt
from tests.geometry.twin import assert_features_match, eager_attention, twin_features, twin_map
from tests.tiny_models import ARCHITECTURES, VOCABULARY, tiny_model

PROMPT = "{context} {question}"
SIZE = {"vocab_size": VOCABULARY, "hidden_size": 32, "num_hidden_layers": 3, "pad_token_id": 2}
ENCODER = SIZE | {"num_attention_heads": 4, "intermediate_size": 48, "initializer_range": 0.2}
BIDIRECTIONAL = {
    "bert": ENCODER,
    "roberta": ENCODER,
    "modernbert": ENCODER | {"local_attention": 16, "global_attn_every_n_layers": 2},
    "t5": {"vocab_size": VOCABULARY, "d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 3},
}
ROWS = Dataset.from_dict(
    {
        "context": [
            "Mara kept the key in a blue jar.",
            "The ferry left at noon, and " * 6 + "Tomas watched it from the old harbour wall.",
            "Rain fell on the market all day, and " * 2 + "nothing was sold.",
        ],
        "question": ["Where was the key?", "Who watched?", "Who sold fish?"],
        "answers": [["blue jar"], ["Tomas"], ["nobody"]],
        "note": ["a", "b", "c"],
    }
)


def build(architecture, attention="eager", **settings):
    if architecture not in BIDIRECTIONAL:
        return tiny_model(architecture, attention=attention, **settings)
    torch.manual_seed(0)
    config = AutoConfig.for_model(architecture, **BIDIRECTIONAL[architecture])
    return AutoModel.from_config(config, attn_implementation=attention).eval()


def encode(tokenizer):
    rows = ROWS.to_dict()
    return QAPrompt(tokenizer, PROMPT).encode(rows["context"], rows["question"], rows["answers"])


def measure(model, tokenizer, rows=ROWS, **options):
    return attention_geometry(model, rows, tokenizer=tokenizer, prompt=PROMPT, **options)


def assert_eager_features(model, eager_model, tokenizer, batch_tokens=None, **settings):
    details = {"per_layer": True, "per_head": True, "maps": True}
    rows = measure(model, tokenizer, batch_tokens=batch_tokens, **details, **settings)
    for row, item in zip(rows.to_list(), encode(tokenizer), strict=True):
        attention = eager_attention(eager_model, item.ids.tolist())
        span = item.answer and (item.answer.start, item.answer.stop)
        expected = twin_features(attention, span, **settings)
        if not settings.get("drop_first_token"):
            expected["attention_map"] = twin_map(attention)
        assert set(FEATURES) <= set(expected)
        assert_features_match(row, expected)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "lfm2", *BIDIRECTIONAL])
def test_a_model_loaded_with_sdpa_gives_the_eager_features(architecture, tokenizer):
    own = "eager" if architecture == "gemma2" else "sdpa"  # sdpa cannot soft-cap
    model = build(architecture, own)
    assert_eager_features(model, build(architecture), tokenizer)
    configs = [module.config for module in model.modules() if hasattr(module, "config")]
    assert {config._attn_implementation for config in configs} == {own}


@pytest.mark.parametrize("architecture", ["gpt2", "bert"])
@pytest.mark.parametrize(("side", "batch_tokens"), [("left", 1), ("left", 999), ("right", 200)])
def test_features_are_the_same_alone_and_padded(architecture, side, batch_tokens, tokenizer):
    tokenizer.padding_side = side
    model = build(architecture)
    assert_eager_features(model, model, tokenizer, batch_tokens)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "modernbert"])
def test_settings_change_the_features_as_defined(architecture, tokenizer):
    model = build(architecture)
    assert_eager_features(model, model, tokenizer, drop_first_token=True, tail_distance=3, top_k=2)


@pytest.mark.parametrize("architecture", ["mistral", "gpt2"])
def test_rows_that_share_a_prefix_compute_it_once_and_keep_their_own_features(architecture):
    model, passage, embedded = tiny_model(architecture), list(range(20, 70)), []
    rows = [[*passage, 5, 6], passage, [*passage, 7, 8, 9], [*passage[:9], 4], passage]
    spans = [(3, 5), (40, 45), (50, 52), (1, 2), (7, 8)]
    with capture.measuring(model, FeatureSettings()) as measure_batch:
        model.get_input_embeddings().register_forward_hook(lambda _, ids, __: embedded.extend(ids))
        found = measure_batch(rows, [range(*span) for span in spans])
    assert [ids.numel() for ids in embedded] == [50 + 2 + 3 + 1]
    for row, (ids, span) in enumerate(zip(rows, spans, strict=True)):
        expected = twin_features(eager_attention(model, ids), span)
        assert_features_match(expected, {name: found[name][row].item() for name in FEATURES})


def test_the_map_covers_the_last_four_layers_and_rows_shorter_than_its_bins():
    model, rows = tiny_model(num_hidden_layers=6), [list(range(5, 12)), list(range(20, 90))]
    with capture.measuring(model, FeatureSettings(), maps=True) as measure_batch:
        maps = measure_batch(rows, [range(0)] * 2)["attention_map"]
    for ids, actual in zip(rows, maps, strict=True):
        np.testing.assert_allclose(actual, twin_map(eager_attention(model, ids)), atol=1e-5)
    np.testing.assert_allclose(maps.sum(-1), 1, atol=1e-5)


def test_an_appended_answer_is_the_span(tokenizer):
    model = tiny_model()
    rows = measure(model, tokenizer, answer_span="appended")
    for row, item in zip(rows.to_list(), encode(tokenizer), strict=True):
        ids = [*item.ids.tolist(), *tokenizer.encode(row["answers"][0], add_special_tokens=False)]
        span = (len(item.ids), len(ids))
        assert (row["answer_start"], row["answer_stop"]) == span
        expected = twin_features(eager_attention(model, ids), span)
        assert_features_match(row, {name: expected[name] for name in FEATURES})
    with pytest.raises(InputError, match="causal"):
        measure(build("bert"), tokenizer, answer_span="appended")


def test_an_adapter_is_measured_with_its_update(tokenizer):
    model = get_peft_model(tiny_model(), LoraConfig(init_lora_weights=False)).eval()
    assert_eager_features(model, model, tokenizer)


def test_an_encoder_loads_from_its_folder(tokenizer, tmp_path):
    model = build("modernbert")
    model.save_pretrained(tmp_path)
    assert_eager_features(tmp_path, model, tokenizer)


def test_rows_that_cannot_be_measured_keep_their_place(tokenizer, caplog):
    rows = Dataset.from_dict(
        {
            "context": ["word " * 600, "", "A cat sat.", "A cat sat."],
            "question": ["What?"] * 4,
            "answers": [["word"], ["x"], [], ["cat"]],
        }
    )
    found = measure(tiny_model(), tokenizer, rows).to_dict()
    assert found["geometry_status"] == ["too_long", "no_passage", "measured", "measured"]
    assert np.isnan(found["gini_mean"]).tolist() == [True, True, False, False]
    assert np.isnan(found["focus_to_mean"]).tolist() == [True, True, True, False]
    assert "1 too long, 1 no passage" in caplog.text
    with pytest.raises(InputError, match="No row can be measured"):
        measure(tiny_model(), tokenizer, rows.select([0, 1]))


def test_columns_pass_through_and_a_second_run_replaces_the_first(tokenizer):
    first = measure(tiny_model(), tokenizer)
    second = measure(tiny_model(seed=1), tokenizer, first)
    assert second.column_names == first.column_names
    assert second["note"] == ROWS["note"]
    assert second["gini_mean"] == measure(tiny_model(seed=1), tokenizer)["gini_mean"]


def test_a_rerun_continues_and_a_failure_leaves_the_model_as_it_was(
    tokenizer, tmp_path, monkeypatch
):
    model, real, calls = tiny_model(attention="sdpa").train(), capture.model_features, []

    def fails_once(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(capture, "model_features", fails_once)
    with pytest.raises(KeyboardInterrupt):
        measure(model, tokenizer, batch_tokens=1, journal=tmp_path)
    assert model.config._attn_implementation == "sdpa"
    assert all(module.training for module in model.modules())
    resumed = measure(model, tokenizer, batch_tokens=1, journal=tmp_path)
    assert len(calls) == 4
    np.testing.assert_equal(resumed.to_dict(), measure(model, tokenizer, batch_tokens=1).to_dict())


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.elements = max(self.elements, result.numel())
        return result


def test_the_largest_tensor_grows_linearly_with_length():
    def largest(length):
        model = tiny_model(num_hidden_layers=1)
        with capture.measuring(model, FeatureSettings(), maps=True) as run, LargestTensor() as mode:
            run([[5] * length], [range(3, 6)])
        return mode.elements

    assert largest(2048) <= 2 * largest(1024) < 1024**2


def other_model(architecture, **settings):
    config = AutoConfig.for_model(architecture, **SIZE, **settings)
    return AutoModelForCausalLM.from_config(config)


GROUPED = {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 32}
PROMPT_TUNING = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tiny_model("bloom"), "bloom .* bypass"),
        (lambda: other_model("mamba"), "mamba .* (bypass|no softmax)"),
        (lambda: other_model("gpt_oss", **GROUPED, num_local_experts=4), "gpt_oss .* sinks"),
        (lambda: other_model("doge", **GROUPED), "doge .* custom attention"),
        (lambda: get_peft_model(tiny_model(), PROMPT_TUNING), "prompt-tuning"),
        (lambda: "openai:some-model", "does not show its attention"),
    ],
)
def test_other_attention_forms_are_refused_by_name(make, words, tokenizer):
    with pytest.raises(InputError, match=words):
        measure(make(), tokenizer)


def test_a_model_whose_eager_attention_differs_is_refused(tokenizer, monkeypatch):
    plain = modeling_llama.eager_attention_forward
    monkeypatch.setattr(
        modeling_llama,
        "eager_attention_forward",
        lambda module, query, *rest, **options: plain(module, query.relu(), *rest, **options),
    )
    with pytest.raises(InputError, match="not a plain softmax"):
        measure(tiny_model(), tokenizer)


@pytest.mark.parametrize("option", [{"top_k": 0}, {"tail_distance": -1}, {"answer_span": "x"}])
def test_bad_settings_are_named(option, tokenizer):
    with pytest.raises(InputError, match=next(iter(option))):
        measure(tiny_model(), tokenizer, **option)
