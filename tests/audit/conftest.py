import pytest

from goemotions_audit.cli.main import main
from tests.audit.stand_ins import labelled_rows, respond
from tests.loopback import serving


@pytest.fixture
def server():
    with serving(respond) as running:
        yield running


@pytest.fixture
def data_file(tmp_path):
    path = tmp_path / "posts.jsonl"
    labelled_rows(120).to_json(path)
    return str(path)


@pytest.fixture
def run(capsys):
    """Run a command, and return what it printed."""

    def run_command(*arguments):
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run_command


@pytest.fixture
def refusal(run, capsys):
    """Run a command that must stop on a user's mistake, and return its message."""

    def run_refused(*arguments):
        with pytest.raises(SystemExit) as stopped:
            run(*arguments)
        assert stopped.value.code == 2
        return capsys.readouterr().err.splitlines()[-1]

    return run_refused
