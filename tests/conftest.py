import pytest
from hypothesis import settings

from aura_qa import build_dataset, load_qa
from aura_qa.models.llm import LLMFlags, LLMPool
from tests import made_books
from tests.loopback import isolated_llms, serving  # noqa: F401
from tests.tiny_models import save_tiny_model, tiny_tokenizer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def tokenizer():
    return tiny_tokenizer()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny-llama"))


@pytest.fixture(scope="session")
def variants():
    """The sample's held-out split: 12 passages, 24 questions, ten rows a question."""
    return load_qa("sample", split="test")


@pytest.fixture(scope="session")
def questions(variants):
    """The same questions as plain QA rows."""
    return variants.filter(lambda row: row["tone"] == "original").remove_columns("tone")


@pytest.fixture(scope="session")
def cascade_folder(tmp_path_factory):
    return made_books.train_cascade(tmp_path_factory.mktemp("classifier"))


@pytest.fixture(scope="session")
def built_folder(tmp_path_factory, cascade_folder):
    """AURA-QA from ten made-up books, with two stand-in writers."""
    folder = tmp_path_factory.mktemp("build")
    with serving(made_books.respond) as server:
        build_dataset(
            made_books.write_books(folder / "books"),
            made_books.recipe(server, cascade_folder),
            out=folder / "built",
            limit=360,
            pool=LLMPool(LLMFlags(cache_dir=folder / "cache")),
        )
    return folder / "built"
