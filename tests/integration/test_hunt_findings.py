"""Findings in real llama.cpp on a CPU, taken through all that a user does with one."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import uuid
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from played_workflow import Night
from support import free_port, git, need, running, start, wait_until

import harness
from harness.recipes.dockerfile import reference
from harness.repro.curl_script import PORT, CurlScript

KEY = "sk-a1b2c3d4e5f6g7h8i9j0"
CRASH = "GGML_ASSERT(requests are batched) failed"
# No release crashes so cheaply, so this stands in front of the real server.
FRAGILE = f"""#!/bin/sh
case " $* " in *" -nocb "*) echo "/home/builder/src/slots.c:12: {CRASH}" >&2; exit 134;; esac
exec SERVER "$@"
"""
CRASHING = ("--case", "llama; continuous_batching=off; 2>2", "-j", 1, "--json")
SERVER_FLAGS = ("-m", "{model}", "--port", "{port}", "-c", "{context}", "-t", "1")


@pytest.fixture(autouse=True)
def _on_the_host(monkeypatch):
    monkeypatch.setenv("GGUF_MATRIX_RUNTIME", "host")


@pytest.fixture
def fragile(project, llama_cpp):
    program = project(
        FRAGILE.replace("SERVER", f"{llama_cpp}/bin/llama-server"), "bin/llama-server"
    )
    program.chmod(0o755)
    return program


def run_script(script, folder, programs=None):
    """Run it as typed, but on a port that is ours."""
    need(shutil.which("curl"), "curl")
    path = os.pathsep.join(filter(None, [programs and str(programs), os.environ["PATH"]]))
    script = script.replace(str(PORT), str(free_port()))
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    env = os.environ | {"PATH": path}
    ran = subprocess.run(["sh", "-c", script], cwd=folder, env=env, timeout=120, **streams)
    return ran.stdout.decode(errors="replace")


def run_report(finding, tmp_path, programs=None):
    """What upstream has: the report's text and the model file."""
    folder, elsewhere = Path(finding["repro"]), tmp_path / "at upstream"
    elsewhere.mkdir()
    shutil.copy(folder / "model.gguf", elsewhere)
    script = re.search(r"```sh\n(.*?)```", (folder / "report.md").read_text(), re.DOTALL)[1]
    return run_script(script, elsewhere, programs)


def only_finding(ran):
    assert ran.code == 1, ran.err
    [finding] = ran.json["findings"]
    return finding


def assert_reproduced(ran):
    [part] = ran.json["parts"]
    assert (ran.json["verdict"], part["control"]["result"]["status"]) == ("reproduced", "pass")


def assert_private(folder, *secrets):
    for file in Path(folder).iterdir():
        text = file.read_text(errors="replace") if file.suffix != ".gguf" else ""
        assert [word for word in (*secrets, f"{Path.home()}/") if word in text] == [], file.name


def test_a_real_bug_goes_from_a_hunt_to_a_report_and_to_the_release_that_fixed_it(
    cli, project, tmp_path
):
    recipe = harness.load_matrix(project("matrix: {engine: llama.cpp}")).cells[0].variant.recipe
    kept = r"(?m)^      - \{version: (?!6191|6402)\d+, cuda.*\n"  # each other release is a download
    shutil.copytree(recipe.folder, "images/llama.cpp")
    text = (recipe.folder / "recipe.yaml").read_text()
    Path("images/llama.cpp/recipe.yaml").write_text(re.sub(kept, "", text))

    case = ("--case", "mamba2; warmup=off; 40>16")
    ran = cli("hunt", "--engine", "llama.cpp", "--version", 6191, *case, "--json")
    finding = only_finding(ran)
    assert (finding["class"], finding["args"], finding["recurrences"]) == ("wrong-output", "", 2)

    again = cli(*shlex.split(finding["rerun"])[1:], "--json")
    assert (again.code, again.result["summary"]) == (1, finding["summary"])
    assert_reproduced(cli("repro", finding["id"], "--json"))

    plan = harness.load_matrix(project("matrix: {engine: llama.cpp, version: 6191}"))
    programs = harness.Session(plan, "host").runtime_for([], False).env_folder(plan.images[0])
    said = run_report(finding, tmp_path, programs / "bin")
    events = [json.loads(line[6:]) for line in said.splitlines() if line.startswith("data: {")]
    reply = "".join(event["choices"][0]["text"] for event in events)
    place, token = re.search(r"token (\d+) .*?: '(.)'", finding["summary"]).groups()
    assert reply[int(place) - 1] == token

    found = cli("bisect", finding["repro"], "--json").json
    assert (found["first_bad"], found["first_fixed"]) == ("6191", "6402")


