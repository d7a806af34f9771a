"""Commands for a reply. Each must run as it is printed, or it is left out."""

import re
import shlex

from harness.recipes.catalog import Catalog
from harness.recipes.picking import builds_for
from harness.triage.analysis import Analysis
from harness.triage.tables import engine_row, table
from harness.vocabulary import CPU, WRONG_ANSWERS

_ANY_ENGINES_PACKAGES = ("torch", "transformers", "kt.kernel", "xinference", "llama", "vllm")
_OF_THE_GPU = (*WRONG_ANSWERS, "kernel-fault", "other-backend")


def subject_of(analysis: Analysis) -> tuple[str, str] | None:
    """Return the kind and the name of what the decisive line is about."""
    for kind, pattern in table("wording")["subjects"]:
        if match := re.search(pattern, analysis.evidence or "", re.IGNORECASE):
            return kind, match[1]
    return None


def gathering_command(analysis: Analysis) -> str | None:
    """Return one read-only command that prints what the report leaves open."""
    found, row = analysis.environment, engine_row(analysis.environment.engine)
    system, back_end = found.system or "linux", analysis.likely_back_end

    def command(fact: str, missing: object) -> str | None:
        bears_on = table("platforms")["asked_for"].get(fact, [analysis.failure_class])
        if not missing or analysis.failure_class not in bears_on:
            return None
        known = table("platforms")["commands"][fact]
        fitting = (known.get(key) for key in (f"{system} {back_end}", back_end, system, "any"))
        return next(filter(None, fitting), None)

    packages = _packages(analysis)
    listing = command("packages", packages and not analysis.setup.image)
    version, image = row.get("version_command"), analysis.setup.image
    if version and image:
        version = f"docker run --rm {image} --version"
    is_built_elsewhere = image or analysis.runs_our_build
    commands = (
        command("gpu", not (found.gpus or found.other_gpu or back_end == CPU)),
        command("driver", found.gpus and not found.driver),
        command("toolkit", not (found.cuda or is_built_elsewhere)),
        None if found.version or found.versions else version,
        listing and listing.format(spaced=" ".join(packages), piped="|".join(packages)),
        command("cpu", found.cpu_flags is None),
        command("memory", True),
    )
    return "; ".join(filter(None, commands)) or None


def _packages(analysis: Analysis) -> list[str]:
    found = analysis.environment
    own = engine_row(found.engine).get("packages", ()) if found.engine else _ANY_ENGINES_PACKAGES
    kind, name = subject_of(analysis) or ("", "")
    at_issue = [re.sub("[-_]", ".", name.partition(".")[0])] * (kind in ("module", "package"))
    is_open = own and not (found.version and (found.torch or "torch" not in own))
    if not (is_open or analysis.failure_class == "python-dependency"):
        return []
    return list(dict.fromkeys([*at_issue, *own]))


def bisect_command(analysis: Analysis, catalog: Catalog) -> str | None:
    """Only where the recipe has both releases, built for the reporter's kind of device."""
    found = analysis.environment
    if found.engine not in catalog.names or analysis.likely_back_end not in (None, CPU, "cuda"):
        return None
    builds = builds_for(catalog.get(found.engine), None).values()
    good, bad = (
        {each.cuda for build in builds for each in build.releases if each.version == version}
        for version in (found.good_version, found.version)
    )
    on_gpu = analysis.likely_back_end == "cuda"
    shared = [cuda for cuda in good & bad if cuda is None or (cuda != CPU) == on_gpu]
    if not shared:
        return None
    cuda = min(filter(None, shared), default=None if on_gpu else CPU)
    words = ["--engine", found.engine, f"version={found.good_version}", f"version={found.version}"]
    words += ["--cuda", cuda] if cuda else []
    return shlex.join(["bisect", *words, *_model(analysis, catalog), *_args(analysis)])


def git_bisect_command(analysis: Analysis) -> str | None:
    found, tag = analysis.environment, engine_row(analysis.environment.engine).get("tag", "v{}")
    ends = found.version, found.good_version
    return f"git bisect start {' '.join(map(tag.format, ends))}" if all(ends) else None


def check_command(analysis: Analysis, catalog: Catalog) -> str | None:
    """It tests the reporter's own build, with their flags. The harness runs on Linux alone."""
    found, setup = analysis.environment, analysis.setup
    row = engine_row(found.engine)
    if "check" not in row or analysis.failure_class not in _OF_THE_GPU:
        return None
    if found.system not in (None, "linux") or found.back_end in ("sycl", "metal"):
        return None
    start = shlex.split(row["check"])
    words = ["check", "--paste", *_model(analysis, catalog)]
    if setup.image or "--url" not in start:  # a running server has its device and its variables
        if found.back_end in (CPU, "vulkan", "rocm"):
            words += ["--backend", str(found.back_end)]
        words += [word for variable in setup.env for word in ("--env", variable)]
    if setup.image:
        words += ["--engine", str(found.engine), "--image", setup.image, *_args(analysis)]
    elif "--" in start:
        has_layers = any(re.match("-ngl|--(?:n.)?gpu.layers", flag) for flag in setup.args)
        offloading = "" if has_layers or found.back_end == CPU else row.get("on_gpu", "")
        words += [*start, *offloading.split(), *setup.words]
    else:
        words += start
    return shlex.join(words)


def _model(analysis: Analysis, catalog: Catalog) -> list[str]:
    if not analysis.families or analysis.failure_class == "bad-argument":  # which any model shows
        return []
    recipe = catalog.get(str(analysis.environment.engine))
    return ["--model", analysis.nearest_model(recipe, analysis.setup).typed]


def _args(analysis: Analysis) -> list[str]:
    return [f"--args={shlex.join(analysis.setup.words)}"] if analysis.setup.args else []
