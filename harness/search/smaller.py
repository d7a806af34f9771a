"""Ways to take something out of a case."""

from collections.abc import Sequence
from dataclasses import replace

from harness.recipes.workload import Ask, Workload
from harness.search.case import Case


def without_settings(case: Case, names: list[str]) -> Case:
    return replace(case, settings={n: v for n, v in case.settings.items() if n not in names})


def without_sizes(case: Case, names: list[str]) -> Case:
    return case.with_model(shape={n: v for n, v in case.model.shape.items() if n not in names})


def asked_alone(ask: Ask) -> Workload:
    return ((replace(ask, kept=0, new=ask.prompt),),)


def halved(workload: Workload) -> Workload:
    def half(ask: Ask) -> Ask:
        return replace(ask, kept=ask.kept // 2, new=max(min(ask.new, 2), (ask.new + 1) // 2))

    return joined([tuple(map(half, step)) for step in workload])


def joined(steps: Sequence[tuple[Ask, ...]]) -> Workload:
    """Where an edit has lost what it kept, it writes that much anew."""
    mended, history = [], 0
    for step in steps:
        mended.append(
            tuple(
                replace(a, kept=min(a.kept, history), new=a.prompt - min(a.kept, history))
                for a in step
            )
        )
        history = step[0].total
    return tuple(mended)
