import io
import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from aiohttp import web
from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from aura_qa import (
    EmotionRegularizedConfig,
    EmotionRegularizedTrainer,
    EmotionSubspace,
    InputError,
    push,
    rewrite,
)
from aura_qa.cli.main import main
from aura_qa.data.texts import stored_state
from aura_qa.hub_cards.card_merging import merged_body, merged_metadata
from aura_qa.hub_cards.model_index import model_index
from goemotions_audit import build_variants
from tests.audit.stand_ins import labelled_rows, respond
from tests.hub.stand_in_hub import READ_TOKEN, TOKEN, Repository
from tests.loopback import serving


@pytest.fixture
def folder(tmp_path, questions):
    rewrite(questions, tones=["joy"]).with_format("arrow").save(tmp_path / "toned")
    return tmp_path / "toned"


def edit_card(repository, old, new):
    assert old in repository.card
    repository.commit({"README.md": repository.card.replace(old, new, 1).encode()})


def test_a_second_config_keeps_the_first_and_the_users_edits(hub, questions):
    rewrite(questions, tones=["joy"]).push_to_hub("ada/toned", "a")
    pushed = hub.repositories["dataset", "ada/toned"]
    edit_card(pushed, "tags:", "license: mit\npretty_name: Mine\ntags:\n- own")
    edit_card(pushed, "<!-- aura-qa a", "My preface.\n\n<!-- aura-qa a")
    edit_card(pushed, "## Limits", "## Limits\n\nMy own limit.")
    rewrite(questions, tones=["anger", "fear"]).push_to_hub("ada/toned", "b")
    rewrite(questions, tones=["joy", "fear", "anger"]).push_to_hub("ada/toned", "a")

    card = DatasetCard(pushed.card)
    assert (card.data.license, card.data.pretty_name, card.data.tags[0]) == ("mit", "Mine", "own")
    assert "My preface." in card.text and "My own limit." in card.text
    sizes = {
        info["config_name"]: info["splits"][0]["num_examples"] for info in card.data.dataset_info
    }
    assert sizes == {"a": 4 * len(questions), "b": 3 * len(questions)}
    for config in card.data.configs:
        stored = pq.read_table(io.BytesIO(pushed.files[config["data_files"][0]["path"]]))
        assert len(stored) == sizes[config["config_name"]]


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("xyz"), st.booleans()), max_size=8)
)
def test_no_order_of_pushes_loses_an_edit_or_the_latest_text(steps):
    body, edits = "", []
    for number, (key, text, is_edited) in enumerate(steps):
        body = merged_body(body, f"{key} says {text}", key)
        assert f"{key} says {text}" in body
        assert merged_body(body, f"{key} says {text}", key) == body
        if is_edited:
            edits.append(f"edit {number}.")
            body = body.replace("\n<!-- aura-qa end", f" {edits[-1]}\n<!-- aura-qa end", 1)
    assert all(edit in body for edit in edits)


def test_audit_sets_share_a_repository_only_if_they_share_their_sample(hub):
    with serving(respond) as server:

        def sets(name, seed):
            return build_variants(labelled_rows(30), server.model(name), size=5, seed=seed)

        sets("one", 0).push_to_hub("ada/audit", source="goemotions")
        sets("two", 0).push_to_hub("ada/audit", source="goemotions")
        with pytest.raises(InputError, match="other rows as rs"):
            sets("three", 1).push_to_hub("ada/audit", source="goemotions")
    card = DatasetCard(hub.repositories["dataset", "ada/audit"].card)
    assert {"rs", "one-cam", "two-cam"} <= {x["config_name"] for x in card.data.configs}
    assert card.data.license == "cc-by-4.0" and "Demszky" in card.text


