import json
import os
import subprocess
import sys
from pathlib import Path

from harness.bundle.wheels import vendor_engine_packages
from harness.matrix.expand import load_matrix


def test_a_bundle_runs_with_a_bare_python_and_merge_takes_its_results(cli, project, tmp_path):
    project("version: 1\nbuilds: {own: {axes: [source], releases: [{version: 1}], script: build.sh, compiler: false}}\n"
            'run: {probe: {command: [sh, "{{ recipe }}/check.sh", "{{ model }}"]}}', "images/own/recipe.yaml")  # fmt: skip
    project('cp word "$APP_DIR"', "images/own/build.sh")
    project(
        """echo 'GGUF_MATRIX {"checks": [{"name": "'$(cat "$APP_DIR/word"; head -c4 "$1")'", "passed": true}]}'""",
        "images/own/check.sh",
    )
    project("carried-", "code/word")
    project("matrix: {engine: own, source: code, model: canary-q8}")
    far = {"PATH": os.defpath, "HOME": str(tmp_path / "far"), "HTTPS_PROXY": "http://127.0.0.1:9"}
    for form in ("sources", "built"):
        assert set(
            cli("bundle", "--as", form, "--runtime", "host", "--json").json["images"].values()
        ) == {form}
        subprocess.run(
            [sys._base_executable, "-I", "-S", project.folder / "bundle.pyz"],
            cwd=tmp_path,
            env=far,
            check=True,
        )
        cli("merge", tmp_path / "bundle-results.tar.gz", "--reports", form)
        [result] = [json.loads(file.read_text()) for file in Path(form).glob("results/*/*")]
        assert (result["checks"][0]["name"], result["provenance"]["bundle"]) == (
            "carried-GGUF",
            form,
        )
        assert result["setup"] == load_matrix(Path("matrix.yaml")).cells[0].setup
        assert "✅ **pass**" in Path(form, "README.md").read_text().partition("| Build")[2]
    assert all(
        project.folder.name not in file.read_text() for file in tmp_path.glob("far/**/bundle.json")
    )


def test_a_package_with_no_wheel_is_packed_and_torch_is_not(project, tmp_path):
    project("version: 1\nbuilds: {own: {axes: [torch], releases: [{version: 1}], pip: [quantile-python==1.1, torch]}}\n"
            "run: {probe: {command: ['true']}}", "images/own/recipe.yaml")  # fmt: skip
    project("matrix: {engine: own, torch: 2.9.1, model: canary-q8}")
    [image] = load_matrix(project.folder).images
    vendor_engine_packages(image, "3.12", tmp_path / "site", tmp_path / "log")
    assert {path.name.partition("-")[0] for path in (tmp_path / "site").iterdir()} == {
        "quantile",
        "quantile_python",
    }


def test_a_command_that_a_package_installs_runs_on_the_far_machine(cli, project, tmp_path):
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    project("version: 1\nbuilds: {own: {axes: [python], releases: [{version: 1}], pip: [tabulate==0.9.0]}}\n"
            "run: {probe: {command: [tabulate, --help], reports: false}}", "images/own/recipe.yaml")  # fmt: skip
    project(f"matrix: {{engine: own, python: '{python}', model: canary-q8}}")
    assert cli("bundle", "--runtime", "host").code == 0
    far = {"PATH": os.defpath, "HOME": str(tmp_path / "far")}
    command = [sys._base_executable, "-I", "-S", project.folder / "bundle.pyz"]
    ran = subprocess.run(command, cwd=tmp_path, env=far, capture_output=True, text=True)
    assert "1 pass" in ran.stdout, ran.stdout + ran.stderr
    [script] = tmp_path.glob("far/**/work/env-*/bin/tabulate")
    assert sys.prefix not in script.read_text()
    assert list(tmp_path.glob("far/**/work/bytecode/**/tabulate/*.pyc"))
