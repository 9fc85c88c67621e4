"""The settings that are meant for GPUs, as far as a CPU can check them."""

import pytest
import torch
from peft import PeftModel
from torch._dynamo.testing import CompileCounterWithBackend

from aura_qa import InputError
from tests.tiny_models import save_tiny_model, tiny_model
from tests.trainers.replaying import replay_on_a_cpu
from tests.trainers.setups import first_gradients, tiny_trainer


@pytest.fixture
def compiler():
    """Traces forward and backward graphs, and runs them without generating code."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    once = torch._dynamo.config.patch(error_on_recompile=True)
    with torch.compiler.set_stance(force_backend=counter), once:
        yield counter


@pytest.mark.parametrize(("architecture", "replayed"), [("llama", True), ("gemma2", False)])
def test_compiled_blocks_give_the_same_run_from_one_trace(
    tmp_path, monkeypatch, compiler, architecture, replayed
):
    replay_on_a_cpu(monkeypatch)
    trainers = [
        tiny_trainer(
            tmp_path,
            model=tiny_model(architecture),
            max_steps=4,
            logging_steps=1,
            max_batch_tokens=1200,
            pair_weight=30.0,
            compile_blocks=mode,
            cuda_graphs=replayed and bool(mode),
        )
        for mode in ("default", None)
    ]
    torch.testing.assert_close(*map(first_gradients, trainers), atol=2e-5, rtol=1e-3)
    found, expected = ([log["loss"] for log in x.state.log_history[:4]] for x in trainers)
    assert found == pytest.approx(expected, rel=1e-4)
    assert compiler.frame_count
    assert trainers[0].model(torch.tensor([[3, 4, 5]])).logits.shape[1] == 3


def test_compiling_is_refused_where_hooks_would_be_lost(tmp_path):
    with pytest.raises(InputError, match="needs the block site"):
        tiny_trainer(tmp_path, compile_blocks="default", site="mlp")


def test_qlora_trains_an_adapter_for_the_whole_precision_model(tmp_path):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    sizes = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16}
    folder = save_tiny_model(tmp_path / "base", **sizes)
    settings = {"lora_rank": 4, "max_steps": 6, "logging_steps": 1, "learning_rate": 1e-2}
    trainer = tiny_trainer(tmp_path, model=folder, load_in_4bit=True, **settings)
    assert any(isinstance(part, bitsandbytes.nn.Linear4bit) for part in trainer.model.modules())
    trainer.train()
    losses = [log["answer_loss"] for log in trainer.state.log_history[:6]]
    assert losses[-1] < losses[0]
    trainer.save_model(str(tmp_path / "adapter"))
    loaded = PeftModel.from_pretrained(tiny_model(**sizes), tmp_path / "adapter")
    assert all(x.any() for name, x in loaded.named_parameters() if "lora_B" in name)
    with pytest.raises(InputError, match="needs a model's name and an adapter"):
        tiny_trainer(tmp_path, model=folder, load_in_4bit=True, lora_rank=0)