def test_a_sources_licence_does_not_spread_and_no_split_is_lost(hub, questions):
    toned = rewrite(questions, tones=["joy"])
    toned.push_to_hub("ada/first", "mine")
    toned.push_to_hub("ada/first", "tweets", source="tweetqa")
    assert DatasetCard(hub.repositories["dataset", "ada/first"].card).data.license is None
    toned.push_to_hub("ada/second", "tweets", source="tweetqa")
    with pytest.raises(InputError, match="give --license"):
        toned.push_to_hub("ada/second", "mine")
    with pytest.raises(InputError, match="would lose the train split"):
        toned.push_to_hub("ada/first", "mine", split="test")


def test_a_dry_run_lists_the_files_and_sends_nothing(hub, folder, capsys):
    (folder / "notes.txt").write_text("private")
    main(f"push {folder} ada/toned --dry-run".split())
    shown = capsys.readouterr().out
    assert "default/train.parquet" in shown and "notes.txt" not in shown
    assert not hub.repositories
    main(f"push {folder} ada/toned --public --license mit".split())
    pushed = hub.repositories["dataset", "ada/toned"]
    assert not pushed.private and DatasetCard(pushed.card).data.license == "mit"
    assert pushed.commits == [["README.md", "default/train.parquet"]]


@pytest.mark.parametrize(
    ("token", "message"),
    [("", "no Hub token"), ("hf_wrong", "does not accept"), (READ_TOKEN, "may not write")],
)
def test_a_token_that_cannot_push_is_named(hub, folder, monkeypatch, token, message):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(InputError, match=message):
        push(folder, "ada/toned")


@pytest.mark.parametrize("fault", ["dropped connection", "edit meanwhile"])
def test_a_broken_push_changes_nothing_and_pushing_again_finishes(hub, folder, fault):
    def interfere(request, repository):
        if fault == "dropped connection":
            request.transport.abort()
        repository.commit({"README.md": b"Written meanwhile."})

    hub.before_commit = interfere
    with pytest.raises(InputError, match="run it again"):
        push(folder, "ada/toned")
    pushed = hub.repositories["dataset", "ada/toned"]
    assert list(pushed.files) == ["README.md"]
    hub.before_commit = None
    push(folder, "ada/toned")
    assert "default/train.parquet" in pushed.files and "Written meanwhile." in pushed.card


def test_mistakes_are_named(hub, folder, tmp_path):
    hub.repositories["dataset", "ada/mine"] = Repository(True, {"train.csv": b"a\n1\n"})
    with pytest.raises(InputError, match="would hide"):
        push(folder, "ada/mine")
    with pytest.raises(InputError, match="USER/NAME"):
        push(folder, "a/b/c")
    with pytest.raises(InputError, match="has no card"):
        push(tmp_path, "ada/toned")
    card = folder / "README.md"
    card.write_text(card.read_text().replace("rows.parquet", "../secret.parquet"))
    (tmp_path / "secret.parquet").write_bytes((folder / "rows.parquet").read_bytes())
    with pytest.raises(InputError, match="no Parquet file in"):
        push(folder, "ada/toned")


def test_the_hubs_reason_for_a_refusal_is_shown(hub, folder):
    with pytest.raises(InputError, match=r'refuses.*"license" must be one of'):
        push(folder, "ada/toned", license="unheard-of")

    def refuse(request, repository):
        raise web.HTTPForbidden(text="Storage limit reached.")

    hub.before_commit = refuse
    with pytest.raises(InputError, match="Storage limit reached"):
        push(folder, "ada/toned")


def test_a_pull_request_is_not_created_as_a_branch(hub, folder):
    push(folder, "ada/toned", revision="refs/pr/1")
    assert "default/train.parquet" in hub.repositories["dataset", "ada/toned"].files


def repository_with(hub, config, file):
    files = {"README.md": f"---\nconfigs:\n- {config}\n---\n".encode(), file: b""}
    hub.repositories["dataset", "ada/mine"] = Repository(True, files)
    return hub.repositories["dataset", "ada/mine"]


