import pytest
import torch
from datasets import Dataset
from peft import PeftModel
from transformers import AutoModelForCausalLM, TrainerCallback, TrainingArguments

from aura_qa import EmotionRegularizedConfig, EmotionRegularizedTrainer, EmotionSubspace, InputError
from aura_qa.models.sites import SITES, blocks
from aura_qa.trainers.alignment import ALIGNMENTS
from tests.tiny_models import ARCHITECTURES, tiny_model
from tests.trainers.setups import (
    first_gradients,
    split_update,
    tiny_trainer,
    training_rows,
    unbroken_and_resumed,
    weights,
)
from tests.twins import literal_terms

CASES = [
    *((architecture, {}) for architecture in (*ARCHITECTURES, "lfm2")),
    *(("llama", {"alignment": alignment}) for alignment in ALIGNMENTS[1:]),
    *((architecture, {"site": site}) for site in SITES[1:] for architecture in ("llama", "gpt2")),
    ("llama", {"min_coverage": 0.75}),
    ("llama", {"layers": [1, 2]}),
    ("llama", {"lora_rank": 0}),
]


@pytest.mark.parametrize(("architecture", "settings"), CASES, ids=str)
def test_a_step_matches_the_literal_twin_in_value_and_gradient(tmp_path, architecture, settings):
    trainer = tiny_trainer(
        tmp_path, model=tiny_model(architecture), max_batch_tokens=1800, pair_weight=3, **settings
    )
    loader = trainer.get_train_dataloader()
    draws = next(iter(loader.batch_sampler))
    pairs = [[trainer.questions[index].variants[tone] for tone in tones] for index, tones in draws]
    answer, pair = literal_terms(
        trainer.model, pairs, trainer.subspace, trainer.args.alignment, trainer.args.min_coverage
    )
    fast = trainer.compute_loss(trainer.model, next(iter(loader)))
    trained = [weight for weight in trainer.model.parameters() if weight.requires_grad]
    assert len(pairs) > 1
    torch.testing.assert_close(fast, answer + 3 * pair)
    torch.testing.assert_close(
        torch.autograd.grad(fast, trained),
        torch.autograd.grad(answer + 3 * pair, trained),
        atol=5e-5,
        rtol=1e-3,
    )