def test_a_finding_in_a_command_runs_from_elsewhere_and_tells_no_secret(
    cli, project, fragile, tmp_path, monkeypatch
):
    command = (fragile, *SERVER_FLAGS, "--api-key", KEY)
    ran = cli("hunt", "--out", "found", *CRASHING, "--", *command)
    finding = only_finding(ran)
    assert (finding["class"], finding["args"]) == ("native-crash", "-nocb")
    assert KEY not in ran.out + ran.err
    assert_private(finding["repro"], KEY, project.folder.name, "/home/builder")

    monkeypatch.setenv("GGUF_MATRIX_SECRET_1", KEY)
    assert CRASH in cli(*shlex.split(finding["rerun"])[1:]).out.replace("\n    ", " ")
    assert CRASH in run_report(finding, tmp_path, fragile.parent)
    monkeypatch.chdir(tmp_path)
    folder = project.folder / finding["repro"]
    assert_reproduced(cli("repro", folder, "--json"))

    fragile.write_text(fragile.read_text().replace("requests are batched", "another"))
    assert cli("repro", folder, "--json").json["verdict"] == "failed-differently"


def test_a_long_prompt_in_the_log_of_a_crash_does_not_stall_the_hunt(cli, fragile):
    logging = "head -c 90000 /dev/zero | tr '\\0' a; echo; echo"
    fragile.write_text(fragile.read_text().replace("echo", logging))
    began = time.process_time()
    finding = only_finding(cli("hunt", *CRASHING, "--", fragile, *SERVER_FLAGS))
    assert CRASH in finding["evidence"]
    assert time.process_time() - began < 15


def test_a_finding_in_a_container(cli, project, docker_client, monkeypatch):
    monkeypatch.setenv("GGUF_MATRIX_RUNTIME", "docker")
    script = " ".join(
        FRAGILE.replace("SERVER", "llama-server").replace("esac", "esac;").split("\n")[1:]
    )
    project(
        json.dumps({"matrix": {"engine": "llama.cpp", "entrypoint": ["sh", "-c", script, "sh"]}})
    )
    finding = only_finding(cli("hunt", *CRASHING))
    reproduced = cli("repro", finding["id"], "--json")
    assert_reproduced(reproduced)
    assert reproduced.json["parts"][0]["trigger"]["result"]["runtime"] == "docker"


@pytest.mark.weekly
def test_a_finding_in_an_image(cli, project, docker_client, tmp_path, monkeypatch):
    monkeypatch.setenv("GGUF_MATRIX_RUNTIME", "docker")
    project("matrix: {engine: llama.cpp, model: canary-q8}")
    base, name = reference(cli("build", "--json").result["image"]), f"test-{uuid.uuid4().hex[:8]}"
    project(FRAGILE.replace("SERVER", "llama-server"), "image/llama-server").chmod(0o755)
    dockerfile = f'FROM {base}\nCOPY llama-server /mine/\nENTRYPOINT ["/mine/llama-server"]'
    project(dockerfile, "image/Dockerfile")
    docker_client.images.build(path="image", tag=name, rm=True)
    try:
        finding = only_finding(cli("hunt", "--image", name, "--env", f"API_KEY={KEY}", *CRASHING))
        assert_private(finding["repro"], KEY, project.folder.name)
        monkeypatch.setenv("GGUF_MATRIX_SECRET_1", KEY)
        assert_reproduced(cli("repro", finding["id"], "--json"))
        assert CRASH in run_report(finding, tmp_path)
    finally:
        for tag in docker_client.images.get(name).tags:
            docker_client.images.remove(tag)


