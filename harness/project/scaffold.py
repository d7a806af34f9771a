"""Write a new repro folder from a report, if it can be one that tests what was reported."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from harness.compat.archlist import parse_target
from harness.compat.gpus import Card, Hardware
from harness.compat.predict import predict
from harness.diagnose.signatures import data_file
from harness.errors import HarnessError, InputError
from harness.machine.gpus import find_gpus
from harness.project.hunting import HuntOptions, hunt_order
from harness.project.like import hunt_subject_like
from harness.project.subject import Subject
from harness.recipes.catalog import Catalog
from harness.recipes.profile import profile_of
from harness.repro.catalog import REPRO_FILE, Repro
from harness.repro.planning import NoLevelFits, plan_repro
from harness.repro.schema import ReproFile
from harness.run.observer import Observer
from harness.support.document import Document
from harness.support.files import write_atomically
from harness.support.validation import validate
from harness.triage import controls
from harness.triage.analysis import Analysis
from harness.triage.controls import Declined, Level
from harness.triage.tables import table
from harness.vocabulary import WRONG_ANSWERS

_HEADER = (
    "# Scaffolded by `gguf-matrix triage`. `differs` lists what stands in for the report's own.\n"
)
_REPORTED = ("engine", "version", "cuda", "torch", "python", "gpu", "driver", "model")


def write_scaffold(
    analysis: Analysis,
    project: Path,
    name: str,
    url: str | None,
    minutes: float,
    observer: Observer,
) -> list[Path]:
    """Return the files written, or raise Declined. A hunt for the failure may take `minutes`."""
    path, found, rules = (
        project / "repros" / name / REPRO_FILE,
        analysis.environment,
        table("scaffolds"),
    )
    if path.parent.exists() and any(path.parent.iterdir()):
        raise InputError(
            f"{path.parent} exists, and was left as it is. Give --scaffold another name."
        )
    if why := rules["declined"].get(analysis.failure_class):
        raise Declined(why)
    catalog = Catalog([project])
    ways: list[Callable[[], None]] = [lambda: _write(path, _repro(analysis, catalog, url, project))]
    if analysis.failure_class in rules["huntable"] and minutes and found.engine in catalog.names:
        # Wrong numbers depend on the requests, which only a hunt finds, so there it goes first.
        ways.insert(
            analysis.failure_class not in WRONG_ANSWERS,
            lambda: _hunt(analysis, path.parent, minutes, observer),
        )
    reasons = []
    for way in ways:
        try:
            way()
            break
        except Declined as reason:
            reasons.append(str(reason))
    else:
        raise Declined("; and ".join(reasons))
    if (noxfile := project / "noxfile.py").exists():
        return [path]
    write_atomically(noxfile, Path(__file__).with_name("noxfile.py.txt").read_bytes())
    return [path, noxfile]


def _hunt(analysis: Analysis, folder: Path, minutes: float, observer: Observer) -> None:
    if analysis.failure_class in table("scaffolds")["gpu_only"] and not find_gpus():
        raise Declined("a hunt for it needs a GPU")
    options = HuntOptions(hunt_order(minutes, None, 0, (), None, False, None), folder.parent)
    try:
        record = hunt_subject_like(analysis, Subject(), options, observer, may_compile=False)
    except HarnessError as why:
        raise Declined(f"no hunt could start, as {str(why).rstrip('.')}") from None
    found = next((f for f in record.findings if f.id in record.like.reproduced and f.repro), None)
    if record.interrupted and found is None:
        raise KeyboardInterrupt
    if found is None:
        raise Declined(
            f"{record.cases} cases near it did not fail so. `hunt --like` can go further"
        )
    written = Path(str(found.repro))
    file = written.replace(folder) / REPRO_FILE
    write_atomically(file, file.read_text("utf-8").replace(written.name, folder.name))


def _write(path: Path, content: dict[str, Any]) -> None:
    # Through JSON, so that no YAML alias makes an edit to one level change another.
    plain = json.loads(json.dumps(content))
    write_atomically(
        path, _HEADER + yaml.safe_dump(plain, sort_keys=False, allow_unicode=True, width=100)
    )


def _repro(analysis: Analysis, catalog: Catalog, url: str | None, project: Path) -> dict[str, Any]:
    general = data_file("classes")["classes"][analysis.failure_class]
    title = " ".join("".join(filter(str.isprintable, analysis.evidence or "")).split())
    levels, models = _levels(analysis, catalog)
    content = {
        "version": 1,
        "title": title[:120] or "A reported failure",
        **({"url": url} if url else {}),
        "class": analysis.failure_class,
        "reported": {n: value for n in _REPORTED if (value := getattr(analysis.environment, n))},
        "cause": general["cause"],
        "fix": analysis.causes[0].remedy if analysis.causes else general["remedy"],
        "models": models,
        "cannot_trigger": "it does not fit the reported build.",
    }
    faults = [_fault(content | {"levels": [level]}, analysis, project) for level in levels]
    if all(faults):
        raise Declined(faults[0])
    return content | {"levels": [lv for lv, fault in zip(levels, faults, strict=True) if not fault]}


def _levels(analysis: Analysis, catalog: Catalog) -> tuple[list[Level], dict[str, Any]]:
    """Return the levels, and the models that they name."""
    found = analysis.environment
    if found.back_end not in (None, "cuda", "cpu"):
        raise Declined(f"only a hunt can find a control on {found.back_end}")
    recipe = catalog.get(found.engine) if found.engine in catalog.names else None
    for rule in table("scaffolds")["rules"]:
        fits = re.search(rule.get("line", ""), analysis.evidence or "", re.IGNORECASE)
        if (
            fits
            and rule["class"] == analysis.failure_class
            and not (found.good_version and analysis.setup.image)
        ):
            return controls.levels_by_the_rules(analysis, rule, recipe), {}
    if recipe is None:
        raise Declined(f"there is no recipe for {found.engine or 'an engine that is not named'}")
    is_unknown_type = analysis.failure_class == "model-unsupported" and analysis.setup.quant
    if is_unknown_type and "type" in str(analysis.evidence) and not analysis.working_setup:
        analysis = replace(analysis, working_setup=replace(analysis.setup, quant="Q8_0"))
    sound = analysis.setup if found.good_version else analysis.working_setup or analysis.setup
    specs = [analysis.nearest_model(recipe, setup) for setup in (analysis.setup, sound)]
    names = ["-".join(filter(None, [spec.reference, spec.quant])).lower() for spec in specs]
    written = [spec.model_dump(exclude_defaults=True) for spec in specs]
    return controls.levels_as_stated(analysis, recipe, names), dict(
        zip(names, written, strict=True)
    )


def _fault(content: dict[str, Any], analysis: Analysis, project: Path) -> str | None:
    """Say why a level cannot be planned, or why its control would fail too."""
    found = analysis.environment
    card = Card("GPU", parse_target(found.compute_capability or controls.USUAL_GPU).arch)
    gpu = Hardware(card, found.driver or controls.USUAL_DRIVER)
    document = Document(project / REPRO_FILE, yaml.load(yaml.dump(content), yaml.BaseLoader))
    try:
        repro = Repro("new", project, validate(document, ReproFile), document)
        _, control = plan_repro(repro, project, [gpu]).cells
    except NoLevelFits:
        return (
            f"its CUDA version does not go with a GPU of {card.capability} and driver {gpu.driver}"
        )
    except InputError as error:
        return str(error).partition(": ")[2].rstrip(".")
    answer = predict(profile_of(control.variant), card, gpu.driver)
    if answer.verdict in ("fails", "unbuildable"):
        return f"the control would fail too. {answer.reason.rstrip('.')}"
    return None
