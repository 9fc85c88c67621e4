import json
import os
import socket
import subprocess
import sys

import pytest
import torch

from tests.trainers.setups import split_update, tiny_trainer, training_rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model_folder):
    folder = tmp_path_factory.mktemp("two-processes")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # `--cpu` would run one process; the DDP recipe with use_cpu runs two on gloo.
    launch = "--config_file trainers/recipes/accelerate-ddp.yaml"
    launch += f" --main_process_ip 127.0.0.1 --main_process_port {port}"
    script = ["-m", "tests.trainers.two_processes", folder, model_folder]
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


@pytest.mark.parametrize("case", ["uneven", "sharded"])
def test_an_odd_batch_count_and_fsdp_give_it_too(found, tmp_path, case):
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