@pytest.mark.weekly
def test_a_finding_in_a_wheel(cli, project, fragile):
    recipe = """
        version: 1
        builds: {own: {releases: [{version: 1}], axes: [wheel, python], defaults: {python: 3.11}}}
        settings: {continuous_batching: {values: "off", args: [-nocb]}}
        run:
          server:
            command: [python, -m, mine, -m, "{{ model }}", --port, "{{ port }}", -t, "1"]
            ready: /health
            routes: [openai-completions]
    """
    project(recipe, "images/mine/recipe.yaml")
    Path("dist").mkdir()
    with zipfile.ZipFile("dist/mine-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("mine.py", f"import os, sys; os.execv({str(fragile)!r}, sys.argv)")
        wheel.writestr("mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1")
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    wheels = project.folder / "dist/*.whl"
    finding = only_finding(cli("hunt", "--engine", "mine", "--wheel", wheels, *CRASHING))
    assert_private(finding["repro"], project.folder.name)
    assert_reproduced(cli("repro", finding["id"], "--json"))


def test_a_finding_in_a_matrixs_build_is_rerun_as_printed_and_outlives_its_folder(
    cli, project, fragile, monkeypatch
):
    block = {"engine": "llama.cpp", "entrypoint": [str(fragile)], "axes": {"flavour": ["plain"]}}
    project(json.dumps({"matrix": block | {"timeout": 77}}), "ci/nightly.yaml")
    with monkeypatch.context() as patched:

        def full_disk(*ignored):
            raise OSError(28, "No space left on device")

        patched.setattr("harness.repro.findings.write_atomically", full_disk)
        ran = cli("hunt", "-f", "ci/nightly.yaml", *CRASHING)
    finding = only_finding(ran)
    assert finding["repro"] is None and "No space left" in ran.err

    again = only_finding(cli(*shlex.split(finding["rerun"])[1:], "--json"))
    assert (again["id"], again["repro"]) == (finding["id"], f"ci/repros/{finding['id']}")
    reproduced = cli("repro", finding["id"], "-f", "ci/nightly.yaml", "--json")
    assert_reproduced(reproduced)
    trigger = reproduced.json["parts"][0]["trigger"]["result"]
    assert (trigger["timeout"], trigger["axes"]["flavour"]) == (77, "plain")


def test_the_script_sets_up_an_engine_that_takes_its_model_by_request(project, tmp_path):
    project("matrix: {engine: ollama, model: reference-q8, workload: '9>4&5>4 9+3>4/chat'}")
    plan = harness.load_matrix()
    with harness.Session(plan, "host").launch(plan.cells[0], needs_gpu=False) as launch:
        launch = replace(launch, cores=1)
        sent = launch.run().sent
        programs = launch.runtime.env_folder(launch.cell.image) / "bin"
    shutil.copy(launch.model.shards[0], tmp_path)
    script = f"HOME={shlex.quote(str(tmp_path))}\n{CurlScript(launch, [], sent, []).text()}"
    assert run_script(script, tmp_path, programs).count('"done_reason":"length"') == len(sent) == 3


def test_a_near_miss_of_a_real_engine_gets_a_second_look(cli, project, monkeypatch):
    monkeypatch.setattr("harness.search.workloads._NEAR_MISS", 0)
    build = "--engine", "llama.cpp", "--cuda", "cpu", "--runtime", "host"
    ran = cli("hunt", *build, "--case", "llama; 40>8 30+5>8", "--log", "log.jsonl", "--json")
    first, second = map(json.loads, Path("log.jsonl").read_text().splitlines())
    assert (ran.json["cases"], first["status"], second["status"]) == (1, "pass", "pass")
    assert second["case"] in ("llama; 40>64", "llama; 40>8 30+5>64")


def test_ctrl_c_keeps_and_writes_what_was_found_and_leaves_no_process(project, fragile, mark):
    # It gets through the hunt's first start and its `--help`. Then it crashes once, and hangs.
    tiring = f"""echo >> starts; case $(wc -l < starts) in
        1|2) ;; 3) echo "{CRASH}"; exit 134;; *) sleep 600;; esac\n"""
    fragile.write_text(fragile.read_text().replace("\n", f"\n{tiring}", 1))
    arguments = ("--model", "llama", "-j", "1", "--json", "--", str(fragile), *SERVER_FLAGS)
    hunting = start("hunt", *arguments, "--alias", mark, start_new_session=True)
    wait_until(lambda: Path("starts").exists() and len(Path("starts").read_text()) > 3)
    os.killpg(hunting.pid, signal.SIGINT)
    out, err = hunting.communicate(timeout=60)
    record = json.loads(out)
    assert (hunting.returncode, record["interrupted"], "Traceback" in err) == (1, True, False)
    [finding] = record["findings"]
    assert not finding["shrunk"] and CRASH in Path(finding["repro"], "report.md").read_text()
    assert running(mark) == []
    wait_until(lambda: hunting.pid not in map(group_of, running("")), 15)


def group_of(process):
    try:
        return os.getpgid(process.pid)
    except ProcessLookupError:
        return None


def test_a_blocks_hunt_runs_and_python_hunts_the_same_build(cli, project):
    project("matrix: {engine: llama.cpp, model: canary-q8, args: -t 1, hunt: 1}")
    first = cli("run", "*hunt-1", "--json").result
    assert (first["status"], first["hunt"]["cases"]) == ("pass", 1)
    assert cli("run", "*hunt-1", "--json").result["unchanged"]

    plan = harness.load_matrix(project("matrix: {engine: llama.cpp, version: 6191, args: -t 1}"))
    record = harness.hunt(plan, case="mamba2; 2>16", expect="mamba2", runtime="host")
    assert [(each.expected, each.repro) for each in record.findings] == [(True, None)]


@pytest.mark.weekly
def test_a_blocks_hunt_is_carried_by_a_bundle(cli, project, fragile, tmp_path):
    # With no packages of its own, since packing llama.cpp's takes minutes.
    command = [
        str(fragile),
        "-m",
        "{{ model }}",
        "--port",
        "{{ port }}",
        "-c",
        "{{ context }}",
        "-t",
        "1",
    ]
    server = {"command": command, "ready": "/health", "routes": ["openai-completions"]}
    recipe = {"version": 1, "builds": {"own": {"releases": [{"version": 1}]}}}
    project(json.dumps(recipe | {"run": {"server": server}}), "images/mine/recipe.yaml")
    project("matrix: {engine: mine, model: canary-q8, hunt: 1}")
    assert cli("bundle", "*hunt-1").code == 0
    far = {"PATH": os.defpath, "HOME": str(tmp_path / "far")}
    bundle = [sys._base_executable, "-I", "-S", project.folder / "bundle.pyz"]
    subprocess.run(bundle, cwd=tmp_path, env=far, check=True)
    cli("merge", tmp_path / "bundle-results.tar.gz", "--reports", "far")
    assert "hunt: 1 case, 0 findings" in Path("far/README.md").read_text()


def test_the_night_hunts_with_its_own_seed_and_keeps_its_findings(
    cli, project, tmp_path, monkeypatch
):
    project("""
        models: {canary: {canary: llama}}
        matrix: {engine: llama.cpp, version: 6191, checks: answer, args: -t 1}
    """)
    git(project.folder, "init", "--quiet")
    git(project.folder, "add", "--all")
    git(project.folder, "commit", "--quiet", "-m", "Work")

    def with_few_cases(*words):
        few = ("--model", "mamba2", "--cases", 1, "--json") if words[0] == "hunt" else ()
        return cli(*words, *few)

    artifacts = tmp_path / "artifacts"
    night = Night(with_few_cases, monkeypatch, project.folder, tmp_path, artifacts, hunt_minutes=1)
    night.play("plan", "hosted")
    ran, hunted = night.play("cpu", "hosted", night.entries("cpu")[0])
    assert (ran.code, hunted.json["seed"]) == (0, 41)
    assert (artifacts / "findings-cpu-1" / only_finding(hunted)["id"] / "report.md").exists()
