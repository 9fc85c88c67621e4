"""Makes and pushes each kind of artefact, or loads each back. Run with the Hub's environment."""

import re
import sys
from contextlib import chdir
from pathlib import Path

import evaluate
import torch
from datasets import load_dataset
from huggingface_hub import hf_hub_download
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification

from aura_qa import EmotionClassifier, EmotionSubspace
from aura_qa.cli.main import main
from aura_qa.metrics.loading import METRICS

DATASETS = ("variants", "labelled", "built", "audit")
MODELS = ("reader", "whole", "space", "classifier")


def snippet(card):
    return re.search(r"```python\n(.*?)```", Path(card).read_text(), re.DOTALL)[1]


def same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def check_datasets():
    for name in DATASETS:
        for config in ("rs", "stand-in-cam") if name == "audit" else ("default",):
            ours, theirs = load_dataset(name, config), load_dataset(f"ada/{name}", config)
            assert {x: ours[x].to_list() for x in ours} == {x: theirs[x].to_list() for x in theirs}
    assert len(load_dataset("ada/variants", "second", split="train")) == 2 * 24


def check_models():
    def base():
        return AutoModelForCausalLM.from_pretrained("ada/base")

    same_weights(*(PeftModel.from_pretrained(base(), name) for name in ("reader", "ada/reader")))
    same_weights(*map(AutoModelForCausalLM.from_pretrained, ("whole", "ada/whole")))
    load = AutoModelForSequenceClassification.from_pretrained
    same_weights(load("classifier"), load("ada/classifier"))
    same_weights(load("classifier/members/1"), load("ada/classifier", subfolder="members/1"))
    texts = ["and in a", "the to it"]
    labels = [EmotionClassifier(name).classify(texts) for name in ("classifier", "ada/classifier")]
    assert (labels[0].probabilities == labels[1].probabilities).all()
    spaces = list(map(EmotionSubspace.from_pretrained, ("space", "ada/space")))
    assert spaces[0].digest() == spaces[1].digest()


def run(classifier):
    steps = "--model ada/base --max-steps 1 --test-limit 4 --subspace space --limit 40"
    for line in (
        "rewrite quiz.jsonl --out variants",
        "rewrite quiz.jsonl --tones joy --out second",
        f"label quiz.jsonl --classifier {classifier} --out labelled",
        "subspace --model ada/base --limit 200 --layers 1 --out space",
        f"train sample {steps} --out reader",
        f"train sample {steps} --lora-rank 0 --out whole",
        *(f"push {name} ada/{name}" for name in (*DATASETS, *MODELS)),
        "push second ada/variants --config-name second",
        *(f"push {name} ada/my_{name}" for name in METRICS),
    ):
        main(line.split())
    check_datasets()
    check_models()
    scores = evaluate.load("ada/my_qa_accuracy").compute(predictions=["a b"], references=["b c"])
    assert scores["f1"] == 2 / 3
    repositories = {
        **dict.fromkeys(DATASETS, "dataset"),
        **dict.fromkeys(MODELS, "model"),
        **{f"my_{name}": "space" for name in METRICS},
    }
    for name, kind in repositories.items():
        code = snippet(hf_hub_download(f"ada/{name}", "README.md", repo_type=kind))
        assert f'repo = "ada/{name}"' in code
        exec(code, {})
    for name in (*DATASETS, *MODELS):
        with chdir(name):
            exec(snippet("README.md"), {})


if __name__ == "__main__":
    run(*sys.argv[1:])
