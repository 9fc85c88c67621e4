import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from datasets import Dataset, load_dataset
from safetensors.torch import load_file

from aura_qa import EmotionRegularizedTrainer, EmotionSubspace, load_qa
from aura_qa.cli.main import main
from aura_qa.core.files import writing_whole

RECIPES = sorted((Path(__file__).parents[2] / "trainers/recipes").glob("*b.yaml"))


@pytest.fixture
def run(tmp_path, monkeypatch, model_folder, questions):
    """Run a command line in a folder that has quiz.jsonl. MODEL stands for a tiny model."""
    monkeypatch.chdir(tmp_path)
    questions.to_json("quiz.jsonl")
    return lambda line: main(line.replace("MODEL", model_folder).split())


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())


def test_top_level_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "aura_qa", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "evaluate" in done.stdout
    assert not {"torch", "datasets", "numpy"} & set(done.stderr.split())


def test_a_command_that_loads_triton_ends_with_its_own_message(tmp_path):
    pytest.importorskip("triton")
    program = "import triton; from aura_qa.cli.main import main; main()"
    command = [sys.executable, "-c", program, "rewrite", "missing.csv"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 2
    assert "missing.csv" in done.stderr.splitlines()[-1]


def test_rewrite_writes_a_folder_that_stock_tools_open(run):
    run("rewrite quiz.jsonl --tones joy anger --out toned")
    assert load_dataset("toned", split="train")["tone"][:3] == ["original", "joy", "anger"]
    assert len(load_qa("toned")) == 72


def test_evaluate_fills_a_run_folder_and_keeps_text_as_text(run, capsys):
    row = {
        "context": "x",
        "question": "<script>alert(1)</script>",
        "answer": "y",
        "emotion": "$\\bad{$",
    }
    Path("odd.json").write_text(json.dumps([row]))
    run("evaluate odd.json --model MODEL")
    [folder] = Path("runs").iterdir()
    assert {path.name for path in folder.iterdir()} == {
        "run.json",
        "results.json",
        "rows.parquet",
        "report.html",
    }
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert Dataset.from_parquet(str(folder / "rows.parquet"))["status"] == ["answered"]
    shown = capsys.readouterr().out
    run("evaluate odd.json --model MODEL")
    assert capsys.readouterr().out == shown
    assert str(folder / "report.html") in shown


def test_a_config_file_sets_flags_and_flags_override_it(run, model_folder):
    Path("c.yaml").write_text(
        f"data: quiz.jsonl\nmodel: {model_folder}\nmax_new_tokens: 2\nlimit: 9\n"
    )
    run("evaluate --config c.yaml --limit 4 --out scored")
    assert results("scored")["scored"] == 4
    assert json.loads(Path("scored/run.json").read_text())["settings"]["max_new_tokens"] == 2


def test_a_fitted_subspace_trains_an_adapter_that_evaluates(run):
    run("subspace --model MODEL --layers 1 2 --limit 200 --against quiz.jsonl --out space")
    assert set(results("space")["corpora"]) == {"held out", "quiz.jsonl"}
    run("train sample --model MODEL --subspace space --max-steps 2 --test-limit 20 --out reader")
    assert EmotionSubspace.from_pretrained("reader/subspace").layers == (1, 2)
    run("evaluate sample --model reader --limit 20 --out scored")
    trained, scored = (
        Dataset.from_parquet(f"{name}/rows.parquet") for name in ("reader", "scored")
    )
    assert trained["prediction"] == scored["prediction"][:]


def test_the_demo_reports_before_and_after(run):
    run("demo --model MODEL --steps 2 --limit 100 --out demo")
    assert results("demo")["before"]["scored"] == results("demo")["after"]["scored"] == 240


def test_an_interrupted_training_run_continues_to_the_unbroken_result(run, monkeypatch):
    line = "train quiz.jsonl --model MODEL --max-steps 6 --eval-steps 2 --warmup-steps 0 --out "
    run(line + "unbroken")
    step, seen = EmotionRegularizedTrainer.training_step, []

    def interrupted_once(self, *arguments):
        seen.append(self.state.global_step)
        if len(seen) == 4:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(EmotionRegularizedTrainer, "training_step", interrupted_once)
    with pytest.raises(SystemExit, match="130"):
        run(line + "broken")
    Path("broken/checkpoints/checkpoint-4").mkdir()  # as a kill while saving leaves it
    run(line + "broken")
    assert seen == [0, 1, 2, 3, 2, 3, 4, 5]
    adapters = (load_file(f"{name}/adapter_model.safetensors") for name in ("unbroken", "broken"))
    torch.testing.assert_close(*adapters, atol=0, rtol=0)


def test_test_passages_are_left_out_of_training(run, questions):
    Path("split").mkdir()
    questions.to_json("split/train.jsonl")
    questions.select(range(4)).to_json("split/test.jsonl")
    run("train split --model MODEL --max-steps 1 --eval-strategy no --out reader")
    assert (results("reader")["rows_also_in_test"], results("reader")["questions"]) == (4, 20)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_recipes_run_with_a_small_model_in_their_place(run, recipe):
    small = "--model MODEL --rewriter framing --subspace-rank 4 --max-steps 1 --no-bf16"
    run(f"train quiz.jsonl --config {recipe} {small} --out reader")
    assert results("reader")["steps"] == 1
    assert EmotionSubspace.from_pretrained("reader/subspace").estimator == "svd"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("evaluate nowhere.csv --model MODEL", "nowhere.csv does not exist"),
        ("evaluate quiz.jsonl", "--model"),
        ("evaluate quiz.jsonl --model ./nowhere", "./nowhere"),
        ("evaluate quiz.jsonl --model MODEL --column context", "ROLE=NAME"),
        ("evaluate quiz.jsonl --model MODEL --limit 0", "limit"),
        ("evaluate quiz.jsonl --model MODEL --out .", "already holds other files"),
        ("evaluate quiz.jsonl --model MODEL --out taken", "another run"),
        ("evaluate quiz.jsonl --config nowhere.yaml", "nowhere.yaml"),
        ("train quiz.jsonl --model MODEL --arm best", "arm cannot be 'best'"),
        ("train quiz.jsonl --model MODEL --lerning-rate 1", "--lerning-rate"),
    ],
)
def test_a_mistake_gets_one_line_and_exit_code_two(run, capsys, line, message):
    run("rewrite quiz.jsonl --limit 1 --out taken")
    capsys.readouterr()
    with pytest.raises(SystemExit, match="2"):
        run(line)
    [said] = capsys.readouterr().err.strip().splitlines()
    assert message in said


def test_a_refused_command_leaves_its_folder_free_for_the_corrected_one(run):
    with pytest.raises(SystemExit, match="2"):
        run("subspace --model MODEL --limit 100 --rank 20 --out space")
    run("subspace --model MODEL --limit 100 --rank 2 --layers 0 --out space")
    assert results("space")["rank"] == 2


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError), writing_whole(tmp_path / "file") as scratch:
        scratch.write_text("half")
        raise OSError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
