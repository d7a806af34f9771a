import math

import pytest

from harness.models.canary import write_canary
from harness.recipes.catalog import Catalog


def test_it_finds_the_first_llama_cpp_that_loads_a_newer_architecture(cli, project):
    write_canary(project.folder / "newer.gguf", "mistral3", "Q8_0")
    project("""
        models: {newer: {path: newer.gguf, prompt: "11", answer: "2358314594"}}
        matrix:
          - {engine: llama.cpp, version: 9222}
          - {engine: llama.cpp, version: 5649, gpu_layers: 7}
    """)
    arguments = ("bisect", "version=9222", "version=5649", "--runtime", "host", "--json")
    found = cli(*arguments).json
    assert (found["class"], found["axes"]) == ("model-unsupported", ["version"])
    assert found["boundaries"] == [
        {"axis": "version", "last_good": "7327", "first_bad": "7126", "skipped": []}
    ]
    releases = [
        r for r in Catalog().get("llama.cpp").spec.builds["prebuilt"].releases if r.cuda == "cpu"
    ]
    assert len(found["steps"]) <= 4 + math.ceil(math.log2(len(releases)))
    assert all(step["reused"] for step in cli(*arguments).json["steps"])


@pytest.fixture
def numbered(project):
    """An engine of 40 versions: broken from 23 on, and not buildable from 20 to 22."""
    project(
        f"""
        version: 1
        models: {{taken: false}}
        builds:
          own:
            releases: {[{"version": number} for number in range(1, 41)]}
            script: build.sh
            compiler: false
            env: {{NUMBER: "{{{{ version }}}}"}}
        run: {{probe: {{command: [sh, "{{{{ recipe }}}}/check.sh", "{{{{ version }}}}"]}}}}
    """,
        "images/numbered/recipe.yaml",
    )
    project("case $NUMBER in 20|21|22) exit 1; esac", "images/numbered/build.sh")
    project(
        """
        [ "$1" -lt 23 ] || kill -ILL $$
        echo 'GGUF_MATRIX {"checks": [{"name": "ran", "passed": true}]}'
    """,
        "images/numbered/check.sh",
    )
    project("matrix: {engine: numbered, version: [1, 40]}")


def test_it_steps_over_what_cannot_be_built(cli, numbered):
    [boundary] = cli("bisect", "version=1", "version=40", "--runtime", "host", "--json").json[
        "boundaries"
    ]
    assert boundary == {
        "axis": "version",
        "last_good": "19",
        "first_bad": "23",
        "skipped": ["20", "21", "22"],
    }


def test_swapped_or_vague_ends_are_bad_input(cli, numbered):
    assert "does not pass" in cli("bisect", "version=40", "version=1", "--runtime", "host").err
    assert cli("bisect", "numbered", "version=1").code == 2
