import os
import pty
import subprocess
from contextlib import suppress

import pytest
from support import HARNESS


def test_it_works_from_another_directory(cli, faulty, project, monkeypatch, tmp_path):
    matrix = faulty("sound")
    monkeypatch.chdir(tmp_path)
    assert cli("run", "-f", matrix.relative_to(tmp_path), "--runtime", "host").code == 0
    assert (project.folder / "reports/faulty.md").is_file()


def test_progress_is_bars_on_a_terminal_and_plain_lines_in_ci(faulty):
    def on_a_terminal(**env):
        ours, theirs = pty.openpty()
        shown = b""
        with subprocess.Popen(
            [*HARNESS, "run", "--force", "--runtime", "host"],
            stderr=theirs,
            env={**os.environ, "TERM": "xterm", **env},
        ):
            os.close(theirs)
            with suppress(OSError):
                while data := os.read(ours, 1 << 16):
                    shown += data
        os.close(ours)
        return shown.decode()

    faulty("slow")
    assert "━" in on_a_terminal(CI="")
    assert "\x1b" not in on_a_terminal(CI="true")


@pytest.mark.parametrize(
    "arguments",
    [
        ["plan", "--jsn"],
        ["rnu"],
        ["plan", "-f", "absent.yaml"],
        ["predict"],
        ["inspect", "/absent"],
        ["triage", "."],
    ],
)
def test_bad_arguments_give_one_json_error(cli, project, arguments):
    ran = cli(*arguments, "--json")
    assert (ran.code, list(ran.json)) == (2, ["error"])


@pytest.mark.parametrize(
    ("typed", "mend"),
    [
        ("check llama-server -m {model}", "put `--` before"),
        ("run --junit out.xml", "report --junit"),
        ("check --engine llama.cpp --model models/absent.gguf", "no file 'models/absent.gguf'"),
    ],
)
def test_a_natural_mistake_is_told_its_mend(cli, project, typed, mend):
    ran = cli(*typed.split())
    assert (ran.code, mend in ran.err) == (2, True), ran.err
