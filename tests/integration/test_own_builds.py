"""The user's own Dockerfile, image and wheel, in real containers."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import uuid
import zipfile
from pathlib import Path

import pytest
import requests
from support import (
    ROOT,
    WEEKLY_IN_DOCKER,
    free_port,
    git,
    harness,
    need,
    serving,
    table_states,
)

from harness import Session, load_matrix
from harness.recipes.dockerfile import reference
from harness.runtimes.docker.build import ensure_buildx

# Shaped like llama.cpp's, but from files that are already compiled. Batches under 32 need no MKL.
DOCKERFILE = """
ARG BASE=scratch
FROM {debian} AS build
COPY dist /dist
ARG FLAVOR=slim UBUNTU_VERSION
RUN echo "$FLAVOR" > /dist/app/flavor

FROM ${{BASE}} AS base
COPY --from=build /dist /
ENV LD_LIBRARY_PATH=/app LLAMA_ARG_UBATCH=16
USER 1234

FROM base AS server
WORKDIR /app
ENTRYPOINT ["/app/llama-server"]

FROM base AS light
ENTRYPOINT ["/app/llama-cli"]
"""
QUICK = "engine: llama.cpp, model: canary-q8, checks: answer"


@pytest.fixture(scope="module")
def compiled(llama_cpp, tmp_path_factory):
    """llama-server with every library that it loads, for an image with no shell and no glibc."""
    folder, server = tmp_path_factory.mktemp("dist"), llama_cpp / "bin/llama-server"
    (folder / "app").mkdir()
    shutil.copy(server, folder / "app")
    for name, path in re.findall(
        r"(\S+) => (/\S+)", subprocess.check_output(["ldd", server], text=True)
    ):
        shutil.copy(path, folder / "app" / name)
    (folder / "lib64").mkdir()
    shutil.copy("/lib64/ld-linux-x86-64.so.2", folder / "lib64")
    return folder


@pytest.fixture
def shipped(project, compiled, debian):
    shutil.copytree(compiled, "dist", copy_function=os.link)
    project(DOCKERFILE.format(debian=debian), ".devops/cpu.Dockerfile")
    return "dockerfile: .devops/cpu.Dockerfile, target: server"


@pytest.fixture
def make_image(docker_client, tmp_path):
    made = []

    def make(dockerfile, name=None, target=None):
        made.append(name := name or f"test-{uuid.uuid4().hex[:8]}")
        flags = ["-t", name, "-f", "-", *(["--target", target] if target else [])]
        command = [*ensure_buildx(tmp_path / "log", print), "build", "-q", *flags, "."]
        subprocess.run(command, input=dockerfile, text=True, check=True, capture_output=True)
        return name

    yield make
    subprocess.run(["docker", "rmi", *set(made)], capture_output=True)


@pytest.fixture
def server_image(shipped, make_image):
    return make_image(Path(".devops/cpu.Dockerfile").read_text(), target="server")


def outcomes(ran):
    return [(result["status"], result["unchanged"]) for result in ran.json["results"]]


def test_a_multi_stage_dockerfile_passes_across_a_build_argument(cli, project, shipped):
    project(f"matrix: {{{QUICK}, {shipped}, build_args: {{FLAVOR: [a, b]}}}}")
    first = cli("run", "--json")
    assert outcomes(first) == [("pass", False)] * 2
    assert len({result["image_digest"] for result in first.json["results"]}) == 2
    assert outcomes(cli("run", "--json")) == [("pass", True)] * 2


def test_a_dockerfile_is_built_from_a_git_ref(cli, project, debian, probe_engine):
    probe_engine("grep committed /word")
    project(f"FROM {debian}\nCOPY word /", "code/docker/Dockerfile")
    project("committed", "code/word")
    for arguments in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-qm", "one"]):
        git("code", *arguments)
    project("edited", "code/word")
    project("matrix: {engine: own, dockerfile: docker/Dockerfile, source: code@main}")
    assert outcomes(cli("run", "--json")) == [("pass", False)]
    assert table_states() == ["pass"]


@pytest.mark.parametrize(
    ("text", "status"),
    [("FROM {debian}\nRUN false", "fail"), ("FROM 127.0.0.1:{port}/absent", "error")],
)
def test_a_broken_dockerfile_fails_but_a_missing_base_is_an_error(
    cli, project, debian, monkeypatch, text, status
):
    monkeypatch.setattr("harness.support.retry.ATTEMPTS", 1)
    project(text.format(debian=debian, port=free_port()), "Dockerfile")
    project(f"matrix: {{{QUICK}, dockerfile: Dockerfile}}")
    assert cli("run", "--json").result["status"] == status


@pytest.mark.parametrize("keys", ["base: {}", "image: {}", "dockerfile: Dockerfile"])
def test_a_replaced_tag_is_noticed(cli, project, probe_engine, debian, make_image, keys):
    probe_engine("test ! -e /broken")
    name = make_image(f"FROM {debian}\nRUN touch /{uuid.uuid4()}")
    project(f"FROM {name}", "Dockerfile")
    project(f"matrix: {{engine: own, {keys.format(name)}}}")
    assert outcomes(cli("run", "--json")) == [("pass", False)]
    make_image(f"FROM {debian}\nRUN touch /broken", name)
    assert outcomes(cli("run", "--json")) == [("fail", False)]


def test_an_image_from_a_registry_fails_once_its_tag_moves(
    cli, project, docker_client, registry, server_image, make_image
):
    def publish(image):
        """The engine is left knowing the tag as it did before."""
        before = docker_client.images.list(name)
        for command in (["tag", image, name], ["push", name], ["rmi", name]):
            subprocess.run(["docker", *command], check=True, capture_output=True)
        for earlier in before:
            earlier.tag(name)

    name = f"{registry}/server:cpu"
    project(f"matrix: {{{QUICK}, image: '{registry}/server:{{{{ cuda }}}}'}}")
    publish(server_image)
    assert outcomes(cli("run", "--json")) == [("pass", False)]
    assert outcomes(cli("run", "--json")) == [("pass", True)]
    publish(make_image(f"FROM {server_image}\nENV LD_LIBRARY_PATH=/nowhere"))
    assert cli("run", "--json").result["class"] == "missing-library"
    docker_client.api.remove_image(name)


def test_an_image_that_cannot_be_pulled_is_an_error(cli, project, docker_client):
    project(f"matrix: {{{QUICK}, image: '127.0.0.1:{free_port()}/absent'}}")
    result = cli("run", "--json").result
    assert result["status"] == "error"
    assert "cannot be pulled" in result["summary"]


def test_an_image_keeps_its_user_paths_folder_and_entrypoint(
    cli, project, probe_engine, debian, make_image
):
    kept = "1234 /mine:/usr/bin /py /libs /srv wrapped 65536"
    probe_engine(
        f'test "$(id -u) $PATH $PYTHONPATH $LD_LIBRARY_PATH $PWD $BY $(df --output=size /dev/shm | tail -1 | xargs)" = "{kept}"'
    )
    name = make_image(
        f"FROM {debian}\nUSER 1234\nWORKDIR /srv\nENV PATH=/mine:/usr/bin PYTHONPATH=/py LD_LIBRARY_PATH=/libs\n"
        'ENTRYPOINT ["env", "BY=wrapped"]'
    )
    project(f"matrix: {{engine: own, image: {name}, shm_size: 64m}}")
    assert cli("run").code == 0


@pytest.mark.parametrize(
    "keys",
    [
        "entrypoint: /app/llama-server",
        "command: '/app/llama-server -m {{ model }} --host 0.0.0.0 --port 9000', port: 9000",
    ],
)
def test_entrypoint_and_command_override_the_image(cli, project, server_image, make_image, keys):
    other = make_image(f'FROM {server_image}\nENTRYPOINT ["/app/tools.sh"]')
    project(f"matrix: {{{QUICK}, image: {other}, {keys}}}")
    assert cli("run").code == 0


def test_libraries_that_cannot_be_resolved_are_named(cli, project, server_image, make_image):
    lost = make_image(f"FROM {server_image}\nENV LD_LIBRARY_PATH=/nowhere")
    project(f"matrix: {{{QUICK}, image: [{server_image}, {lost}]}}")
    sound, broken = cli("build", "--json").json["results"]
    assert sound["unresolved"] == {}
    assert broken["unresolved"]["libllama.so.0"] == "app/llama-server"
    assert "cannot be resolved" in Path("reports/llama.cpp.md").read_text()


def test_shell_says_that_an_image_has_none(project, server_image):
    project(f"matrix: {{{QUICK}, image: {server_image}}}")
    assert "the image has no shell" in harness("shell", "llama.cpp", input="").stderr


@pytest.fixture(scope="module")
def real_wheel(tmp_path_factory):
    need("avx2" in Path("/proc/cpuinfo").read_text(), "a CPU with AVX2")
    folder = tmp_path_factory.mktemp("wheel")
    wanted = [
        "--no-deps",
        "--python-version=3.11",
        "--only-binary=:all:",
        "--platform=manylinux_2_35_x86_64",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", *wanted, "-d", folder, "kt-kernel==0.7.2"],
        check=True,
    )
    return next(folder.iterdir())


@pytest.mark.parametrize("runtime", ["host", WEEKLY_IN_DOCKER], indirect=True)
def test_a_real_wheel_passes(cli, project, real_wheel, runtime):
    project(f"matrix: {{engine: kt-kernel, wheel: '{real_wheel.parent}/*.whl'}}")
    results = cli("run", "--runtime", runtime, "--json").json["results"]
    assert [result["status"] for result in results] == ["pass", "pass"]
    assert results[0]["provenance"]["wheel"].startswith(f"{real_wheel.name} (sha256 23dc8505")


def tiny_wheel(path, word):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("mine.py", f"assert {word!r} == 'good'")
        wheel.writestr(
            "mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n"
        )
        wheel.writestr("mine-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("mine-1.dist-info/RECORD", "")
    return path


@pytest.fixture
def wheel_engine(probe_engine):
    probe_engine(
        "python -c 'import mine'", method=", axes: [wheel, python], defaults: {python: 3.11}"
    )


def test_a_wheel_at_a_url_runs_again_when_its_bytes_change(cli, project, wheel_engine, tmp_path):
    file = tiny_wheel(tmp_path / "mine-1-py3-none-any.whl", "good")
    with serving(lambda handler: handler.reply(200, file.read_bytes())) as url:
        project(f"matrix: {{engine: own, wheel: '{url}/{file.name}'}}")
        assert outcomes(cli("run", "--runtime", "host", "--json")) == [("pass", False)]
        assert table_states() == ["pass"]
        tiny_wheel(file, "evil")
        assert outcomes(cli("run", "--runtime", "host", "--json")) == [("fail", False)]


@pytest.mark.parametrize("keys", ["wheel: dist/*.whl", "dockerfile: Dockerfile", "image: {}"])
def test_each_kind_is_handed_to_a_runner_that_could_not_make_it(
    cli, project, wheel_engine, debian, make_image, docker_client, keys
):
    tiny_wheel(Path("dist/mine-1-py3-none-any.whl"), "good")
    text = f"FROM {debian}\nRUN touch /mine.py /{uuid.uuid4()}; ln -s $(which python3) /bin/python"
    project(text, "Dockerfile")
    name = make_image(text)
    project(f"matrix: {{engine: own, {keys.format(name)}}}")
    built = cli("build", "--runtime", "docker", "--export", "handover", "--json").result
    shutil.rmtree("dist")
    for tag in (reference(built["image"]), name):
        docker_client.api.remove_image(tag)
    ran = cli("run", "--runtime", "docker", "--import", "handover", "--json")
    assert (ran.result["status"], ran.result["image_digest"]) == ("pass", built["digest"])
    assert table_states() == ["pass"]


def test_an_image_is_built_again_from_its_lock(cli, project, probe_engine, runtime):
    probe_engine(
        "python -c 'import six; assert six.__version__ == \"1.15.0\"'", method=", pip: [six]"
    )
    assert cli("run", "--runtime", runtime, "--locked").code == 2
    assert cli("run", "--runtime", runtime).code == 1
    [file] = Path("reports/locks").iterdir()
    lock = json.loads(file.read_text())
    assert any(re.fullmatch(r"python==3[\d.]+=\w+", package) for package in lock["conda"])
    file.write_text(json.dumps(lock | {"pip": ["six==1.15.0"]}))
    assert cli("run", "--runtime", runtime, "--locked").code == 0
    subprocess.run(["docker", "rmi", reference(load_matrix().images[0].name)], capture_output=True)


def test_check_takes_a_command(cli, project, llama_cpp):
    command = [
        llama_cpp / "bin/llama-server",
        "-m",
        "{model}",
        "--port",
        "{port}",
        "-c",
        "{context}",
    ]
    ran = cli("check", "--checks", "answer,parallel", "--", *command)
    assert "2 results: 2 pass" in ran.out


def test_check_takes_a_running_server_and_leaves_it_as_it_was(cli, project):
    plan = load_matrix(project("matrix: {engine: ollama, model: canary-q8}"))
    with Session(plan, "host").serve(plan.cells[0]) as engine:
        ran = cli("check", "--engine", "ollama", "--url", f"{engine.url}/v1/", "--checks", "answer")
        assert "2 results: 2 pass" in ran.out
        assert requests.get(f"{engine.url}/api/tags", timeout=10).json()["models"] == []


def test_a_set_up_step_may_run_a_command(cli, project, runtime):
    shutil.copytree(ROOT / "images/ollama", "images/ollama")
    recipe = Path("images/ollama/recipe.yaml")
    text = recipe.read_text()
    create = "echo FROM {{ model }} > $HOME/f; echo PARAMETER repeat_penalty 1 >> $HOME/f; ollama create gguf-matrix -f $HOME/f"
    recipe.write_text(
        re.sub(
            r"(?s)    setup:.*?    teardown:",
            f"    setup: [{{run: [sh, -c, '{create}']}}]\n    teardown:",
            text,
        )
    )
    project("matrix: {engine: ollama, model: canary-q8, checks: answer}")
    assert cli("run", "--runtime", runtime).code == 0


@pytest.mark.weekly
def test_the_tutorial(cli, project, shipped, llama_cpp, debian, docker_client):
    # Its hunt draws larger batches, for which MKL loads libraries that ldd does not list.
    for library in llama_cpp.glob("lib/libmkl_*.so.*"):
        in_image = Path("dist/app", library.name)
        if not (in_image.exists() or re.search("ilp64|blacs|scalapack|vml|tbb|_gf_", library.name)):
            shutil.copy(library, in_image)
    page = (ROOT / "docs/tutorial.md").read_text()
    project(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    # A real CUDA library for the tutorial's arch list, compiled here to spare a toolkit's image.
    project("matrix: {engine: cuda-smoke, cuda: 12.8, arch_list: 8.0;8.9}", "smoke/matrix.yaml")
    copy = f"cp $APP_DIR/bin/cuda-smoke {shlex.quote(str(project.folder))}"
    assert (
        harness(
            "shell", "cuda-smoke", "-f", "smoke", "--runtime", "host", "--", "sh", "-c", copy
        ).returncode
        == 0
    )
    project(
        "FROM scratch AS server\nARG CUDA_VERSION CUDA_DOCKER_ARCH\nCOPY cuda-smoke /somewhere/else",
        ".devops/cuda.Dockerfile",
    )
    for line in "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines():
        program, *arguments = shlex.split(line)
        if program == "docker":
            subprocess.run([*ensure_buildx(project.folder / "log", print), *arguments], check=True)
        else:
            ran = cli(*arguments)
            assert ran.code == 0, ran.out + ran.err
    docker_client.api.remove_image("my-server")
    cells = json.loads(Path("site/matrix.json").read_text())["cells"]
    found = {
        (cell["column"][:3], cell.get("verdict", cell["status"]), cell["basis"]) for cell in cells
    }
    assert found == {
        ("cpu", "pass", "measured"),
        ("t4-", "fails", "inspected"),
        ("rtx", "runs", "inspected"),
    }
    assert len(cli("plan", "--github").json["run"]["include"]) == 1
