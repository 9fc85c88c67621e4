import os
import shutil
import subprocess
import sys
from pathlib import Path

from huggingface_hub import DatasetCard, ModelCard

from goemotions_audit import build_variants
from tests.audit.stand_ins import labelled_rows, respond
from tests.hub.stand_in_hub import TOKEN, Repository
from tests.loopback import serving


def test_each_artefact_loads_back_equal_and_its_snippet_runs(
    hub, tmp_path, model_folder, questions, cascade_folder, built_folder
):
    files = {path.name: path.read_bytes() for path in Path(model_folder).iterdir()}
    hub.repositories["model", "ada/base"] = Repository(False, files)
    work = tmp_path / "work"
    shutil.copytree(cascade_folder, work / "classifier")
    shutil.copytree(built_folder, work / "built")
    questions.to_json(work / "quiz.jsonl")
    with serving(respond) as server:
        build_variants(labelled_rows(30), server.model(), size=5).save(work / "audit")
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("round_trip.py"), cascade_folder],
        cwd=work,
        env=os.environ | hub.environment(tmp_path / "empty"),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]

    del hub.repositories["model", "ada/base"]
    for (_, name), pushed in hub.repositories.items():
        assert pushed.private
        assert len(pushed.commits) == (2 if name == "ada/variants" else 1)
        assert not {"run.json", "results.json", "report.html", "training_args.bin"} & {
            *pushed.files
        }
        for secret in (str(tmp_path.parent), TOKEN, "127.0.0.1"):
            assert not [x for x, content in pushed.files.items() if secret.encode() in content]
    reader = ModelCard(hub.repositories["model", "ada/reader"].card).data
    assert reader.base_model == "ada/base"
    assert {result.metric_type for result in reader.eval_results} == {
        "exact_match",
        "f1",
        "contains",
    }
    assert DatasetCard(hub.repositories["dataset", "ada/variants"].card).data.license is None
