import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.trainers.setups import split_update, tiny_trainer, training_rows
from tests.trainers.sharded import saved_run


def run_two(recipe, module, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # `--cpu` would run one process; a recipe with use_cpu runs two on gloo.
    launch = f"--config_file trainers/recipes/accelerate-{recipe}.yaml"
    launch += f" --main_process_ip 127.0.0.1 --main_process_port {port}"
    script = ["-m", f"tests.trainers.{module}", *arguments]
    done = subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *launch.split(), *script],
        env=os.environ
        | {
            "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
            "OMP_NUM_THREADS": "1",
        },
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr[-6000:]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model_folder):
    folder = tmp_path_factory.mktemp("two-processes")
    run_two("ddp", "two_processes", folder, model_folder)
    return folder


@pytest.fixture(scope="module")
def found(folder):
    found = torch.load(folder / "found.pt", weights_only=True)
    assert found["world_size"] == 2
    return found


@pytest.mark.parametrize("pair_weight", [0.0, 30.0])
def test_two_processes_give_the_one_process_gradient(found, tmp_path, pair_weight):
    whole = split_update(tmp_path, 8, 1, pair_weight=pair_weight)
    for questions in (4, 2, 1):
        torch.testing.assert_close(found[pair_weight, questions], whole, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("case", ["uneven", "sharded", "replayed"])
def test_an_odd_batch_count_fsdp_and_replays_give_it_too(found, tmp_path, case):
    torch.testing.assert_close(found[case], split_update(tmp_path, 8, 1), atol=2e-5, rtol=1e-3)


def test_each_evaluation_row_counts_once(found, tmp_path):
    alone = tiny_trainer(tmp_path, per_device_eval_batch_size=2).predict(training_rows(5)).metrics
    assert found["evaluated"] == 2 * 5
    for name in ("test_loss", "test_answer_loss", "test_pair_loss", "test_unrelated_pair_loss"):
        assert found["metrics"][name] == pytest.approx(alone[name], rel=1e-4)


def test_a_resumed_run_ends_with_the_unbroken_weights(found):
    torch.testing.assert_close(*found["resume"], atol=0, rtol=0)


def test_the_train_command_finishes_one_run_folder(folder):
    assert json.loads((folder / "run/run.json").read_text())["settings"]["processes"] == 2
    assert json.loads((folder / "run/results.json").read_text())["steps"] == 2


def test_fsdp_saves_the_weights_of_one_process_and_resumes(tmp_path):
    run_two("fsdp", "sharded", tmp_path)
    for rank, file in ((0, "model.safetensors"), (2, "adapter_model.safetensors")):
        folder = tmp_path / str(rank)
        saved_run(folder / "alone", 4, lora_rank=rank)
        alone, unbroken, resumed = (
            load_file(folder / name / file) for name in ("alone", "unbroken", "resumed")
        )
        torch.testing.assert_close({name: unbroken[name] for name in alone}, alone)
        torch.testing.assert_close(resumed, unbroken, atol=0, rtol=0)
