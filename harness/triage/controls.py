"""A repro's levels, where the rules or the report itself give the control, so no hunt is needed."""

import re
import shlex
from dataclasses import replace
from typing import Any

from harness.compat import facts
from harness.compat.archlist import ArchList, parse_target
from harness.compat.gpus import Card
from harness.compat.predict import predict
from harness.compat.profile import Answer, BuildProfile, EngineTraits
from harness.compat.versions import branch, numbers
from harness.recipes.catalog import Recipe
from harness.recipes.picking import builds_for
from harness.recipes.profile import engine_traits
from harness.triage.analysis import Analysis
from harness.triage.setups import Setup
from harness.triage.tables import engine_row, table
from harness.vocabulary import CPU, WRONG_ANSWERS

Level = dict[str, Any]
# What to try where the report is silent, the most widely available first.
_TOOLKITS = ("12.4", "12.8", "13.0", "12.1", "12.6", "12.9", "13.2")
USUAL_GPU, USUAL_DRIVER = "8.9", "580"
_GPU_BUILD_MINUTES = 60


class Declined(Exception):
    """No trigger can be made that differs from its control for the reported reason."""


def levels_by_the_rules(
    analysis: Analysis, rule: dict[str, Any], recipe: Recipe | None
) -> list[Level]:
    """Find two builds, of which `predict` says that one fails as reported and the other runs."""
    found = analysis.environment
    if "declined" in rule:
        raise Declined(rule["declined"])
    if lacking := [table("scaffolds")["facts"][n] for n in rule["needs"] if not getattr(found, n)]:
        raise Declined(f"the report lacks {' and '.join(lacking)}")
    gpu = parse_target(found.compute_capability or USUAL_GPU).arch
    driver = found.driver or USUAL_DRIVER
    traits = engine_traits(recipe, False) if recipe else EngineTraits()

    def answer(cuda: str, arch_list: str) -> Answer:
        plain = replace(traits, torch_reads_arch_list=False)
        profile = BuildProfile(cuda, ArchList.parse(arch_list), engine=plain)
        return predict(profile, Card("GPU", gpu), driver)

    # That error itself says that the driver was handed PTX.
    archs = found.arch_list or ("7.5+PTX" if analysis.failure_class == "ptx-too-new" else str(gpu))
    for cuda in filter(None, [found.cuda] if found.cuda else [found.torch_cuda, *_TOOLKITS]):
        said = answer(cuda, archs) if cuda in facts.toolkits() and numbers(cuda) >= (12,) else None
        if (
            said
            and said.failure_class == analysis.failure_class
            and re.search(rule["reason"], said.reason)
        ):
            break
    else:
        raise Declined("the report lacks the CUDA version and arch list of a build that fails so")
    sound = next((c for c in (cuda, *_TOOLKITS) if answer(c, str(gpu)).verdict == "runs"), None)
    if sound is None:
        raise Declined(f"no build runs on a GPU of {gpu} with driver {driver}, to be the control")
    used = {"cuda": cuda, "arch_list": archs, "compute_capability": gpu, "driver": driver}
    assumed = [f"{n} {value} is assumed." for n, value in used.items() if not getattr(found, n)]
    pair = {
        "differs": [
            f"cuda-smoke, a test kernel, stands in for {found.engine or 'the engine'}.",
            *assumed,
        ],
        "trigger": {"engine": "cuda-smoke", "cuda": cuda, "arch_list": archs},
        "control": {"engine": "cuda-smoke", "cuda": sound, "arch_list": str(gpu)},
    }
    fits = f"{{{{ capability == {gpu.number} and driver == {branch(driver)} }}}}"
    return [
        {
            "level": "mechanism",
            "needs": "gpu",
            "when": fits,
            "class": analysis.failure_class,
            **pair,
        },
        {"level": "static", "inspect": {"gpu": str(gpu), "driver": driver}, **pair},
    ]


