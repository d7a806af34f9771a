"""What sets a report's failing set-up apart from a working one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.compat import facts
from harness.compat.archlist import Arch, ArchList, parse_target
from harness.compat.gpus import Card
from harness.compat.predict import predict
from harness.compat.profile import Answer, BuildProfile, EngineTraits
from harness.compat.versions import numbers
from harness.triage.analysis import Analysis
from harness.triage.tables import table

# What to try where the report is silent, the most widely available first.
_TOOLKITS = ("12.4", "12.8", "13.0", "12.1", "12.6", "12.9", "13.2")
USUAL_GPU, USUAL_DRIVER = "8.9", "580"
_OLDEST_TOOLKIT = (12,)


class Declined(Exception):
    """No trigger can be made that differs from its control for the reported reason."""


@dataclass(frozen=True)
class Explained:
    """Two builds, of which `predict` says that one fails as reported and the other runs."""

    trigger: dict[str, str]
    control: dict[str, str]
    gpu: Arch
    driver: str
    assumed: list[str]


def rule_for(analysis: Analysis) -> dict[str, Any] | None:
    return next(
        (
            row
            for row in table("scaffolds")["rules"]
            if row["class"] == analysis.failure_class
            and re.search(row.get("line", ""), analysis.evidence or "", re.IGNORECASE)
        ),
        None,
    )


def explained(analysis: Analysis, rule: dict[str, Any], traits: EngineTraits) -> Explained:
    """Fill the report's gaps, and never replace what it gives."""
    found = analysis.environment
    if "declined" in rule:
        raise Declined(rule["declined"])
    gpu = parse_target(found.compute_capability or USUAL_GPU).arch
    if traits.floor and gpu.number < traits.floor.number:
        raise Declined(f"no build of {traits.name} runs on a GPU of {gpu}, so there is no control")
    if lacking := [table("scaffolds")["facts"][n] for n in rule["needs"] if not getattr(found, n)]:
        raise Declined(f"the report lacks {' and '.join(lacking)}")
    driver = found.driver or USUAL_DRIVER

    def answer(build: dict[str, str]) -> Answer:
        profile = BuildProfile(build["cuda"], ArchList.parse(build["arch_list"]), engine=traits)
        return predict(profile, Card("GPU", gpu), driver)

    for trigger in _candidates(analysis, gpu):
        said = answer(trigger)
        if said.failure_class != analysis.failure_class or not re.search(
            rule["reason"], said.reason
        ):
            continue
        controls = ({"cuda": c, "arch_list": str(gpu)} for c in (trigger["cuda"], *_TOOLKITS))
        if control := next((c for c in controls if answer(c).verdict == "runs"), None):
            used = {
                "cuda": (trigger["cuda"], found.cuda),
                "arch_list": (trigger["arch_list"], found.arch_list),
                "A GPU of": (str(gpu), found.compute_capability),
                "driver": (driver, found.driver),
            }
            assumed = [
                f"{name} {value} is assumed, as the report gives none."
                for name, (value, reported) in used.items()
                if not reported
            ]
            return Explained(trigger, control, gpu, driver, assumed)
    raise Declined(
        "by the rules, no build with CUDA 12 or newer fails this way with the reported versions. "
        "It lacks the CUDA version and arch list that the failing binary was built with"
    )


def _candidates(analysis: Analysis, gpu: Arch) -> Iterator[dict[str, str]]:
    found = analysis.environment
    # That error itself says that the driver was handed PTX.
    usual = "7.5+PTX" if analysis.failure_class == "ptx-too-new" else str(gpu)
    for cuda in [found.cuda] if found.cuda else [found.torch_cuda, *_TOOLKITS]:
        if cuda and cuda in facts.toolkits() and numbers(cuda) >= _OLDEST_TOOLKIT:
            yield {"cuda": cuda, "arch_list": found.arch_list or usual}


def signature_of(analysis: Analysis) -> str | None:
    """Return a pattern for the decisive line, so that another bug of its class does not count."""
    line, phrase = analysis.evidence or "", analysis.causes[0].phrase if analysis.causes else None
    if analysis.causes and (not phrase or re.search(table("scaffolds")["not_in_the_log"], phrase)):
        return None
    if phrase:
        # A phrase that leads into a name or an expression is nothing without it.
        more = (
            r"[^)\n]{1,60}"
            if phrase.endswith("(")
            else r"(?::? ?'[^'\n/]{1,40}'|(?<=\W)[\w ]{1,40})?"
        )
        match = re.search(
            rf"(?:(?<=: )[\w ]{{1,30}})?{re.escape(phrase)}{more}", line, re.IGNORECASE
        )
    else:
        match = re.search(r"(?i)\w*(?:error|exception|fatal|failed)[^/\\…(\n]{8,70}\b", line)
    if match is None:
        return None
    parts = re.split(r"\b\d{2,}\b", match[0].strip())
    return "(?i)" + r"\d+".join(re.escape(part).replace("\\ ", " ") for part in parts)
