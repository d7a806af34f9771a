"""Which of the user's files an image's name follows, and what `plan` checks of a Dockerfile."""

import shutil
from pathlib import Path

import pytest
from support import git

from harness import load_matrix
from harness.recipes.checkout_files import source_files
from harness.run.contents import Contents
from harness.run.images import _toolkit_failure
from harness.runtimes.docker.build import is_the_dockerfiles_fault

STAGED = """\
# ARG COMMENTED
arg A=1 \\
    B
FROM --platform=linux/amd64 base as Server
ARG C="x y"
"""


def tag():
    return load_matrix().images[0].name


@pytest.fixture
def copying(project):
    project("matrix: {engine: llama.cpp, dockerfile: Dockerfile}")
    project("FROM base\nCOPY link /", "Dockerfile")


def test_an_edit_behind_a_link_and_a_mode_change_the_tag(project, copying):
    project("one", "v2/engine.py")
    Path("link").symlink_to("v2")
    tags = [tag()]
    project("two", "v2/engine.py")
    for mode in (0o644, 0o755, 0o700):
        Path("v2/engine.py").chmod(mode)
        tags.append(tag())
    assert len(set(tags)) == 4


def test_a_site_hides_none_of_the_users_files_beside_it(cli, project, copying):
    project("one", "docs/mine.txt")
    before = tag()
    assert cli("report", "--html", "docs").code == 0
    assert tag() == before
    project("two", "docs/mine.txt")
    assert tag() != before


def test_a_bad_line_of_dockerignore_is_named(cli, project, copying):
    project("*.o\r\nbuild\\\r\n", ".dockerignore")
    ran = cli("plan")
    assert ran.code == 2
    assert ".dockerignore:2" in ran.err


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("target: server, build_args: {A: 1, B: 1, C: 1, http_proxy: x}", None),
        ("target: sever", "no stage 'sever'. Did you mean 'server'?"),
        ("build_args: {COMMENTED: 1}", "no 'ARG COMMENTED'"),
        ("build_args: {a: [1, 2]}", "Did you mean 'A'?"),
    ],
)
def test_plan_checks_the_target_and_the_arguments(cli, project, keys, words):
    project(STAGED, "Dockerfile")
    project(f"matrix: {{engine: llama.cpp, dockerfile: Dockerfile, {keys}}}")
    ran = cli("plan")
    assert ran.code == (2 if words else 0)
    assert not words or (words in ran.err and "matrix.yaml:" in ran.err)
    assert cli("report").code == 0  # a matrix that an earlier release took still opens


def committed(folder):
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"]):
        git(folder, *arguments)


def listed(folder):
    return sorted(map(str, source_files(Path(folder).absolute(), ())))


def test_a_submodule_has_its_own_rules_and_index(project):
    project("x", "src/vendor/models/a.c")
    project("x", "src/vendor/gone.c")
    committed("src/vendor")
    project("models/\n", "src/.gitignore")
    committed("src")
    project("ignored", "src/models/big")
    project("new", "src/vendor/n é\nw.c")
    Path("src/vendor/gone.c").unlink()
    assert listed("src") == [".gitignore", "vendor/models/a.c", "vendor/n é\nw.c"]
    shutil.rmtree("src/vendor")
    Path("src/vendor").mkdir()  # as a submodule that was never initialised
    assert listed("src") == [".gitignore"]


def test_a_folder_that_no_repository_tracks_keeps_its_own_rules(project):
    project("src/\n", ".gitignore")
    committed(".")
    for name, text in ((".gitignore", "*.o"), ("a.c", "x"), ("a.o", "x")):
        project(text, f"src/{name}")
    assert listed("src") == [".gitignore", "a.c"]


def test_a_checkouts_executable_bit_changes_its_tag(project):
    project("x", "src/configure")
    project("matrix: {engine: llama.cpp, source: src}")
    before = tag()
    Path("src/configure").chmod(0o755)
    assert tag() != before


@pytest.mark.parametrize(
    ("toolkits", "fails"),
    [(["12.8"], False), (["12.8", "13.0"], False), ([], False), (["13.0"], True)],
)
def test_the_cells_cuda_must_be_among_the_toolkits_of_its_code(project, toolkits, fails):
    cell = load_matrix(project("matrix: {engine: llama.cpp, image: mine, cuda: 12.8.1}")).cells[0]
    assert (_toolkit_failure(cell, Contents(own_toolkits=toolkits)) is not None) == fails


EXITED = "executor failed running [/bin/sh -c make]: exit code: 1"


@pytest.mark.parametrize(
    ("before", "last", "blamed"),
    [
        ("", EXITED, True),
        ("", 'failed to compute cache key: "/absent" not found: not found', True),
        ("#5 1.2 WARNING: Retrying after 'Connection reset by peer'", EXITED, True),
        ("#5 1.2 curl: (22) The requested URL returned error: 429", EXITED, False),
        ("#5 0.5 E: Release file for http://mirror/sid/InRelease is expired", EXITED, False),
        ("", "failed to copy: httpReadSeeker: failed open: 429 Too Many Requests", False),
        ("", "failed to compute cache key: failed to copy: read tcp: i/o timeout", False),
    ],
)
def test_a_download_that_fails_is_not_the_dockerfiles_fault(before, last, blamed):
    assert is_the_dockerfiles_fault(f"{before}\nERROR: failed to solve: {last}\n") == blamed
