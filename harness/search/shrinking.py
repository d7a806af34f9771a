"""Take a failing case towards the defaults for as long as it fails in the same way."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from harness.errors import InputError
from harness.models.spec import ModelSpec
from harness.recipes.settings import Settings
from harness.recipes.workload import Ask, Workload, context_needed, is_coherent, longest_prompt
from harness.search.case import CLEAR_EXCESS, Case, Tried
from harness.search.smaller import asked_alone, halved, joined, without_settings, without_sizes
from harness.support import cancellation

# Wrong numbers fade as a case shrinks. One that barely fails would not fail every time.
_LEAST_EXCESS = 1.2
SHORT_REPLY, _SLOW_PROMPT = 16, 4096
_TRIES_AT_ONCE = 4
_RUNS_FOR_A_WHOLE_LOG = 6  # b5308 loses the end of its log in two of three CUDA errors


@dataclass
class Shrinker:
    try_case: Callable[..., Tried]  # as a bench has it
    settings: Settings
    simpler_models: Sequence[ModelSpec]  # the plainest first
    case: Case
    tried: Tried
    # Tries that failed unlike the case in hand. They are other bugs, and must not be lost.
    other_crashes: list[tuple[Case, Tried]] = field(default_factory=list)
    other_wrong_answers: list[tuple[Case, Tried]] = field(default_factory=list)
    last_passed: Case | None = None
    _outcomes: dict[str, Tried] = field(default_factory=dict)
    # Where to go back to, while the case in hand has only failed with its log cut short.
    _last_with_whole_log: tuple[Case, Tried] | None = None
    _trusts_cut_logs: bool = True

    def shrink(self, is_known: Callable[[], bool]) -> bool:
        """Afterwards `case` is the smallest that still fails, and `tried` how it failed.

        Return False if it stopped on the way, because the failure turned out to be known.
        """
        for stage in (
            self._drop_requests,
            self._make_tries_quicker,
            self._drop_settings,
            self._lower_sizes,  # before the model, because a long prompt makes every try slow
            self._simplify_model_and_its_sizes,
            self._drop_settings,
        ):
            if is_known():
                return False
            stage()
        return self._confirm_crash_or_go_back() or self.shrink(is_known)

    def _confirm_crash_or_go_back(self) -> bool:
        """Return True unless a whole log shows that cut ones led to another crash. If so, go back
        to where the log was last whole, and trust no cut one again."""
        if self._last_with_whole_log is None:
            return True
        before, self._last_with_whole_log = self._last_with_whole_log, None
        tried = self._try_for_a_whole_log(self.case, judged=False)
        if tried.looks_like(self.tried):
            self.tried = self.tried if tried.is_cut_short_of(self.tried) else tried
            return True
        (self.case, self.tried), self._trusts_cut_logs = before, False
        self._outcomes.clear()
        return False

    def keep_for_later(self, case: Case, tried: Tried) -> None:
        others = self.other_wrong_answers if tried.is_wrong_answer else self.other_crashes
        others.append((case, tried))

    def is_valid(self, case: Case) -> bool:
        return (
            is_coherent(case.workload)
            and context_needed(case.workload) <= case.context
            and self.settings.is_complete(case.settings)
            and all(self.settings.offered[n].spelling_of(v) for n, v in case.settings.items())
            and str(case) != str(self.case)
        )

    def outcome(self, case: Case, judged: bool = True) -> Tried:
        earlier = self._outcomes.get(str(case))
        # What did not fit beside the other engines may fit now.
        is_open = earlier is None or earlier.status in ("too-large", "error")
        if is_open or (judged and earlier and earlier.status == "known"):
            run = self._try_for_a_whole_log if self._needs_whole_log(case) else self.try_case
            tried = run(case, judged=judged)
            self._outcomes[str(case)] = tried
            if tried.status == "pass":
                self.last_passed = case
            elif tried.status == "fail" and not tried.looks_like(self.tried):
                self.keep_for_later(case, tried)
        return self._outcomes[str(case)]

    def _try_for_a_whole_log(self, case: Case, judged: bool) -> Tried:
        for _ in range(_RUNS_FOR_A_WHOLE_LOG):
            tried = self.try_case(case, judged=judged)
            if not tried.is_cut_short_of(self.tried):
                break
        return tried

    def _needs_whole_log(self, case: Case) -> bool:
        """Another family or type takes other kernels, whose crashes may begin in the same words."""
        model, own = case.model, self.case.model
        is_other_model = (model.reference, model.types) != (own.reference, own.types)
        return is_other_model or not self._trusts_cut_logs

    def _take(self, case: Case) -> bool:
        """Go on with this case if it fails as the last one did."""
        if not self.is_valid(case):
            return False
        tried = self.outcome(case, judged=self.tried.excess > 0)  # a crash needs no judge
        is_clear = not tried.excess or tried.excess >= _least_after(self.tried.excess)
        if tried.status != "fail" or not tried.looks_like(self.tried) or not is_clear:
            return False
        if not tried.is_cut_short_of(self.tried):
            self._last_with_whole_log = None
        elif self._needs_whole_log(case):
            return False
        else:
            self._last_with_whole_log = self._last_with_whole_log or (self.case, self.tried)
            tried = replace(tried, cause=self.tried.cause, places=self.tried.places)
        self.case, self.tried = case, tried
        return True

    def _look_ahead(self, cases: Iterable[Case]) -> None:
        """Where each try is slow, make those that are likely to come next side by side. Tries that
        need a judge are left to wait, since a wasted one would take a core for a long time."""
        if self._is_slow and not self.tried.excess:
            valid = {str(case): case for case in cases if self.is_valid(case)}
            with cancellation.current().pool(_TRIES_AT_ONCE) as pool:
                list(pool.map(partial(self.outcome, judged=False), valid.values()))

    @property
    def _is_slow(self) -> bool:
        return longest_prompt(self.case.workload) >= _SLOW_PROMPT

    def _drop(
        self, parts_of: Callable[[Case], list[str]], without: Callable[[Case, list[str]], Case]
    ) -> None:
        """Try without all the parts, then without each half, and so on down to single ones."""

        def drop(parts: list[str]) -> None:
            with suppress(InputError):
                if not parts or self._take(without(self.case, parts)):
                    return
            if len(parts) > 1:
                drop(parts[len(parts) // 2 :])
                drop(parts[: len(parts) // 2])

        drop(parts_of(self.case))

    def _drop_settings(self) -> None:
        names = sorted(self.case.settings)
        if len(names) <= _TRIES_AT_ONCE:
            self._look_ahead(without_settings(self.case, some) for some in _ever_fewer(names))
        self._drop(lambda case: sorted(case.settings), without_settings)

    def _make_tries_quicker(self) -> None:
        """A long prompt makes every try slow, so one try drops all that seldom matters."""
        if not self._is_slow:
            return
        rare = [name for name in self.case.settings if self.settings.offered[name].is_minor]
        common = without_settings(self.case, rare)
        plain = common.with_model(outliers=False).in_least_context()
        leaps = [plain, common]
        if self.case.model.reference and not self.tried.is_wrong_answer:
            leaps.insert(0, plain.with_model(quant=None))
        self._look_ahead(leaps)
        any(map(self._take, leaps))
        if self.tried.excess:  # the judge is far slower than a GPU
            self._lower_sizes(batches_alone=False)  # which may yet be dropped whole

    def _drop_requests(self) -> None:
        workload, failed = self.case.workload, self.tried.failed_step
        if failed is None:  # it failed as it started, or only a sanitizer saw it
            # The engine is started with a slot for each request of the widest step.
            widest = (Ask(2, 2),) * max(map(len, workload))
            for fewer in (
                asked_alone(Ask(2, 2)),
                (widest,),
                *(asked_alone(step[0]) for step in workload),
            ):
                if self._take(replace(self.case, workload=fewer)):
                    break
            return
        for ask in sorted(workload[failed], key=lambda ask: -ask.prompt)[:2]:
            if self._take(replace(self.case, workload=asked_alone(ask))):
                break
        else:
            self._take(replace(self.case, workload=workload[: failed + 1]))
            self._drop_earlier_steps()
        plain = tuple(
            tuple(replace(a, chat=False, whole=False) for a in s) for s in self.case.workload
        )
        self._take(replace(self.case, workload=plain))

    def _drop_earlier_steps(self) -> None:
        """Try without ever shorter runs of the steps before the last."""
        run = len(self.case.workload) // 2
        while run:
            start = 0
            while start + run < len(steps := self.case.workload):
                fewer = joined([*steps[:start], *steps[start + run :]])
                if not self._take(replace(self.case, workload=fewer)):
                    start += run
            run //= 2

    def _simplify_model_and_its_sizes(self) -> None:
        before = self.case.model.typed
        self._simplify_model()
        if self.case.model.typed != before:
            self._lower_sizes()

    def _simplify_model(self) -> None:
        self._take(self.case.with_model(outliers=False))
        self._take(self.case.in_least_context())
        if not self.case.model.reference:
            return
        self._look_ahead([self.case.with_model(quant=None), self.case.with_model(shape={})])
        if not self._take(self.case.with_model(quant=None)) and len(self.case.model.types) > 1:
            self._find_type()
        self._drop(lambda case: sorted(case.model.shape), without_sizes)
        self._look_ahead(self.in_simpler_models())
        if any(map(self._take, self.in_simpler_models())):
            self._drop(lambda case: sorted(case.model.shape), without_sizes)

    def _find_type(self) -> None:
        while len(types := self.case.model.types) > 1:
            halves = types[: len(types) // 2], types[len(types) // 2 :]
            if not any(self._take(self.case.with_model(quant="+".join(h))) for h in halves):
                return

    def in_simpler_models(self) -> Iterator[Case]:
        """Only families that lack some of this one's parts, or have the same, can stand in."""
        case = self.case
        for model in self.simpler_models:
            if model.reference == case.model.reference or not case.model.reference:
                return
            plain = case.with_model(reference=model.reference, shape={}).in_least_context()
            # A crash is known by its words, so it is the same one in the plainest model too.
            is_safe = model is self.simpler_models[0] and not self.tried.is_wrong_answer
            if not (is_safe or plain.traits <= case.traits) or model.embeds != case.model.embeds:
                continue
            try:
                shared = {n: v for n, v in case.model.shape.items() if n in model.sizes}
                yield plain.with_model(shape=shared)
            except InputError:
                yield plain

    def _lower_sizes(self, batches_alone: bool = True) -> None:
        """Halve the prompts and the batches together, since only a full batch matters."""
        *earlier, last = self.case.workload
        if max(ask.reply for ask in last) > 2 * SHORT_REPLY:  # first, as generating is slow
            short = tuple(replace(ask, reply=SHORT_REPLY) for ask in last)
            self._take(replace(self.case, workload=(*earlier, short)))
        halvings: list[Callable[[], Case]] = [
            lambda: self._with_halved_batches(halved(self.case.workload)),
            lambda: replace(self.case, workload=halved(self.case.workload)).in_least_context(),
        ]
        if batches_alone:
            halvings.append(lambda: self._with_halved_batches(self.case.workload))
        self._look_ahead(halve() for halve in halvings)
        for halve in halvings:
            while self._take(halve()):
                pass

    def _with_halved_batches(self, workload: Workload) -> Case:
        settings = {
            name: str(max(1, int(value) // 2)) if self.settings.offered[name].spec.tokens else value
            for name, value in self.case.settings.items()
        }
        return replace(self.case, workload=workload, settings=settings).in_least_context()


def _least_after(excess: float) -> float:
    """One step may fade wrong numbers by a fifth, but faint ones only by what chance does."""
    return min(CLEAR_EXCESS, max(0.8 * excess, min(_LEAST_EXCESS, 0.95 * excess)))


def _ever_fewer(parts: list[str]) -> Iterator[list[str]]:
    """Yield what `_drop` tries to do without, if it can spare none of it."""
    yield parts
    if len(parts) > 1:
        yield from _ever_fewer(parts[len(parts) // 2 :])
        yield from _ever_fewer(parts[: len(parts) // 2])
