"""The manual's examples, with tiny models, made-up files and a stand-in server in their places."""

import re
import shlex
from importlib import import_module
from pathlib import Path

import datasets
import pytest
from cyclopts import App

import aura_qa
import goemotions_audit
from aura_qa.cli.main import main
from tests import made_books
from tests.audit import stand_ins
from tests.classifier.encoders import save_encoder
from tests.llm.test_judges import save_classifier
from tests.loopback import serving
from tests.tiny_models import SMOL

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PROGRAMS = ("aura-qa ", "goemotions-audit ")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [x for line in lines for x in line.split(" && ") if x.startswith(PROGRAMS)]


def run(line):
    program, *tokens = shlex.split(line, comments=True)
    import_module(f"{program.replace('-', '_')}.cli.main").main(tokens)


def respond(call):
    return (stand_ins if "Post " in call.user else made_books).respond(call)


@pytest.fixture
def smaller(tmp_path, monkeypatch, model_folder, cascade_folder, questions):
    """A folder with the files that the examples name, and a function that shrinks an example."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    table = questions.to_pandas().assign(answer=lambda rows: rows.answers.str[0])
    table = table[["context", "question", "answer"]]
    for name, rows in (("quiz", table[:10]), ("rows", table[:2]), ("held-out", table[-2:])):
        rows.to_csv(f"{name}.csv", index=False)
    table[:2].rename(columns={"context": "Body"}).to_csv("body.csv", index=False)
    posts = stand_ins.labelled_rows(40).to_pandas().assign(labels=lambda rows: rows.labels.str[0])
    posts.to_csv("posts.csv", index=False)
    posts.assign(text="Ticket: " + posts.text).to_csv("tickets.csv", index=False)
    made_books.write_books(tmp_path / "books", count=4, chapters=2)
    save_classifier(tmp_path / "nli", ["contradiction", "neutral", "entailment"])
    encoder, local = save_encoder(tmp_path / "encoder"), f"--classifier {cascade_folder}"
    swaps = {
        SMOL: model_folder,
        "google/flan-t5-small": model_folder,
        "google-bert/bert-base-uncased": encoder,
        "facebook/bart-large-mnli": "nli",
        r"max_steps=\d+": "max_steps=1, subspace_passages=2",
        r'"quiz.csv", columns': '"body.csv", columns',
        r'(load_qa\("sample", split="\w+"\))': r"\1.select(range(120))",
        r"(check_labels\(rows)": r'\1, "nli"',
        r'(label_emotions\(load_qa\("quiz.csv"\))': rf'\1, "{cascade_folder}"',
        r"(BuildRecipe\()": rf'\1classifier="{cascade_folder}", ',
        r'\["tweeteval_emotion", "sst:validation"\]': f'["tickets.csv"], model="{encoder}", '
        "folds=2, epochs=1",
        r'\["tweeteval_emotion"\]': '["tickets.csv"]',
        r"(aura-qa train .*)": r"\1 --max-steps 1 --subspace-passages 2",
        r"(aura-qa build .*)": rf"\1 {local} --writers openai:a --small-models openai:small",
        r"(audit check .*)": r"\1 --judge nli",
        r"(audit transfer .*)": rf"\1 --model {encoder} --folds 2 --epochs 1",
    }

    def shrink(example):
        for pattern, replacement in swaps.items():
            example = re.sub(pattern, replacement, example)
        return example

    with serving(respond) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield shrink


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_python_examples_run(page, smaller, capsys):
    made_by_commands = {
        "training.md": f"aura-qa train quiz.csv --model {SMOL} --out reader",
        "transfer.md": "goemotions-audit build posts.csv --llm openai:gpt-4 --out runs/built",
    }
    if line := made_by_commands.get(page.name):
        run(smaller(line))
    for block in blocks(page, "python"):
        names = {}
        exec(smaller(block), names)
        assert len(names) > 1


def test_the_guides_run(smaller):
    lines = commands(ROOT / "docs/guides.md")
    for line in lines:
        run(smaller(line))
    folders = re.findall(r"--out (\w+)", " ".join(lines))
    assert len(folders) == 9 and all(Path(x, "report.html").exists() for x in folders)


def test_every_command_line_parses(monkeypatch):
    parsed = []
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(App, "__call__", lambda *x, **y: parsed.append(App.parse_args(*x, **y)))
    lines = [line for page in PAGES for line in commands(page)]
    for line in lines:
        run(line)
    assert len(parsed) == len(lines) > 40


def test_the_reference_names_everything(capsys):
    reference = (ROOT / "docs/python.md").read_text()
    for name in (*aura_qa._MODULES, *goemotions_audit._MODULES):
        assert f"`{name}`" in reference
    with pytest.raises(SystemExit):
        main(["--help"])
    for name in re.findall(r"^    (\w+)", capsys.readouterr().out, re.MULTILINE):
        assert re.search(rf"`(aura-qa )?{name}\b", (ROOT / "docs/commands.md").read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in titles]
