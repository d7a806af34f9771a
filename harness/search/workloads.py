"""Draw the requests of a case. Starting an engine is dear and generating is slow, so a case asks
many things of one start, and takes short replies."""

import random
from dataclasses import replace
from typing import Literal

from harness.recipes.workload import Ask, Step, Workload
from harness.search.case import Case, Tried

STYLES = {"prompts": 3.0, "edits": 3.0, "long reply": 0.4}
_SMALL_PROMPTS = 10
_LONGEST_EMBEDDED = 500  # engines embed a text in one batch, which is 512 unless they are told more
_LONGEST_EDIT = 1024
_LONG_REPLIES = (130, 260, 520)
_NEAR_MISS, _REPLY_OF_A_SECOND_LOOK = 0.8, 64
_RACECHECK_EVERY = 8
_LONGEST_SANITIZED = {"memcheck": 600, "racecheck": 40}


def draw_workload(
    chance: random.Random, length: int, style: str, slots: int, embeds: bool = False
) -> Workload:
    """`length` is that of the longest first prompt."""
    if embeds:
        return _texts(chance, min(length, _LONGEST_EMBEDDED), slots)
    steps: list[Step] = [(_small(chance),) for _ in range(_SMALL_PROMPTS)]
    if slots > 1:
        steps.insert(chance.randrange(len(steps)), tuple(_small(chance, 16) for _ in range(slots)))
    reply = chance.choice(_LONG_REPLIES) if style == "long reply" else 24
    steps.append((Ask(length, reply),))
    for _ in range(3 if style == "edits" else 0):
        steps += _edit_and_return(chance, steps[-1][0].total)
    return tuple(steps)


def _small(chance: random.Random, reply: int = 6) -> Ask:
    """Kernels are compiled for each batch up to 8, and then for each multiple of 8 up to 128."""
    size = chance.randint(2, 9) if chance.random() < 0.35 else chance.randint(10, 140)
    return Ask(size, reply, chat=chance.random() < 0.1, whole=chance.random() < 0.3)


def _edit_and_return(chance: random.Random, history: int) -> list[Step]:
    """Go back into a conversation, carry on from there, and go back again to near the same place.

    Engines keep only the recent part of a window's or a state's past, and checkpoints of the rest.
    """
    edit = Ask(_any_size(chance, 128), 8, kept=history - _any_size(chance, history - 1))
    more = Ask(chance.randint(1, _LONGEST_EDIT), 8, kept=edit.total)
    again = Ask(_any_size(chance, 16), 16, kept=edit.kept + chance.randint(0, edit.new))
    return [(edit,), (more,), (again,)]


def _any_size(chance: random.Random, largest: int) -> int:
    """Half are spread evenly, and half evenly over the orders of magnitude."""
    largest = min(largest, _LONGEST_EDIT)
    return chance.choice((chance.randint(1, largest), round(largest ** chance.random())))


def _texts(chance: random.Random, longest: int, batch: int) -> Workload:
    alone = [(Ask(_any_size(chance, longest), 1),) for _ in range(4)]
    together = tuple(Ask(_any_size(chance, longest // batch), 1) for _ in range(batch))
    return (*alone, together, (Ask(longest, 1),))


def second_look(case: Case, tried: Tried) -> Case | None:
    """A faint fault hides in a short reply's wide limits. More tokens tell it from chance."""
    if tried.closest_step is None or tried.excess < _NEAR_MISS or case.model.embeds:
        return None
    if case.sanitizer or all(
        ask.reply >= _REPLY_OF_A_SECOND_LOOK for ask in case.workload[tried.closest_step]
    ):
        return None
    return case.with_longer_reply(tried.closest_step, _REPLY_OF_A_SECOND_LOOK)


def for_sanitizer(case: Case, number: int) -> Case:
    """Cut a case down for compute-sanitizer. Its search for races is by far the slower one."""
    is_race_check = number % _RACECHECK_EVERY == _RACECHECK_EVERY - 1
    tool: Literal["memcheck", "racecheck"] = "racecheck" if is_race_check else "memcheck"
    firsts = [step[0] for step in case.workload if not step[0].kept]
    asks = firsts[:1] if is_race_check else [*firsts[:3], firsts[-1]]
    longest = _LONGEST_SANITIZED[tool]
    workload = tuple((Ask(1 + (ask.new - 1) % longest, 2),) for ask in asks)
    return replace(case, workload=workload, sanitizer=tool).in_least_context()
