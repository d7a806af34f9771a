"""Write a new repro folder from a report, if it can be one that tests what was reported."""

from pathlib import Path
from typing import Any

import yaml

from harness.compat.archlist import parse_target
from harness.compat.gpus import Card, Hardware
from harness.compat.predict import predict
from harness.diagnose.signatures import data_file
from harness.errors import InputError
from harness.recipes.catalog import Catalog
from harness.recipes.profile import profile_of
from harness.repro.catalog import REPRO_FILE, Repro
from harness.repro.planning import NoLevelFits, plan_repro
from harness.repro.schema import ReproFile
from harness.support.document import Document
from harness.support.files import write_atomically
from harness.support.validation import validate
from harness.triage.analysis import Analysis
from harness.triage.contrast import USUAL_DRIVER, USUAL_GPU, Declined
from harness.triage.scaffold_levels import Levels

_HEADER = (
    "# Scaffolded by `gguf-matrix triage`. `differs` lists what stands in for the report's own.\n"
)
_REPORTED = ("engine", "version", "cuda", "torch", "python", "gpu", "driver", "model")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True  # so that an edit to one level changes no other


def write_scaffold(analysis: Analysis, project: Path, name: str, url: str | None) -> list[Path]:
    """Return the files written. Raises Declined, with what is lacking, before it writes any."""
    path = project / "repros" / name / REPRO_FILE
    if path.exists():
        raise InputError(f"{path} exists, and was left as it is. Give --scaffold another name.")
    content = _sound(_repro(analysis, Catalog([project]), url), analysis, project)
    text = yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
    write_atomically(path, _HEADER + text)
    if (noxfile := project / "noxfile.py").exists():
        return [path]
    write_atomically(noxfile, Path(__file__).with_name("noxfile.py.txt").read_bytes())
    return [path, noxfile]


def _repro(analysis: Analysis, catalog: Catalog, url: str | None) -> dict[str, Any]:
    general = data_file("classes")["classes"][analysis.failure_class]
    maker = Levels(analysis, catalog)
    levels = maker.all()
    title = " ".join("".join(filter(str.isprintable, analysis.evidence or "")).split())
    return {
        "version": 1,
        "title": title[:120] or "A reported failure",
        **({"url": url} if url else {}),
        "class": analysis.failure_class,
        "reported": {n: value for n in _REPORTED if (value := getattr(analysis.environment, n))},
        "cause": general["cause"],
        "fix": analysis.causes[0].remedy if analysis.causes else general["remedy"],
        "models": maker.models,
        "cannot_trigger": "it does not fit the reported build.",
        "levels": levels,
    }


def _sound(content: dict[str, Any], analysis: Analysis, project: Path) -> dict[str, Any]:
    """Keep the levels that can be planned, whose cells differ, and whose control should run."""
    faults = [
        _fault(content | {"levels": [level]}, analysis, project) for level in content["levels"]
    ]
    if all(faults):
        raise Declined(faults[0])
    kept = [level for level, fault in zip(content["levels"], faults, strict=True) if not fault]
    return content | {"levels": kept}


def _fault(content: dict[str, Any], analysis: Analysis, project: Path) -> str | None:
    found = analysis.environment
    card = Card("GPU", parse_target(found.compute_capability or USUAL_GPU).arch)
    gpu = Hardware(card, found.driver or USUAL_DRIVER)
    document = Document(project / REPRO_FILE, yaml.load(yaml.dump(content), yaml.BaseLoader))
    try:
        plan = plan_repro(
            Repro("new", project, validate(document, ReproFile), document), project, [gpu]
        )
    except NoLevelFits:
        return "the reported CUDA version does not go with the reported GPU and driver"
    except InputError as error:
        return str(error).partition(": ")[2].rstrip(".")
    trigger, control = plan.cells
    if (trigger.id, trigger.setup) == (control.id, control.setup):
        return "the trigger and the control would be the same cell"
    answer = predict(profile_of(control.variant), card, gpu.driver)
    if answer.verdict in ("fails", "unbuildable"):
        return f"the control would fail too. {answer.reason.rstrip('.')}"
    return None
