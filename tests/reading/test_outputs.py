"""Commands neither destroy what is there nor print a traceback for a path or a pipe."""

import os
import subprocess
import sys

import pytest

from lgkde.cli import main
from lgkde.whole_files import whole_file
from tests.reading.samples import write

EDGES = "graph_id,source,target\ng,a,b\n"


def test_a_file_in_the_input_folder_is_not_overwritten(tmp_path, capsys):
    path = write(tmp_path / "monday.csv", EDGES)
    for command in (["train"], ["score", "model"]):
        assert main([*command, str(tmp_path), "--out", str(path)]) == 2
        assert "would overwrite an input" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("out", "message"), [("e.csv/m", "not a folder"), ("x" * 300, "too long"), (".", "is a folder"), ("m", "read-only")]
)
def test_an_output_that_cannot_be_written_is_refused_before_training(tmp_path, monkeypatch, capsys, out, message):
    monkeypatch.setattr(os, "access", lambda *_: False)  # permissions do not bind root
    assert main(["train", str(write(tmp_path / "e.csv", EDGES)), "--out", str(tmp_path / out)]) == 2
    assert message in capsys.readouterr().err


def test_a_pipe_or_device_is_not_replaced_by_a_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="device or a pipe"), whole_file(tmp_path / "pipe"):
        pass


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with whole_file("~/note") as partial:
        partial.write_text("kept")
    assert (tmp_path / "note").read_text() == "kept"


def test_a_closed_pipe_ends_a_command_quietly(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    code = "import sys; from lgkde.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "validate", write(tmp_path / "e.csv", EDGES)]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")
