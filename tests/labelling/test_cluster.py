import pytest
import torch

from aura_qa.building.books import read_books
from aura_qa.building.scanning import scan_books
from aura_qa.cli.main import main
from aura_qa.core.runs import read_parquet
from aura_qa.labelling import labelling
from aura_qa.labelling.cascade import EmotionClassifier
from tests.made_books import cued_texts, write_books

ray = pytest.importorskip("ray")
cluster_utils = pytest.importorskip("ray.cluster_utils")


@pytest.fixture(scope="module")
def address():
    """Two worker nodes, each with an object store of its own, and a head that takes no work."""
    node = {"num_gpus": 0, "object_store_memory": 200 * 2**20}
    head = node | {"num_cpus": 0, "include_dashboard": False}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    for _ in range(2):
        cluster.add_node(num_cpus=1, **node)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as in a worker, since threads change the rounding of a sum
    yield cluster.address
    torch.set_num_threads(threads)
    ray.shutdown()
    cluster.shutdown()


def test_two_workers_label_as_one_process_does(tmp_path, cascade_folder, address, monkeypatch):
    monkeypatch.setattr(labelling, "ROWS_A_BATCH", 10)
    cued_texts(45).to_json(tmp_path / "posts.jsonl")
    line = f"label {tmp_path}/posts.jsonl --classifier {cascade_folder} --out {tmp_path}/"
    main(f"{line}alone".split())
    monkeypatch.setattr(EmotionClassifier, "classify", None)  # only a worker still can
    main(f"{line}spread --ray {address}".split())
    alone, spread = (read_parquet(tmp_path / x / "rows.parquet") for x in ("alone", "spread"))
    assert spread.to_list() == alone.to_list()


def test_two_workers_find_the_same_passages(tmp_path, cascade_folder, address):
    books = write_books(tmp_path / "books")
    alone, spread = (
        scan_books(
            read_books(books), EmotionClassifier(cascade_folder), tmp_path / x, margin=0.25, ray=at
        )
        for x, at in (("alone", None), ("spread", address))
    )
    assert spread == alone and alone.passages
