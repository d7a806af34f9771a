import json
import subprocess
import sys
from pathlib import Path

from support import conda_tool

from harness.recipes.dockerfile import reference
from harness.runtimes.docker.build import ensure_buildx


def test_every_kind_of_dockerfile_is_hadolint_clean_and_bakes(
    cli, project, shipped_matrix, docker_client
):
    project("x", "code/CMakeLists.txt")
    project("""
        models: {moe: {canary: qwen2moe}}
        matrix:
          - {engine: llama.cpp, cuda: 12.8, base: "nvidia/cuda:12.8.1-devel-ubuntu22.04", source: code}
          - {engine: llama.cpp, cuda: 12.9}
          - {engine: ktransformers, cuda: 12.6, torch: 2.8, depth: server}
    """)
    for matrix in ("matrix.yaml", shipped_matrix):
        rendered = cli("render", "-f", matrix, "--out", "out", "--json").json["images"]
        images = {cell["image"] for cell in cli("plan", "-f", matrix, "--json").json["cells"]}
        assert {item["image"] for item in rendered} == images
        assert all(Path(item["dockerfile"]).is_file() for item in rendered)
    dockerfiles = sorted(Path("out").glob("*/Dockerfile"))
    hadolint = Path(sys.executable).with_name("hadolint")
    linted = subprocess.run([hadolint, *dockerfiles], capture_output=True, text=True)
    assert (linted.returncode, linted.stdout) == (0, "")
    buildx = ensure_buildx(project.folder / "log", print)
    baked = json.loads(subprocess.check_output([*buildx, "bake", "--print"], cwd="out"))
    assert {target["tags"][0] for target in baked["target"].values()} == set(map(reference, images))


def test_shell_scripts_are_shellcheck_clean(shipped_matrix):
    root = shipped_matrix.parent
    scripts = [*root.glob("images/**/*.sh"), *root.glob("repros/**/*.sh"), root / ".ci/run"]
    checked = subprocess.run(
        [conda_tool("shellcheck", "shellcheck"), "--source-path=SCRIPTDIR", *scripts],
        capture_output=True,
        text=True,
    )
    assert (checked.returncode, checked.stdout) == (0, "")
