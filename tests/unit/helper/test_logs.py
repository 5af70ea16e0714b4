"""The sidecar that copies the kubelet's log files to /alloc/logs."""

import signal
import subprocess
import sys

import pytest

from stowage.helper.logs import ContainerLog, TaskOutput
from tests.support.live.waiting import wait_for


class Folders:
    def __init__(self, root):
        self.source, self.logs, self.state = root / "pod/app", root / "logs", root / "state"
        for each in (self.source, self.logs, self.state):
            each.mkdir(parents=True)
        self._log = None

    def start(self, max_files=10, max_bytes=1000):
        self.stop()
        self._log = ContainerLog(self.source, self.state / "position")
        self._output = TaskOutput(self._log, self.logs / "app", max_files, max_bytes)

    def stop(self):
        if self._log:
            self._log.close()

    def emit(self, *records, file="0.log", end=b"\n"):
        with (self.source / file).open("ab") as log:
            log.writelines(b"2026-01-01T00:00:00.1Z " + each + end for each in records)

    def copied(self):
        while self._output.copy():
            pass
        return {each.name: text for each in self.logs.iterdir() if each.is_file() and (text := each.read_bytes())}


@pytest.fixture
def folders(tmp_path):
    folders = Folders(tmp_path)
    folders.start()
    yield folders
    folders.stop()


def test_each_stream_gets_the_bytes_that_the_task_wrote(folders):
    assert sorted(each.name for each in folders.logs.iterdir()) == ["app.stderr.0", "app.stdout.0"]
    folders.emit(b"stdout P  a b", b"stderr F \xff\r", b"damaged", b"stdout F c", b"stdout F ")
    folders.emit(b"stdout F unfinished", end=b"")
    assert folders.copied() == {"app.stdout.0": b" a bc\n\n", "app.stderr.0": b"\xff\r\n"}


def test_files_are_rotated_at_the_end_of_a_line_and_the_oldest_go(folders):
    folders.start(max_files=3, max_bytes=5)
    folders.emit(b"stdout F old", b"stdout F a", b"stdout F b", b"stdout F 1234567")
    assert folders.copied() == {"app.stdout.1": b"a\nb\n", "app.stdout.2": b"12345", "app.stdout.3": b"67\n"}


def test_no_line_is_lost_or_repeated_when_the_kubelet_rotates_or_either_container_restarts(folders):
    folders.emit(b"stdout F 1")
    folders.copied()
    folders.emit(b"stdout F 2")
    (folders.source / "0.log").rename(rotated := folders.source / "0.log.20260101-000000")
    folders.emit()
    folders.copied()
    folders.emit(b"stdout F 3", file=rotated.name)  # The runtime has yet to turn to the new file.
    folders.emit(b"stdout F 4")
    folders.start()
    folders.copied()
    rotated.rename(f"{rotated}.gz")
    folders.emit(b"stdout F 5")
    folders.emit(b"stdout F 6", file="9.log")
    folders.emit(b"stdout F 7", file="10.log")
    (folders.source / "0.log").unlink()
    assert folders.copied() == {"app.stdout.0": b"1\n2\n3\n4\n5\n6\n7\n"}


def test_a_file_that_cannot_be_written_is_reported_and_copying_goes_on(folders, capsys):
    (file := folders.logs / "app.stdout.0").unlink()
    file.mkdir()
    folders.emit(b"stdout F lost")
    folders.copied()
    file.rmdir()
    folders.emit(b"stdout F kept")
    assert folders.copied() == {"app.stdout.0": b"kept\n"}
    assert "Is a directory" in capsys.readouterr().err


def test_the_program_copies_the_last_lines_before_it_stops(folders):
    paths = [folders.source.parent, folders.logs, folders.state]
    command = [sys.executable, "-m", "stowage.helper.logs", *paths, "--task", "app", "/-My app", "2", "100"]
    with subprocess.Popen(command) as process:
        try:
            wait_for((folders.state / "ready").exists, "the sidecar to start")
            folders.emit(b"stderr F last")
        finally:
            process.send_signal(signal.SIGTERM)
    assert (process.returncode, (folders.logs / "-My app.stderr.0").read_text()) == (0, "last\n")
