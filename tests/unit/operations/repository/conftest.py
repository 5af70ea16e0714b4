import pytest

from tests.support.repository import Repository


@pytest.fixture
def repository(tmp_path, monkeypatch, capsys):
    (folder := tmp_path / "shop").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.delenv("STOWAGE_SETTINGS", raising=False)
    return Repository(capsys)
