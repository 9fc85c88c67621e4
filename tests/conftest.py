import pytest
from hypothesis import settings

from aura_qa import load_qa
from tests.loopback import isolated_llms  # noqa: F401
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