@pytest.mark.parametrize("pair_weight", [0.0, 30.0])
def test_accumulation_does_not_change_the_gradient(tmp_path, pair_weight):
    whole = split_update(tmp_path, 8, 1, pair_weight=pair_weight)
    for questions, accumulation in ((4, 2), (1, 8)):
        parts = split_update(tmp_path, questions, accumulation, pair_weight=pair_weight)
        torch.testing.assert_close(parts, whole, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("site", SITES)
def test_checkpointing_keeps_the_pair_loss_gradient(tmp_path, site):
    def gradients(**settings):
        return first_gradients(tiny_trainer(tmp_path, site=site, **settings))

    plain, without_pairs = gradients(pair_weight=30), gradients(pair_weight=0)
    torch.testing.assert_close(gradients(pair_weight=30, activation_checkpointing=True), plain)
    assert max((plain[name] - without_pairs[name]).abs().max() for name in plain) > 0.01


def test_checkpointing_that_would_lose_the_pair_gradient_is_refused(tmp_path):
    trainer = tiny_trainer(
        tmp_path,
        site="mlp",
        activation_checkpointing=True,
        activation_checkpointing_kwargs={"use_reentrant": True},
    )
    with pytest.raises(InputError, match="use_reentrant"):
        trainer.train()


def test_no_hook_or_setting_outlives_an_exception(tmp_path):
    trainer = tiny_trainer(tmp_path, model=tiny_model(attention="sdpa"))
    trainer.model.get_output_embeddings().register_forward_pre_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        trainer.train()
    assert not any(block._forward_hooks for block in blocks(trainer.model))
    assert trainer.model.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("accumulation", [1, 2])
def test_resuming_inside_epoch_two_gives_the_unbroken_weights(tmp_path, accumulation):
    both = unbroken_and_resumed(tmp_path, gradient_accumulation_steps=accumulation)
    torch.testing.assert_close(*both, atol=0, rtol=0)


def test_arms_take_equal_steps_and_lambda_zero_is_the_augmented_arm(tmp_path):
    arms = {
        "plain": {"arm": "plain"},
        "augmented": {"arm": "augmented"},
        "zero": {"pair_weight": 0.0},
        "regularized": {},
    }
    trainers = {
        name: tiny_trainer(tmp_path, max_steps=-1, num_train_epochs=2, **settings)
        for name, settings in arms.items()
    }
    assert len({trainer.train().global_step for trainer in trainers.values()}) == 1
    ends = {
        name: torch.cat([*map(torch.ravel, weights(one).values())])
        for name, one in trainers.items()
    }
    assert torch.equal(ends["zero"], ends["augmented"])
    assert not torch.equal(ends["regularized"], ends["augmented"])
    assert not torch.equal(ends["plain"], ends["augmented"])


def test_the_pair_loss_brings_tones_closer_than_augmentation_does(tmp_path):
    ratios = {}
    for arm in ("augmented", "regularized"):
        trainer = tiny_trainer(tmp_path, arm=arm, max_steps=25, learning_rate=1e-2, pair_weight=10)
        trainer.train()
        ratios[arm] = trainer.evaluate(training_rows(16).select(range(8, 16)))["eval_pair_ratio"]
    assert ratios["regularized"] < 0.9 * ratios["augmented"]


def test_terms_are_logged_apart_and_add_up_to_the_loss(tmp_path):
    trainer = tiny_trainer(tmp_path, logging_steps=1, pair_weight=2)
    trainer.train()
    log = trainer.state.log_history[0]
    assert log["loss"] == pytest.approx(log["answer_loss"] + 2 * log["pair_loss"], rel=1e-5)
    assert log["pair_ratio"] == pytest.approx(log["pair_loss"] / log["unrelated_pair_loss"])
    assert 0.5 < log["coverage"] <= 1


def test_held_out_groups_reach_neither_training_nor_the_subspace(tmp_path, tokenizer):
    trainer = tiny_trainer(
        tmp_path, eval_strategy="steps", validation_fraction=0.25, subspace_passages=99
    )
    held_out, trained = set(trainer.eval_dataset["group"]), {one.group for one in trainer.questions}
    assert (len(held_out), len(trained), held_out & trained) == (2, 6, set())
    expected = EmotionSubspace.fit(tiny_model(), tokenizer, trainer.train_dataset, seed=42)
    torch.testing.assert_close(trainer.subspace.mean, expected.mean)


def test_early_stopping_keeps_the_best_step(tmp_path):
    class Spoil(TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            if state.global_step == 2:
                model.get_output_embeddings().weight.data *= 50

    trainer = tiny_trainer(
        tmp_path,
        lora_rank=0,
        learning_rate=0.0,
        max_steps=20,
        eval_strategy="steps",
        save_strategy=None,
        eval_steps=1,
        early_stopping_patience=2,
        stock={"callbacks": [Spoil()]},
    )
    start = weights(trainer)
    assert trainer.train().global_step == 3
    torch.testing.assert_close(weights(trainer), start)


def test_compute_metrics_and_several_evaluation_sets_work_as_in_a_stock_trainer(tmp_path):
    def accuracy(output):
        return {"mine": (output.predictions == output.label_ids)[output.label_ids != -100].mean()}

    sets = {"a": training_rows(3), "b": training_rows(4)}
    stock = {"compute_metrics": accuracy, "eval_dataset": sets}
    trainer = tiny_trainer(
        tmp_path,
        stock=stock,
        eval_strategy="steps",
        save_strategy=None,
        max_steps=15,
        learning_rate=0.03,
    )
    trainer.train()
    metrics = trainer.evaluate()
    assert metrics["eval_b_mine"] == pytest.approx(metrics["eval_b_token_accuracy"])
    assert metrics["eval_b_mine"] > 0


def test_a_model_name_and_plain_rows_give_an_ordinary_adapter(tmp_path, model_folder):
    args = EmotionRegularizedConfig(str(tmp_path), max_steps=2, warmup_steps=0, use_cpu=True)
    trainer = EmotionRegularizedTrainer(model_folder, args, train_dataset=training_rows(6))
    trainer.train()
    trainer.save_model()
    base, ids = AutoModelForCausalLM.from_pretrained(model_folder), torch.tensor([[5, 6, 7]])
    untrained = base(ids).logits
    loaded = PeftModel.from_pretrained(base, tmp_path)(ids).logits
    torch.testing.assert_close(loaded, trainer.model(ids).logits)
    assert not torch.allclose(loaded, untrained)


def test_unusable_rows_are_counted_and_long_ones_keep_their_answer(tmp_path, tokenizer):
    filler = "The wind blew over the water. " * 60
    odd = [
        {
            "context": f"{filler}The key is under the anvil. {filler}",
            "question": "Where?",
            "answers": ["anvil"],
        },
        {"context": "A passage.", "question": "Unanswered?", "answers": []},
        {"context": "A passage.", "question": filler * 2, "answers": ["x"]},
    ]
    usual = training_rows(2).select_columns(list(odd[0])).to_list()
    trainer = tiny_trainer(tmp_path, rows=Dataset.from_list(odd[:2] + usual + odd[2:]))
    assert trainer.row_counts == {"shortened": 10, "no_answer": 10, "too_long": 10}
    for example in trainer.questions[0].variants.values():
        assert len(example) == 512
        assert "under the anvil" in tokenizer.decode(example.prompt.ids[example.prompt.context])


def test_mistakes_are_named(tmp_path, tokenizer):
    other = EmotionSubspace.fit(tiny_model(seed=1), tokenizer, training_rows(2))
    own = EmotionSubspace.fit(tiny_model(), tokenizer, training_rows(2), layers=[0, 1])
    for message, settings in {
        "another model": {"stock": {"subspace": other}},
        "block site": {"stock": {"subspace": own}, "site": "mlp"},
        "only layers": {"stock": {"subspace": own}, "layers": [2]},
        "alignment cannot be": {"alignment": "fuzzy"},
        "pair_weight cannot be": {"pair_weight": -1},
        "data_collator": {"stock": {"data_collator": list}},
        "no 'question' column": {"rows": training_rows(2).remove_columns("question")},
        "two or more groups": {"rows": training_rows(1), "eval_strategy": "steps"},
    }.items():
        with pytest.raises(InputError, match=message):
            tiny_trainer(tmp_path, **settings)
    with pytest.raises(InputError, match="EmotionRegularizedConfig"):
        EmotionRegularizedTrainer(tiny_model(), TrainingArguments(str(tmp_path)))
