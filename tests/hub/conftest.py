import pytest
from huggingface_hub import constants

from tests.hub.stand_in_hub import TOKEN, serving_hub


@pytest.fixture
def hub(monkeypatch, tmp_path, model_folder):
    """This process's pushes go to a stand-in. `model_folder` has fetched its tokenizer before."""
    with serving_hub() as hub:
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        downloads = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", downloads)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no-token"))
        yield hub
