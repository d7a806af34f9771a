"""`check` as a step of someone's CI."""

import os
import shlex
import shutil
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import FAULTY, running, serving

import harness
from harness.machine.processes import Child
from harness.machine.programs import identify_program
from harness.project.guessing import completed
from harness.project.subject import Subject, plan_for
from harness.run.observer import Observer

QUICK = ("--model", "canary", "--checks", "answer")


def server(fault, *more):
    return [sys.executable, str(FAULTY / "server.py"), fault, "{host}", "{port}", "{model}", *more]


def counts(path):
    root = ElementTree.parse(path).getroot()
    return [int(root.get(name)) for name in ("tests", "failures", "errors")]


def script(project, name, text="exit 1"):
    path = project(f"#!/bin/sh\n{text}\n", name)
    path.chmod(0o755)
    return path


def test_a_failure_reaches_junit_the_summary_the_log_and_its_rerun(cli, project):
    outputs = ("--junit", "out/j.xml", "--summary", "out/s.md", "--json")
    ran = cli("check", *QUICK, "--env", "A=b c", *outputs, "--", *server("wrong", "it's {x}"))
    cell = ran.result["cell"]
    assert (ran.code, counts("out/j.xml")) == (1, [1, 1, 0])
    assert "❌ fail: wrong-output" in Path("out/s.md").read_text()
    assert cli("logs", "--json").json["cell"] == cell
    assert "server.py wrong" in cli("logs", cell).out
    assert cli("logs", "another-cell").code == 2

    again = cli("check", "--json", *shlex.split(ran.result["rerun"])[2:])
    assert (again.code, again.result["cell"]) == (1, cell)
    project("matrix: {engine: llama.cpp}")
    assert "server.py wrong" in cli("logs", cell).out
    assert cli("history", cell).out.count("wrong-output") == 2


def test_one_commands_pass_does_not_hide_anothers_failure_from_report(cli, project):
    for fault in ("wrong", "sound"):
        cli("check", *QUICK, "--reports", "kept", "--", *server(fault))
    report = ("report", "--reports", "kept", "--junit", "j.xml", "--summary", "s.md")
    assert cli(*report).code == 0
    assert counts("j.xml") == [2, 1, 0]
    assert "wrong-output" in Path("s.md").read_text()

    project("matrix: {engine: llama.cpp, model: canary-q8}")
    assert cli(*report).code == 0
    assert counts("j.xml") == [3, 1, 0]


def test_a_mended_module_is_a_fix_and_not_a_flake(project):
    project("import runpy, sys, mood\nsys.argv[1] = mood.FAULT\n"
            f"runpy.run_path({str(FAULTY / 'server.py')!r}, run_name='__main__')", "main.py")  # fmt: skip
    command, found = [sys.executable, "-B", "main.py", *server("sound")[2:]], []
    for fault in ("wrong", "sound"):
        project(f"FAULT = {fault!r}", "mood.py")
        [result] = harness.check(command, models="canary", checks=["answer"], junit="j.xml")
        found.append((result.status, result.flaky, counts("j.xml")[1]))
    assert found == [("fail", None, 1), ("pass", None, 0)]
    assert result.provenance["program"].startswith("python")


def test_an_error_withdraws_an_earlier_pass(cli, project):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
    check = ("check", *QUICK, "--port", port, "--reports", "kept", "--", *server("sound"))
    assert cli(*check).code == 0
    with socket.create_server(("127.0.0.1", port)), pytest.MonkeyPatch.context() as patch:
        patch.setattr("harness.run.measuring.with_retries", lambda action, say: action())
        assert cli(*check).code == 3
    cli("report", "--reports", "kept", "--junit", "j.xml")
    assert counts("j.xml") == [1, 0, 1]
    assert "has no log" in cli("logs", "--reports", "kept").err


def test_checks_that_differ_in_anything_have_different_ids(project, monkeypatch):
    first = Subject("llama.cpp", cuda="cpu", command=["./a", "{model}"], models=["canary"])
    subjects = [
        first,
        replace(first, command=["./b", "{model}"]),
        replace(first, command=["./a", "{model}", "-fa"]),
        replace(first, checks="answer"),
        replace(first, env=["A=1"]),
        replace(first, image="some-image"),
        replace(first, image="some-image", command=["other"]),
        replace(first, models=["one/m.gguf"]),
        replace(first, models=["two/m.gguf"]),
        Subject("ollama", cuda="cpu", url="http://127.0.0.1:1", models=["canary"]),
        Subject("ollama", cuda="cpu", url="http://127.0.0.1:2", models=["canary"]),
    ]
    for folder in (project.folder / "one", project.folder / "two"):
        folder.mkdir()
        (folder / "m.gguf").touch()
    reports = project.folder / "kept"
    ids = [plan_for(subject, reports).cells[0].id for subject in subjects]
    assert plan_for(first, reports).cells[0].id == ids[0]
    assert len(plan_for(replace(first, models=["one/m.gguf", "two/m.gguf"])).cells) == 2
    monkeypatch.chdir(project("", "build/file").parent)
    ids.append(plan_for(first, reports).cells[0].id)
    assert len(set(ids)) == len(ids)


