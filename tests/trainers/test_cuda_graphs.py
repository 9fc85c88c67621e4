"""Replayed steps beside plain ones."""

import pytest
import torch

from aura_qa import InputError
from aura_qa.models import cuda_graphs, fixed_shape
from tests.tiny_models import tiny_model
from tests.trainers.replaying import replay_on_a_cpu
from tests.trainers.setups import first_gradients, tiny_trainer, training_rows, unbroken_and_resumed

ON_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not ON_GPU, reason="needs a GPU")


@pytest.fixture
def recorded(monkeypatch):
    """The size of each pass that was recorded, and whether it had a backward pass."""
    if not ON_GPU:
        replay_on_a_cpu(monkeypatch)
    monkeypatch.setattr(fixed_shape, "_STEP", 16)
    passes, record = [], cuda_graphs._Graphs.record

    def counting(graphs, size):
        if size not in graphs.replays:
            passes.append((size, bool(graphs.trained)))
        record(graphs, size)

    monkeypatch.setattr(cuda_graphs._Graphs, "record", counting)
    return passes


def both_trainers(folder, architecture="llama", **settings):
    defaults = {"max_steps": 8, "logging_steps": 1, "pair_weight": 30.0, "learning_rate": 1e-3}
    return [
        tiny_trainer(
            folder,
            model=tiny_model(architecture),
            rows=training_rows(12),
            use_cpu=not ON_GPU,
            cuda_graphs=graphs,
            **defaults | settings,
        )
        for graphs in (True, False)
    ]


def logged(trainer, name):
    return [log[name] for log in trainer.state.log_history if name in log]


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("llama", {"gradient_accumulation_steps": 2}),
        ("llama", {"alignment": "pooled", "site": "mlp", "layers": [0]}),
        ("llama", {"arm": "plain"}),
        ("gemma2", {}),
    ],
)
def test_replayed_steps_give_the_plain_run(tmp_path, recorded, architecture, settings):
    trainers = both_trainers(tmp_path, architecture, **settings)
    torch.testing.assert_close(*map(first_gradients, trainers), atol=2e-5, rtol=1e-3)
    assert logged(trainers[0], "loss") == pytest.approx(logged(trainers[1], "loss"), rel=1e-3)
    assert len(set(recorded)) > 1
    tokens = torch.tensor([[3, 4, 5]], device=trainers[0].model.device)
    assert trainers[0].model(tokens).logits.shape[1] == 3


def test_validation_is_replayed_with_the_weights_of_its_step(tmp_path, recorded):
    trainers = both_trainers(tmp_path, eval_strategy="steps", eval_steps=2, validation_fraction=0.3)
    for trainer in trainers:
        trainer.train()
    found, expected = (logged(trainer, "eval_loss") for trainer in trainers)
    assert found == pytest.approx(expected, rel=1e-4)
    assert {learns for _, learns in recorded} == {True, False}


def test_a_second_forward_pass_is_refused_at_the_backward_pass(tmp_path, recorded):
    trainer, _ = both_trainers(tmp_path)
    loss = trainer.compute_loss
    trainer.compute_loss = lambda *args, **options: loss(*args, **options) + loss(*args, **options)
    with pytest.raises(InputError, match="cuda_graphs=False"):
        trainer.train()


@needs_gpu
def test_replayed_steps_in_bfloat16_give_the_plain_losses(tmp_path, recorded):
    sizes = {"hidden_size": 128, "head_dim": 64}  # wide enough for cuDNN's attention
    losses = []
    for graphs in (True, False):
        model = tiny_model(**sizes).bfloat16()
        settings = {"max_steps": 6, "logging_steps": 1, "bf16": True, "cuda_graphs": graphs}
        trainer = tiny_trainer(tmp_path, model=model, use_cpu=False, **settings)
        trainer.train()
        losses.append(logged(trainer, "loss"))
    assert losses[0] == pytest.approx(losses[1], rel=1e-2)
    assert recorded


@needs_gpu
def test_a_replayed_run_with_dropout_resumes_exactly(tmp_path, recorded):
    runs = unbroken_and_resumed(tmp_path, use_cpu=False, cuda_graphs=True)
    torch.testing.assert_close(*runs, atol=1e-5, rtol=0)
    assert recorded


@needs_gpu
@pytest.mark.parametrize("obstacle", ["hook", "reading", "checkpointing"])
def test_python_that_a_replay_would_skip_still_runs(tmp_path, recorded, obstacle):
    model = tiny_model()
    if obstacle == "hook":
        model.model.norm.register_forward_hook(lambda *_: None)
    if obstacle == "reading":

        class Reading(torch.nn.Module):
            def forward(self, states):
                return states / states.abs().max().item()

        model.model.norm = Reading()
    checkpointing = obstacle == "checkpointing"
    trainer = tiny_trainer(
        tmp_path,
        model=model,
        use_cpu=False,
        cuda_graphs=True,
        activation_checkpointing=checkpointing,
    )
    assert trainer.train().training_loss > 0
    assert not recorded