def levels_as_stated(analysis: Analysis, recipe: Recipe, models: list[str]) -> list[Level]:
    """The control changes the one thing that the reporter plainly says works.

    `models` names the trigger's model and the control's.
    """
    found, failing, rules = analysis.environment, analysis.setup, table("scaffolds")
    if analysis.failure_class in rules["needs_the_image"] and not failing.image:
        raise Declined("it depends on the reporter's environment. The report lacks an image")
    sides = [(found.version, failing)]
    if found.version and found.good_version:
        sides.append((found.good_version, failing))
    elif analysis.working_setup:
        sides.append((found.version, analysis.working_setup))
    else:
        raise Declined("the report lacks a version that fails, or a version or flag that works")
    is_served = "depth" in engine_row(recipe.name).get("options", {})  # which takes a GPU
    devices = [] if is_served or analysis.failure_class in rules["gpu_only"] else [CPU]
    if analysis.likely_back_end == "cuda" or not devices:
        listed = (
            r.cuda
            for b in builds_for(recipe, None).values()
            for r in b.releases
            if r.version == found.version
        )
        usual = next((cuda for cuda in listed if cuda not in (None, CPU)), "12.4")
        devices.insert(0, found.cuda if found.cuda in facts.toolkits() else usual)
    levels = []
    for cuda in devices:
        trigger, control = _sides(analysis, recipe, sides, cuda)
        trigger["model"], control["model"] = models
        level = {
            "level": "upstream",
            "name": "cpu" if cuda == CPU else "gpu",
            **_judged_by(analysis),
        }
        if cuda != CPU:
            level |= {"needs": "gpu", "when": f"{{{{ '{cuda}' in toolkits }}}}"}
            level |= {"build_minutes": _GPU_BUILD_MINUTES} if "source" in trigger else {}
        differs = [f"A reference model stands in for {found.model or 'the reported one'}."]
        if not found.version:
            differs.append("The report names no version, so the recipe's own stands in.")
        ran_on_a_gpu = analysis.likely_back_end not in (None, CPU)
        if ran_on_a_gpu and (found.back_end, found.cuda) != ("cuda", cuda):
            differs.append(f"A build with `cuda: {cuda}` stands in for the reporter's.")
        levels.append(level | {"differs": differs, "trigger": trigger, "control": control})
    return levels


def _sides(
    analysis: Analysis, recipe: Recipe, sides: list[tuple[str | None, Setup]], cuda: str
) -> list[Level]:
    """Both are had in one way: as the reported image, as releases, or from tags."""
    row, image, bad = engine_row(recipe.name), analysis.setup.image, sides[0][0]
    builds = builds_for(recipe, None).values()
    listed = {r.version for b in builds for r in b.releases if r.cuda in (None, cuda)}
    is_compiled = any(setup.cmake_args or version not in listed for version, setup in sides)
    cases = []
    for version, setup in sides:
        case = {"engine": recipe.name, **row.get("options", {}), "cuda": cuda}
        case |= {"args": shlex.join(setup.words), "env": dict(v.split("=", 1) for v in setup.env)}
        if image and (version == bad or str(bad) in image):
            case["image"] = image.replace(str(bad), str(version))
        elif version and not re.match(row.get("buildable", ""), version):
            raise Declined(
                f"the recipe cannot build {recipe.name} {version}. It lacks an image of it"
            )
        elif version and is_compiled and "tag" in row:
            case |= {
                "source": "@" + row["tag"].format(version),
                "cmake_args": " ".join(setup.cmake_args),
            }
            case |= {} if cuda == CPU else {"arch_list": "{{ arch }}"}
        else:
            case["version"] = version
        cases.append({key: value for key, value in case.items() if value})
    return cases


def _judged_by(analysis: Analysis) -> Level:
    """A crash is known by its message, so that another bug of its class does not count."""
    if analysis.failure_class in WRONG_ANSWERS:
        return {"class": "wrong-output"}
    if analysis.evidence is None:
        raise Declined("the report lacks an error message to know the failure by")
    phrase = analysis.causes[0].phrase if analysis.causes else "error"
    if not phrase or re.search(table("scaffolds")["not_in_the_log"], phrase):
        return {"class": analysis.failure_class}
    # Paths and line numbers differ from build to build.
    steady = re.split(r"\S*[/\\…]\S*|\b\d{2,}\b", analysis.evidence)
    words = max(steady, key=lambda part: (phrase in part.lower(), len(part))).strip()
    return {"signature": re.escape(words).replace("\\ ", " ")}