def test_a_release_is_named_by_engine_and_version(project):
    subject = Subject("llama.cpp", cuda="cpu", version="b7880", env=["A=1=2"], models=["canary"])
    [cell] = plan_for(subject).cells
    assert (cell.variant.version, cell.variant.env) == ("7880", (("A", "1=2"),))
    assert subject.check_command() == (
        "gguf-matrix check --engine llama.cpp --version b7880 --cuda cpu --model canary --env A=1=2"
    )


@pytest.mark.parametrize(
    ("line", "engine"),
    [
        ("bin/python server.py", "openai-server"),
        ("bin/python3 -m vllm.entrypoints.openai.api_server", "openai-server"),
        ("bin/python server.py bin/ollama", "openai-server"),
        ("bin/mine --backend bin/llama-server --alias ollama", "openai-server"),
        ("bin/mine data/ollama", "openai-server"),
        ("bin/llama-server --alias ollama", "llama.cpp"),
        ("env A=1 nice -n 5 bin/llama-server", "llama.cpp"),
        ("sh -ec 'exec bin/llama-server -m x'", "llama.cpp"),
        ("bin/python3 -u -X dev -m llama_cpp.server", "llama-cpp-python"),
        ("bin/python -m ktransformers.server.main", "ktransformers"),
        ("bin/python bin/xinference-local", "xinference"),
    ],
)
def test_an_engine_is_guessed_only_from_the_program_that_starts(project, line, engine):
    for name in ("python", "python3", "mine", "llama-server", "ollama"):
        script(project, f"bin/{name}")
    subject = Subject(command=[*shlex.split(line), "{model}", "{port}"], cuda="cpu")
    assert completed(subject, Observer()).engine == engine


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [(404, "text/plain", "answered 404"), (401, "text/plain", "401"), (200, "text/html", "page")],
)
def test_another_server_at_the_url_is_an_error(cli, project, status, kind, words):
    with serving(lambda request: request.reply(status, b"x", {"Content-Type": kind})) as url:
        ran = cli("check", "--engine", "ollama", "--url", url, "--reports", "kept")
    assert ran.code == 2 and words in ran.err
    assert not Path("kept").exists()


def test_a_url_where_nothing_listens_is_an_error_at_once(cli, project):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        ran = cli("check", "--engine", "ollama", "--url", url)
    assert ran.code == 2 and "no HTTP server answers" in ran.err


@pytest.mark.parametrize(("fault", "failure"), [("sound", None), ("silent", "hang")])
def test_a_command_may_clean_up_before_it_is_killed(project, fault, failure):
    engine = shlex.join(server("sound")) if fault == "sound" else "sleep 60"
    wrapper = f"trap 'sleep 0.1; touch cleaned; exit' TERM; {engine} & wait # {{port}} {{model}}"
    timeout = 1 if failure else None
    [result] = harness.check(
        ["sh", "-c", wrapper], models="canary", checks="answer", timeout=timeout
    )
    assert (result.measured, result.failure_class) == (True, failure)
    assert Path("cleaned").exists()


@pytest.mark.parametrize(("trap", "grace"), [("", 60), ("trap '' TERM;", 0.2)])
def test_the_wait_ends_with_the_command_or_with_the_grace(tmp_path, mark, trap, grace):
    child = Child(["sh", "-c", f"{trap} echo up; sleep 99; : {mark}"], os.environ, tmp_path, grace)
    while not child.log():
        time.sleep(0.01)
    began = time.monotonic()
    child.kill()
    assert time.monotonic() - began < 30 and not running(mark)


def test_a_program_is_known_by_its_libraries_too(project, llama_cpp):
    program = [str(llama_cpp / "bin/llama-server")]
    before = identify_program(program, os.environ, project.folder)
    assert before.is_engine
    assert before == identify_program(program, os.environ, project.folder)
    assert not identify_program([sys.executable], os.environ, project.folder).is_engine

    library = Path(shutil.copy(llama_cpp / "lib/libggml-base.so", "libpatched.so")).absolute()
    env = os.environ | {"LD_PRELOAD": "./libpatched.so", "LD_LIBRARY_PATH": str(llama_cpp / "lib")}
    preloaded = identify_program(program, env, project.folder)
    library.write_bytes(library.read_bytes() + b"\0")
    assert preloaded.digest != identify_program(program, env, project.folder).digest