@pytest.mark.parametrize(
    ("config", "file", "split", "message"),
    [
        ("{config_name: raw, data_files: a.csv}", "a.csv", "train", "only one format"),
        ("{config_name: a, data_files: a.parquet, default: true}", "a.parquet", "train", "two"),
        ("{config_name: default, data_files: a.parquet}", "a.parquet", "test", "lose the train"),
        ("{config_name: a, data_files: a.parquet}", "a.parquet", "held-out", "cannot be named"),
        ("{config_name: a, data_files: a.parquet}", "a.parquet", "all", "cannot be named"),
    ],
)
def test_a_push_that_would_not_load_is_refused(hub, questions, config, file, split, message):
    theirs = repository_with(hub, config, file)
    with pytest.raises(InputError, match=message):
        rewrite(questions, tones=["joy"]).push_to_hub("ada/mine", split=split)
    assert not theirs.commits


def test_a_replaced_config_forgets_its_folder(hub, folder):
    theirs = repository_with(hub, "{config_name: default, data_dir: old}", "old/train.parquet")
    push(folder, "ada/mine")
    assert list(DatasetCard(theirs.card).data.configs[0]) == ["config_name", "data_files"]


def test_the_trainer_pushes_privately_and_only_the_model(hub, tmp_path, model_folder, variants):
    out = tmp_path / "reader"
    subspace = EmotionSubspace.fit(model_folder, None, variants, passages=2)
    settings = {"max_steps": 2, "save_steps": 1, "eval_strategy": "no", "use_cpu": True}
    args = EmotionRegularizedConfig(str(out), push_to_hub=True, hub_token=TOKEN, **settings)
    trainer = EmotionRegularizedTrainer(
        model_folder, args, subspace=subspace, train_dataset=variants
    )
    (out / "notes.txt").write_text("private")
    trainer.train()
    trainer.save_model()
    subspace.push_to_hub("ada/space")

    pushed = hub.repositories["model", "ada/reader"]
    assert pushed.private and len(pushed.commits) == 3
    assert (
        pushed.files["adapter_model.safetensors"]
        == (out / "adapter_model.safetensors").read_bytes()
    )
    assert all(name.startswith(("adapter", "token", "chat", "README")) for name in pushed.files)
    base = json.loads(pushed.files["adapter_config.json"])["base_model_name_or_path"]
    assert base == Path(model_folder).name
    for content in (*pushed.files.values(), *hub.repositories["model", "ada/space"].files.values()):
        assert str(tmp_path.parent).encode() not in content and TOKEN.encode() not in content


def test_text_stays_text_in_a_card(tmp_path, questions):
    odd = "<script>x</script> | ![i](u) `c` *b* $m$ {{ 7 }}\n---\n# h"
    variants = rewrite(questions, tones=["joy"]).map(lambda _: {"tone": odd})
    toned = rewrite(questions, tones=["joy"])
    vars(toned).update(vars(variants))
    toned.save(tmp_path, sources=["goemotions"])
    card = DatasetCard.load(tmp_path / "README.md")
    page = MarkdownIt("commonmark").enable("table").render(card.text)
    shown = " ".join(odd.split()).replace("<", "&lt;").replace(">", "&gt;")
    assert page.count(f"<td>{shown}</td>") == 1
    assert "<script" not in page and "<img" not in page


def test_a_streamed_hub_dataset_is_known_by_its_commit(hub):
    hub.repositories["dataset", "ada/posts"] = posts = Repository(False, {"posts.txt": b"One."})
    before = stored_state("ada/posts")
    posts.commit({"posts.txt": b"Two."})
    assert before != stored_state("ada/posts") == posts.sha


def test_scores_name_their_data_as_the_hub_demands_and_go_with_their_weights():
    index = model_index("reader", "question-answering", {"my quiz (é).csv": {"f1": 0.5}})
    assert index[0]["results"][0]["dataset"] == {"name": "my quiz (é).csv", "type": "my-quiz-.csv"}
    theirs = {"model-index": index}
    assert merged_metadata(theirs, {"pipeline_tag": "text-generation"})["model-index"] is None
    assert merged_metadata(theirs, {"tags": ["subspace"]})["model-index"] == index
