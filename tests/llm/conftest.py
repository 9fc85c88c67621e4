import pytest


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("aura_qa.models.remote_chat._FIRST_WAIT", 0.001)
