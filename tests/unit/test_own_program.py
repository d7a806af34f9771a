"""A block that starts the user's own program, and the launch that the user's image takes."""

import shutil
from pathlib import Path

import pytest

from harness import load_matrix

ARGUMENTS = "-m {{ model }} --port {{ port }}"


def test_the_users_program_is_never_reused_or_given_the_recipes_version(cli, faulty, tmp_path):
    shutil.copy("images/faulty/server.py", mine := tmp_path / "mine.py")
    faulty(
        "sound", f", checks: answer, command: 'python3 {mine} sound {{{{ host }}}} {{{{ port }}}}'"
    )
    first = cli("run", "--runtime", "host", "--json").result
    assert (first["status"], first["axes"]["version"], first["versions"]) == ("pass", "own", {})
    assert "[own, CPU" in Path("reports/README.md").read_text()
    mine.write_text("raise SystemExit(1)")
    second = cli("run", "--runtime", "host", "--json").result
    assert (second["status"], second["unchanged"]) == ("fail", False)


@pytest.mark.parametrize(
    ("keys", "version", "reusable"),
    [
        (f"command: 'llama-server {ARGUMENTS}'", "9222", True),
        (f"command: '{ARGUMENTS}'", "9222", True),
        (f"command: 'taskset -c 0 llama-server {ARGUMENTS}'", "9222", False),
        ("env: {LD_LIBRARY_PATH: /my/build}", "9222", False),
        (f"command: '/my/llama-server {ARGUMENTS}'", "own", False),
        ("entrypoint: /my/llama-server, version: 8646", "own", False),
        ("entrypoint: /my/llama-server, image: mine, version: 8646", "8646", True),
    ],
)
def test_what_counts_as_the_users_program(project, keys, version, reusable):
    variant = load_matrix(project(f"matrix: {{engine: llama.cpp, {keys}}}")).cells[0].variant
    assert (variant.axes["version"], variant.is_identifiable) == (version, reusable)
    assert variant.id.startswith(f"llama.cpp-{version}-")


def test_ids_with_the_recipes_version_still_select_their_cells(project):
    block = "{engine: llama.cpp, model: canary-q8, version: [9222, 8646], entrypoint: /my/server}"
    plan = load_matrix(project(f"matrix: {block}"))
    assert [cell.former_id[:14] for cell in plan.cells] == ["llama.cpp-9222", "llama.cpp-8646"]
    assert [plan.cell(cell.former_id) for cell in plan.cells] == list(plan.cells)


@pytest.mark.parametrize("version", ["null", "4.1.0", "2.0.0", "1.5.0", "own"])
def test_a_cuda_image_of_xinference_has_its_gpu_log_checked(project, version):
    block = f"{{engine: xinference, image: mine, cuda: 12.8, version: {version}}}"
    launch = load_matrix(project(f"matrix: {block}")).cells[0].launch
    assert launch.gpu_log and launch.offload
    assert ("openai-chat" in launch.server.routes) == (version != "1.5.0")


@pytest.mark.parametrize("keys", ["cuda: 12.8", "cuda: 12.8, arch_list: 9.0"])
def test_kt_kernels_server_can_compile_its_kernels_as_it_runs(project, keys):
    [image] = load_matrix(project(f"matrix: {{engine: kt-kernel, depth: server, {keys}}}")).images
    assert {"cuda-nvcc-impl", "cuda-version=12.8"} <= set(image.packages)


def test_a_program_that_a_recipe_names_by_its_path_is_known_by_its_bytes(cli, faulty, tmp_path):
    shutil.copy("images/faulty/server.py", mine := tmp_path / "mine.py")
    recipe = Path("images/faulty/recipe.yaml")
    recipe.write_text(recipe.read_text().replace("{{ recipe }}/server.py", str(mine)))
    faulty("sound", ", checks: answer")
    assert cli("run", "--runtime", "host").code == 0
    mine.write_text("raise SystemExit(1)")
    assert cli("run", "--runtime", "host").code == 1


@pytest.fixture
def own_script(faulty):
    """Call it with the path by which the block starts bin/mine, a server beside the matrix."""

    def write(path):
        faulty("sound", f", checks: answer, command: '{path} {{{{ host }}}} {{{{ port }}}}'")
        Path("bin").mkdir()
        server = Path("images/faulty/server.py").absolute()
        Path("bin/mine").write_text(f'#!/bin/sh\nexec python3 "{server}" sound "$@"\n')
        Path("bin/mine").chmod(0o755)

    return write


def test_a_program_beside_the_matrix_runs_on_the_host_from_any_folder(cli, own_script, monkeypatch):
    own_script("bin/mine")
    matrix = Path("matrix.yaml").absolute()
    monkeypatch.chdir("images")
    monkeypatch.delenv("GGUF_MATRIX_RUNTIME", raising=False)
    result = cli("run", "-f", matrix, "--json").result
    assert (result["status"], result["runtime"]) == ("pass", "host")


def test_a_wrong_path_is_no_failure_of_the_engines(cli, own_script):
    own_script("bin/mien")
    ran = cli("run", "--runtime", "host", "--json")
    assert (ran.code, ran.result["status"]) == (3, "error")
    assert "'bin/mien' is not a program here" in ran.result["summary"]


def test_the_pages_do_not_offer_the_recipes_build_as_the_users_program(cli, project):
    project("matrix: {engine: llama.cpp, entrypoint: /my/llama-server}")
    assert cli("report", "--html", "site").code == 0
    for page in ("reports/llama.cpp.md", "site/builds/llama.cpp-own-cpu.html"):
        said = Path(page).read_text()
        assert "9222" not in said and "gguf-matrix build" not in said


def test_a_placeholder_of_checks_in_a_matrix_gets_a_warning(cli, project):
    project("matrix: {engine: llama.cpp, command: 'llama-server --port {port}'}")
    assert "write '{{ port }}'" in cli("plan").err
