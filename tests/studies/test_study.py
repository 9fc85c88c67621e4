import json

import pytest
import torch
import yaml
from safetensors.torch import load_file

from aura_qa import EmotionSubspace, InputError, run_study
from aura_qa.cli.main import main
from aura_qa.studies.pair_ablation import pair_alignment
from aura_qa.studies.study_plan import StudyRecipe
from aura_qa.studies.study_results import _differences


def test_two_jobs_share_a_study_and_the_last_writes_its_tables(tmp_path, model_folder, questions):
    questions.to_json(quiz := str(tmp_path / "quiz.jsonl"))
    settings = {
        "models": model_folder,
        "train": quiz,
        "test": quiz,
        "arms": ["plain", "regularised"],
        "seeds": [3, 4],
        "controls": "random_subspace",
        "pair_weights": [0.1, 30],
        "pairs": [["anger", "happy"], ["fear", "sarcasm"]],
        "reference": quiz,
        "stress_limit": 2,
        "training": {
            "max_steps": 2,
            "warmup_steps": 0,
            "learning_rate": 0.01,
            "subspace_passages": 2,
        },
    }
    (recipe := tmp_path / "study.yaml").write_text(yaml.safe_dump(settings))
    out = tmp_path / "study"
    assert not run_study(recipe, out=out, job=1, jobs=2).is_finished
    stamps = {path: path.stat().st_mtime_ns for path in out.glob("runs/*/*.safetensors")}
    main(f"study {recipe} --out {out} --job 0 --jobs 2".split())
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())

    results = json.loads((out / "results.json").read_text())
    [block] = results["blocks"]
    best = min(block["trials"], key=lambda trial: trial["answer_loss"])
    assert block["pair_weight"] == best["pair_weight"]
    assert len({trial["answer_loss"] for trial in block["trials"]}) == 2
    seeds = {arm: len(cells[quiz]["seeds"]) for arm, cells in block["arms"].items()}
    assert seeds == {"plain": 2, "regularized": 2, "random_subspace": 1}
    assert len(list(out.glob("runs/*/"))) == 8 and len(list(out.glob("runs/*/results.json"))) == 7
    [later] = out.glob("runs/*regularized-seed4*")
    assert (
        json.loads((later / "run.json").read_text())["settings"]["pair_weight"]
        == best["pair_weight"]
    )
    [control] = out.glob("runs/*random_subspace*")
    fitted, random = (
        EmotionSubspace.from_pretrained(x / "subspace").basis for x in (later, control)
    )
    torch.testing.assert_close(random.mT @ random, fitted.mT @ fitted)
    assert not torch.allclose(fitted, random)
    assert load_file(control / "adapter_model.safetensors")
    assert [row["pair"] for row in results["pairs"]] == [["anger", "joy"], ["fear", "sarcasm"]]
    assert all(0 < row["alignment"] <= 1 for row in results["pairs"])


def test_a_difference_finds_a_planted_gain_and_widens_when_seeds_disagree():
    def runs(*shares):
        return {
            seed: {"set": {(str(n), None): (float(n < 400 * share), str(n)) for n in range(400)}}
            for seed, share in enumerate(shares)
        }

    steady = _differences(runs(0.6, 0.6, 0.6), runs(0.5, 0.5, 0.5))["set"]
    erratic = _differences(runs(0.9, 0.4, 0.5), runs(0.5, 0.5, 0.5))["set"]
    assert steady["mean"] == pytest.approx(0.1) == erratic["mean"]
    assert erratic["low"] < 0 < steady["low"]
    assert steady["detectable"] == pytest.approx(2.8016 * 41**0.5 / 400, rel=1e-3)


def test_pair_alignment_is_the_cosine_of_the_differences():
    first = {"a": torch.tensor([[2.0, 1.0]]), "b": torch.tensor([[1.0, 1.0]])}
    second = {"a": torch.tensor([[1.0, 1.0]]), "b": torch.tensor([[0.0, 0.0]])}
    assert pair_alignment(first, second, "ab") == pytest.approx(0.5**0.5)
    assert pair_alignment(first, second, "ac") is None


def test_the_bundled_recipes_plan_their_grids_and_mistakes_are_named():
    assert len(StudyRecipe.load("paper").runs()) == 3 * 4 * (3 * 3 + 2)
    assert len(StudyRecipe.load("small").runs()) == 3 * 3 + 1 + 2 + 3
    least = {"models": "m", "train": "t", "test": "t"}
    assert len(StudyRecipe.load(least | {"pairs": "all"}).pairs) == 36
    for wrong, message in (
        ({"sedes": 1}, "'sedes'"),
        ({"seeds": "0, 1"}, "`seeds` cannot be"),
        ({"pairs": [["anger", "joyy"]]}, "'joyy'"),
        ({"training": {"seed": 1}}, "cannot set seed"),
    ):
        with pytest.raises(InputError, match=message):
            StudyRecipe.load(least | wrong)
