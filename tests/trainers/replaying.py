"""Replayed steps on any machine. Without a GPU, a replay runs the recorded function again."""

from contextlib import nullcontext

import torch

from aura_qa.models import cuda_graphs
from aura_qa.trainers import execution


class Rerunner:
    def __init__(self, device):
        self.warming_up = nullcontext

    def record(self, functions):
        return [torch.set_grad_enabled(torch.is_grad_enabled())(one) for one in functions]


def replay_on_a_cpu(monkeypatch):
    monkeypatch.setattr(cuda_graphs, "Recorder", Rerunner)
    monkeypatch.setattr(cuda_graphs.GraphedDecoder, "waits_for_the_gpu", lambda *_: False)
    monkeypatch.setattr(execution, "_suits_graphs", lambda *_: True)
