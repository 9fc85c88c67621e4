"""A small build against `transformers serve`, a real OpenAI-compatible server."""

import json
import socket
import subprocess
import sys
import time
from urllib.request import ProxyHandler, build_opener

import pytest
from datasets import load_dataset
from huggingface_hub import snapshot_download

from tests.tiny_models import SMOL

POSTS = [
    {"text": "They moved my desk again.", "label": "annoyance"},
    {"text": "The results came in today.", "label": "relief"},
    {"text": "We open at nine.", "label": "neutral"},
]
_START_SECONDS = 600


@pytest.fixture
def served_model(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = snapshot_download(SMOL, allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", folder]
    command += ["--host", "127.0.0.1", "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    log = tmp_path / "server.log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            for _ in range(5 * _START_SECONDS):
                assert server.poll() is None, log.read_text()
                if _is_healthy(port):
                    break
                time.sleep(0.2)
            yield f"smol=openai:{folder}@http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_healthy(port):
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/health") as reply:
            return reply.status == 200
    except OSError:
        return False


def test_a_small_build(served_model, run, tmp_path):
    (tmp_path / "posts.json").write_text(json.dumps(POSTS))
    command = ("build", tmp_path / "posts.json", "--llm", served_model, "--no-controls")
    command += ("--reasoning-tokens", 0, "--concurrency", 1, "--out")
    run(*command, tmp_path / "first")
    run(*command, tmp_path / "second")

    rows = load_dataset(str(tmp_path / "first"), "smol-rsm", cache_dir=str(tmp_path))["train"]
    assert sorted(rows["original_text"]) == sorted(post["text"] for post in POSTS)
    added = [row for row in rows if row["status"] == "added"]
    assert added
    assert all(row["text"] == f"{row['original_text']} {row['addition']}" for row in added)
    [first], [second] = (
        json.loads((tmp_path / name / "results.json").read_text())["usage"].values()
        for name in ("first", "second")
    )
    assert first["calls"] >= 2 * len(POSTS)
    assert 0 < first["output_tokens"] <= 64 * first["calls"]
    assert (second["calls"], second["cached"]) == (0, first["calls"])
