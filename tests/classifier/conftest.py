import pytest

from tests.classifier.encoders import save_encoder


@pytest.fixture(scope="session")
def bert_folder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("tiny-bert"))
