"""The search, on a made-up bench whose bugs are known. No engine runs."""

import itertools
import random
import threading
import time
from dataclasses import replace

import pytest

from harness.checks.outcome import CheckFailed, explain
from harness.diagnose.signatures import fatal_lines
from harness.diagnose.text import excerpt
from harness.errors import HarnessError, InputError
from harness.machine.processes import Exit
from harness.matrix.cell import Hunt
from harness.models.spec import ModelSpec
from harness.recipes.catalog import Catalog
from harness.recipes.resolve import resolve_variant
from harness.recipes.settings import settings_for
from harness.recipes.workload import context_needed, is_coherent, longest_prompt
from harness.reference.quant_types import MIXED_TYPES
from harness.run.bench import LaunchBench, was_too_slow
from harness.search.case import Tried, parse_case
from harness.search.casebook import Casebook, Suspect
from harness.search.finding import Finding, cause_of, places_in
from harness.search.guide import LAG
from harness.search.hunter import Search
from harness.search.space import Means, Space
from harness.support import cancellation

PASS = Tried("pass")


@pytest.fixture(scope="module")
def space():
    settings = settings_for(resolve_variant(Catalog().get("llama.cpp"), {}), cores=2)
    models = [ModelSpec(reference=name) for name in ("llama", "qwen2moe", "gemma3", "mamba2")]
    return Space(models, ["Q8_0", "F16", "Q4_K"], settings, Means(1e12, 1e12, 8 << 30))


def crash(message="GGML_ASSERT(fits) failed", failure_class="native-crash"):
    cause = cause_of(failure_class, message, message)
    return Tried("fail", message, failure_class, message, cause, places=places_in(message))


def wrong_numbers(excess=5):
    said = "mean regret 0.3, limit 0.01"
    return replace(crash(said, "wrong-output"), excess=excess)


class Bench:
    """`verdict` gives each case's failure, or None."""

    def __init__(self, verdict=lambda case: None):
        self.verdict, self.cases, self.alone = verdict, [], []

    def try_case(self, case, *, alone=False, judged=True, **how):
        (self.alone if alone else self.cases).append(case)
        tried = self.verdict(case) or PASS
        is_seen = tried.status != "pass" and not tried.is_wrong_answer
        return tried if judged or is_seen else Tried("known")


def search(space, bench, cases=None, seed=0, jobs=1, only=None, watch=lambda progress: None):
    case = only and parse_case(only, space.settings)
    return Search(space, bench, Hunt(cases, seed=seed), jobs, watch).run(case)


def test_a_seed_fixes_the_cases_however_many_run_at_once_and_whichever_ends_first(space):
    def with_kernels(case):
        time.sleep(random.random() / 2000)
        return Tried("pass", kernels=frozenset(case.settings))

    def drawn(seed, jobs):
        bench = Bench(with_kernels)
        assert search(space, bench, LAG + 40, seed, jobs).cases == LAG + 40
        return sorted(map(str, bench.cases))

    assert drawn(3, jobs=1) == drawn(3, jobs=6) != drawn(4, jobs=1)


def test_every_case_can_be_run_and_can_be_typed_again(space):
    bench = Bench()
    progress = search(space, bench, 150)
    for case in bench.cases:
        assert is_coherent(case.workload) and context_needed(case.workload) <= case.context
        assert space.settings.is_complete(case.settings)
        assert str(parse_case(str(case), space.settings)) == str(case)
    assert progress.families == {model.reference for model in space.models}
    assert progress.findings == [] and 0 < progress.pairs[0] <= progress.pairs[1]


def test_a_failure_shrinks_to_what_it_needs_and_keeps_a_control(space):
    def overflows(case):
        has_batch = int(case.settings.get("ubatch", 512)) > 600 < longest_prompt(case.workload)
        if not (has_batch and "experts" in case.traits):
            return None
        prompts = [step[0].prompt for step in case.workload]
        return replace(crash(), failed_step=prompts.index(max(prompts)))

    bench = Bench(overflows)
    start = (
        "qwen2moe:Q4_K,outliers; batch=4096, mmap=off, ubatch=4096, warmup=off; 9>8 4100>24 70+5>8"
    )
    [finding] = search(space, bench, only=start).findings
    case = finding.case
    assert (case.model.typed, set(case.settings) - {"batch"}) == ("qwen2moe", {"ubatch"})
    assert len(case.workload) == 1 and 600 < longest_prompt(case.workload) <= 1200
    assert overflows(finding.control) is None and finding.control.model == case.model
    assert (finding.recurrences, finding.reruns) == (2, len(bench.alone))


def test_a_crash_that_needs_a_long_prompt_is_shrunk_in_few_rounds_of_tries(space):
    running, rounds, lock = set(), [], threading.Lock()

    def overflows(case):
        with lock:
            rounds.extend([] if running else [case])
            running.add(case)
        time.sleep(0.03)
        running.remove(case)
        batch = min(int(case.settings.get("ubatch", 512)), longest_prompt(case.workload))
        is_hit = batch > 20000 and "experts" in case.traits
        return replace(crash(), failed_step=0) if is_hit else None

    bench = Bench(overflows)
    start = (
        "qwen2moe:Q4_K+Q6_K,outliers,heads=1,kv_heads=1,width=128,context=40000; batch=32768, "
        "flash_attention=off, mmap=off, ubatch=32768, warmup=off; 32768>24"
    )
    [finding] = search(space, bench, only=start).findings
    assert str(finding.case) == "qwen2moe,context=33024; batch=32768, ubatch=32768; 32768>24"
    assert len(rounds) - len(bench.alone) <= 12 < len(bench.cases)


def test_a_crash_that_a_shrinker_meets_is_kept_though_the_hunt_is_interrupted(space):
    has_met_it = threading.Event()

    def two_bugs(case):
        if has_met_it.is_set():
            cancellation.pause(10)
        if "warmup" in case.settings:
            return crash("GGML_ASSERT(warm) failed")
        has_met_it.set()
        return crash("GGML_ASSERT(cold) failed")

    def interrupt(progress):
        if has_met_it.is_set() and progress.runs > 2:
            raise KeyboardInterrupt

    found = search(
        space, Bench(two_bugs), only="gemma3; warmup=off; 50>8", watch=interrupt
    ).findings
    assert len(found) == 2


def test_shrinking_does_not_slide_into_another_bug_and_does_not_lose_that_one(space):
    def two_bugs(case):
        if "warmup" in case.settings:
            return crash("GGML_ASSERT(warm) failed")
        return crash("GGML_ASSERT(mapped) failed") if "mmap" in case.settings else None

    found = search(space, Bench(two_bugs), only="llama; mmap=off, warmup=off; 50>8").findings
    assert [(each.case.settings, each.tried.evidence) for each in found] == [
        ({"warmup": "off"}, "GGML_ASSERT(warm) failed"),
        ({"mmap": "off"}, "GGML_ASSERT(mapped) failed"),
    ]


def test_a_fault_of_tiny_first_prompts_does_not_hide_another(space):
    def two_faults(case):
        edits = [number for number, step in enumerate(case.workload) if step[0].kept]
        if case.workload[0][0].prompt == 2:
            return replace(wrong_numbers(), failed_step=0)
        return replace(wrong_numbers(), failed_step=edits[0]) if edits else None

    found = search(space, Bench(two_faults), only="llama; 2>6 300>8 100+20>8").findings
    assert [each.needs_short_start for each in found] == [True, False]
    assert len({each.id for each in found}) == 2
    assert not found[0].explains(parse_case("llama; 50>6", space.settings), space.settings)


def test_some_cases_have_every_size_large_at_once(space):
    bench = Bench()
    search(space, bench, 150)
    batches = [
        min(int(case.settings.get("ubatch", 0)), longest_prompt(case.workload))
        for case in bench.cases
    ]
    assert sum(size >= 16384 for size in batches) >= 8


def test_a_crash_is_also_tried_with_the_other_kind_of_type(space):
    def by_type(case):
        kernel = "floats.cu:7" if case.model.quant == "F16" else "quants.cu:9"
        return crash(f"{kernel}: too many rows") if "mmap" in case.settings else None

    found = search(space, Bench(by_type), only="llama:Q4_K; mmap=off; 50>8").findings
    assert [each.case.model.typed for each in found] == ["llama", "llama:F16"]


@pytest.mark.parametrize("first_is_cut", [True, False])
def test_a_crash_whose_log_is_sometimes_cut_short_is_one_finding(space, first_is_cut):
    whole, cut = (
        crash("rows.cu:12: invalid argument; cuda.cu:75: error"),
        crash("cuda.cu:75: error"),
    )
    logs = itertools.cycle([cut, whole] if first_is_cut else [whole, cut])
    bench = Bench(lambda case: next(logs) if "mmap" in case.settings else None)
    [finding] = search(space, bench, only="gemma3; mmap=off, warmup=off; 500>8").findings
    assert (finding.case.settings, finding.tried.cause) == ({"mmap": "off"}, whole.cause)
    assert finding.recurrences == finding.reruns


def cuda_error(chance, place):
    """One abort of b5308, in the four ways that its logging thread and its last words met."""
    abort, error = "ggml-cuda.cu:75: CUDA error", "CUDA error: invalid argument"
    evidence, log = chance.choices(
        [
            (abort, abort),
            (error, f"{abort}\n{error}"),
            (error, f"{abort}\n{error}\n{place}"),
            (abort + error, f"{abort}{error}\n{place}"),
        ],
        weights=[45, 15, 30, 10],
    )[0]
    cause = cause_of("kernel-fault", evidence, log)
    return Tried("fail", "SIGABRT", "kernel-fault", evidence, cause, 0, 0, places=places_in(log))


@pytest.mark.parametrize("seed", range(20))
def test_a_crash_whose_log_is_seldom_whole_is_shrunk_fully_and_reported_once(space, seed):
    chance = random.Random(seed)

    def overflows(case):
        return cuda_error(chance, "ggml-cuda.cu:2062") if "mmap" in case.settings else None

    start = "llama; cache_type_v=f32, graph_reuse=off, mmap=off, warmup=off; 500>8"
    [finding] = search(space, Bench(overflows), only=start).findings
    assert str(finding.case) == "llama; mmap=off; 2>8"
    assert "ggml-cuda.cu:2062" in finding.tried.cause


def test_a_log_that_is_cut_short_does_not_pass_one_crash_off_as_another(space):
    seen = set()

    def two_bugs(case):
        if "warmup" in case.settings:
            return crash("warm.cu:1: full; cuda.cu:75: error")
        if "mmap" not in case.settings:
            return None
        is_first_run = str(case) not in seen
        seen.add(str(case))
        return crash("cuda.cu:75: error" if is_first_run else "map.cu:2: gone; cuda.cu:75: error")

    found = search(space, Bench(two_bugs), only="llama; mmap=off, warmup=off; 50>8").findings
    assert [(each.case.settings, each.tried.evidence[:4]) for each in found] == [
        ({"warmup": "off"}, "warm"),
        ({"mmap": "off"}, "map."),
    ]


def test_two_errors_from_one_line_are_two_crashes_but_a_torn_line_is_not():
    whole = crash("cpy.cu:466: GGML_ASSERT(ne % QK4_1 == 0) failed", "kernel-fault")
    torn = replace(crash("GGML_ASSERT(ne % QK4_1 == 0) failed"), places=whole.places)
    assert torn.looks_like(whole) and whole.looks_like(torn)
    assert not crash("cuda.cu:75: misaligned address").looks_like(crash("cuda.cu:75: bad launch"))


@pytest.mark.parametrize("evidence", ["ggml.c:1644: GGML_ASSERT(fits) failed", "CUDA error: bad"])
def test_a_crash_is_the_same_however_much_of_the_log_comes_after_it(evidence):
    abort, late = "ggml.c:1644: GGML_ASSERT(fits) failed\n", "load: a line that lagged\n" * 200
    first, second = (
        cause_of("native-crash", evidence, log) for log in (late + abort, abort + late)
    )
    assert first == second


@pytest.mark.parametrize("unit", ["aB3", "7", "a.", "a-", "a/", " ", "a b "])
def test_a_crash_is_read_quickly_after_a_huge_line_of_any_kind(space, unit):
    log = f"prompt: {unit * (90_000 // len(unit))}\nsrc/cpy.cu:558: GGML_ASSERT(fits) failed\n"
    began = time.thread_time()
    failure = explain(CheckFailed("it dropped the connection"), log, Exit(134), since=0)
    assert cause_of(failure.failure_class, failure.evidence, log).endswith(" cpy.cu:558")
    assert fatal_lines(log) == [failure.evidence] and space.settings.refusal(log) is None
    assert failure.evidence in excerpt(log, failure.evidence)
    assert time.thread_time() - began < 2


def test_one_stray_write_is_one_finding_however_it_ends_the_engine(space):
    endings = itertools.cycle(
        [
            "/v1/completions dropped the connection; the engine was ended by SIGSEGV (exit 139)",
            "free(): invalid pointer",
            "/v1/completions cut its reply short; the engine was ended by SIGABRT (exit 134)",
            "corrupted double-linked list",
        ]
    )

    def corrupts(case):
        return replace(crash(next(endings)), failed_step=0) if "mmap" in case.settings else None

    [finding] = search(space, Bench(corrupts), only="gemma3; mmap=off, warmup=off; 50>8").findings
    assert (str(finding.case), finding.recurrences) == ("llama; mmap=off; 2>8", 2)


@pytest.mark.parametrize(("share", "findings"), [(0.95, 1), (0.5, 0)])
def test_a_near_miss_is_asked_again_for_a_longer_reply(space, share, findings):
    def faint(case):
        if case.workload[-1][0].reply >= 64:
            return replace(wrong_numbers(1.3), failed_step=len(case.workload) - 1)
        return Tried("pass", excess=share, closest_step=0)

    bench = Bench(faint)
    progress = search(space, bench, only="llama; 50>8 70>8")
    assert (progress.cases, len(progress.findings)) == (1, findings)
    assert [case.requests for case in bench.cases[1:2]] == ["50>64"] * findings


def test_a_mixture_has_other_types_in_each_case(space):
    bench = Bench()
    search(replace(space, types=["MIXED"]), bench, 30)
    assert {name for case in bench.cases for name in case.model.types} == set(MIXED_TYPES)
    assert max(len(case.model.types) for case in bench.cases) < len(MIXED_TYPES)


def test_wrong_numbers_are_not_shrunk_until_they_barely_show(space):
    def fades(case):
        excess = longest_prompt(case.workload) / 100
        return wrong_numbers(excess) if excess > 1 else None

    [finding] = search(space, Bench(fades), only="llama; 1760>16").findings
    assert 2 <= finding.tried.excess < 4


def test_many_small_steps_do_not_fade_wrong_numbers_to_their_limit(space):
    def fades(case):
        excess = 1.9 * (longest_prompt(case.workload) / 1760) ** 0.29  # 18% less at each halving
        return wrong_numbers(excess) if excess > 1 else None

    [finding] = search(space, Bench(fades), only="llama; mmap=off; 1760>16").findings
    assert 1.2 <= finding.tried.excess < 1.5 and not finding.case.settings


def test_a_slow_wrong_answer_drops_a_needless_batch_without_halving_it_first(space):
    def past_8192(case):
        is_hit = longest_prompt(case.workload) > 8192
        return replace(wrong_numbers(), failed_step=0) if is_hit else None

    bench = Bench(past_8192)
    [finding] = search(space, bench, only="llama; batch=8316; 8316>24").findings
    assert str(finding.case) == "llama,context=8448; 8316>24"
    assert sum("batch" in case.settings for case in bench.cases) <= 3


@pytest.mark.parametrize("faint_is_first", [True, False])
def test_a_faint_finding_does_not_take_the_place_of_a_clear_one(space, faint_is_first):
    def shrunk(text, excess):
        return Finding(parse_case(text, space.settings), wrong_numbers(excess), None, 1, 0)

    faint = shrunk("qwen2moe; 1300>24", 1.3)
    clear = shrunk("qwen2moe; ubatch=1044; 3034>8", 5)
    casebook = Casebook([], space.settings)
    for finding in (faint, clear) if faint_is_first else (clear, faint):
        assert not casebook.explains(Suspect(finding.case, finding.tried, 1, 0))
        casebook.add(finding)
    assert {finding.case for finding in casebook.findings} == {faint.case, clear.case}

    alike = parse_case("qwen2moe; mmap=off; 2000>24", space.settings)
    assert casebook.explains(Suspect(alike, wrong_numbers(1.5), 2, 0))
    assert casebook.met_by(alike) == []  # so it is still judged


def test_each_cause_is_reported_once_and_under_the_same_id_with_any_seed(space):
    def bugs(case):
        if case.settings.get("flash_attention") == "on" and "attention" in case.traits:
            return crash(f"/src/fattn.cpp:70: bad tile {longest_prompt(case.workload)} at 0x7f3a")
        return wrong_numbers() if "state" in case.traits else None

    first, second = (search(space, Bench(bugs), 80, seed, jobs=4).findings for seed in (1, 2))
    assert sorted(finding.id for finding in first) == sorted(finding.id for finding in second)
    shrunk = {(f.tried.failure_class, f.case.model.typed, *f.case.settings) for f in first}
    assert shrunk == {("native-crash", "llama", "flash_attention"), ("wrong-output", "mamba2")}


@pytest.mark.parametrize("seed", range(6))
def test_wrong_numbers_of_two_types_are_one_finding_that_names_both(space, seed):
    bench = Bench(lambda case: wrong_numbers() if {"F16", "Q4_K"} & {*case.model.types} else None)
    [finding] = search(space, bench, 80, seed).findings
    assert {each.case.model.typed for each in (finding, *finding.also)} == {
        "llama:F16",
        "llama:Q4_K",
    }
    assert len(finding.also) == 1
    for typed in ("gemma3:F16; 90>8", "mamba2:Q4_K; 90>8"):
        assert finding.explains(parse_case(typed, space.settings), space.settings)


@pytest.mark.parametrize(
    ("switch", "value", "findings"), [("checkpoints", "0", 1), ("flash_attention", "off", 2)]
)
def test_wrong_numbers_in_unlike_models_are_one_finding_if_a_minor_switch_mends_both(
    space, switch, value, findings
):
    def bug(case):
        is_hit = case.traits & {"window", "state"} and case.settings.get(switch) != value
        return wrong_numbers() if is_hit else None

    found = search(space, Bench(bug), 40).findings
    assert len(found) == findings
    models = {each.case.model.reference for finding in found for each in (finding, *finding.also)}
    assert models == {"gemma3", "mamba2"}
    for finding in found:
        assert finding.workaround == (switch, value)
        assert str(finding.control) == str(finding.case.with_settings({switch: value}))


def test_a_known_bug_in_another_type_is_told_by_its_control_and_not_shrunk_again(space):
    def bug(case):
        is_hit = case.settings.get("flash_attention") == "on" and case.model.quant in types
        return wrong_numbers() if is_hit and case.traits == {"attention"} else None

    types = ["Q4_K", "Q5_K", "Q6_K", "Q2_K"]
    progress = search(replace(space, types=types), Bench(bug), 120)
    [finding] = progress.findings
    assert finding.case.settings == {"flash_attention": "on"} and not finding.also
    assert progress.statuses["fail"] >= 4


def test_wrong_numbers_that_an_earlier_findings_control_does_not_mend_are_shrunk(space):
    def two_bugs(case):
        by_flag = case.settings.get("flash_attention") == "on" and case.model.quant == "Q4_K"
        return wrong_numbers() if by_flag or case.model.quant == "Q2_K" else None

    found = search(replace(space, types=["Q4_K", "Q2_K"]), Bench(two_bugs), 120).findings
    assert {(each.case.model.quant, *each.case.settings) for each in found} == {
        ("Q4_K", "flash_attention"),
        ("Q2_K",),
    }


def test_a_case_that_is_listed_under_a_fault_of_tiny_first_prompts_is_listed_once(space):
    short, listed = (parse_case(each, space.settings) for each in ("llama; 2>6", "mamba2; 9>6 9>6"))
    also = Finding(listed, wrong_numbers(), None, 2, 0)
    first = Finding(short, wrong_numbers(), None, 1, 0, needs_short_start=True, also=(also,))
    casebook = Casebook([first], space.settings)
    assert casebook.explains(Suspect(listed, wrong_numbers(), 3, 0))
    assert not casebook.explains(Suspect(short, wrong_numbers(), 4, 0))


def test_broken_text_has_recurred_if_the_numbers_are_wrong_again(space):
    class ChanceBench(Bench):
        def try_case(self, case, *, alone=False, judged=True, **how):
            if "mmap" not in case.settings:
                return PASS
            return wrong_numbers() if alone else crash("'#' came", "wrong-output")

    found = search(replace(space, threads=1), ChanceBench(), only="llama; mmap=off; 50>8").findings
    assert [(each.case.settings, each.recurrences) for each in found] == [({"mmap": "off"}, 2)]


def test_wrong_answers_leave_room_for_crashes_and_for_new_cases(space):
    def slowly_wrong(case):
        time.sleep(0.002)
        return wrong_numbers()

    in_hand = []
    Search(
        space,
        Bench(slowly_wrong),
        Hunt(12),
        6,
        lambda progress: in_hand.append(progress.shrinking),
    ).run()
    assert max(in_hand) == 2


def test_wrong_numbers_that_no_switch_mends_have_no_workaround(space):
    bench = Bench(lambda case: wrong_numbers() if case.model.outliers else None)
    [finding] = search(space, bench, only="llama,outliers; 50>8").findings
    assert finding.workaround is None and not finding.control.model.outliers


def test_wrong_numbers_that_come_and_go_have_no_workaround(space):
    class RacingBench(Bench):
        def try_case(self, case, *, alone=False, judged=True, **how):
            is_lucky = "slot_similarity" in case.settings or (alone and not self.alone)
            self.alone.extend([case] * alone)
            return PASS if is_lucky else wrong_numbers()

    [finding] = search(space, RacingBench(), only="llama; 50>8").findings
    assert (finding.recurs, finding.workaround) == ("1 of 2 runs alone", None)


def test_wrong_numbers_that_need_different_things_have_different_ids(space):
    faults = {
        "llama; 50>8": lambda case: True,
        "llama; 50>8&50>8": lambda case: len(case.workload[0]) > 1,
        "llama; 2>8": lambda case: case.workload[0][0].prompt == 2,
    }
    ids = set()
    for typed, is_hit in faults.items():
        bench = Bench(lambda case, is_hit=is_hit: wrong_numbers() if is_hit(case) else None)
        [finding] = search(space, bench, only=typed).findings
        ids.add(finding.id)
    assert len(ids) == len(faults)


def test_later_cases_steer_away_from_a_known_crash_but_not_wholly(space):
    crashing = Bench(lambda case: crash() if case.settings.get("flash_attention") == "on" else None)
    [finding] = search(space, crashing, 160).findings
    assert str(finding.case) == "llama; flash_attention=on; 2>2"
    sound = Bench()
    search(space, sound, 160)

    def explained(bench):
        return sum(finding.explains(case, space.settings) for case in bench.cases[-100:])

    assert 0 < explained(crashing) < 0.7 * explained(sound)


@pytest.mark.parametrize("status", ["refused", "too-large", "too-slow"])
def test_what_an_engine_may_rightly_do_is_counted_and_is_no_finding(space, status):
    bench = Bench(lambda case: Tried(status, "no") if case.settings else None)
    progress = search(space, bench, 30)
    assert progress.findings == []
    assert progress.set_aside == {f"{status}: no": sum(bool(case.settings) for case in bench.cases)}


def test_one_reason_is_counted_once_whenever_the_engine_logged_it(space):
    times = itertools.count(100)
    bench = Bench(lambda case: case.settings and Tried("refused", f"0.00.{next(times)}.200 E no"))
    assert list(search(space, bench, 30).set_aside) == ["refused: no"]


def test_drawn_cases_do_not_wait_until_the_first_ones_are_judged(space):
    was_drawn, waited_in_vain = threading.Event(), []

    class SlowJudge(Bench):
        def try_case(self, case, *, on_answered=None, **how):
            if on_answered:
                on_answered()
                waited_in_vain.append(not was_drawn.wait(5))
            else:
                was_drawn.set()
            return PASS

    assert search(space, SlowJudge(), cases=5, jobs=5).statuses == {"pass": 5}
    assert waited_in_vain == [False] * len(space.models)


def test_a_model_that_the_engine_does_not_know_is_tried_once(space):
    bench = Bench(lambda case: Tried("unsupported", "unknown") if "state" in case.traits else None)
    search(space, bench, 40)
    assert sum("state" in case.traits for case in bench.cases) == 1


@pytest.mark.parametrize("status", ["unsupported", "error"])
def test_a_hunt_in_which_nothing_runs_is_an_error_and_no_pass(space, status):
    with pytest.raises(HarnessError, match="the reason"):
        search(space, Bench(lambda case: Tried(status, "the reason")), 40)


def test_a_failure_that_never_recurs_is_reported_as_such(space):
    once = iter([crash()])
    [finding] = search(space, Bench(lambda case: next(once, None)), only="llama; 50>8").findings
    assert (finding.recurrences, finding.reruns) == (0, 2)


def test_a_finding_that_is_shrunk_after_the_time_is_up_is_run_alone_too(space, monkeypatch):
    monkeypatch.setattr("harness.search.hunter._LEAST_TIME_TO_SHRINK", 0)
    reruns_began, late_was_shrunk = threading.Event(), threading.Event()

    class SlowBench(Bench):
        def try_case(self, case, *, alone=False, judged=True, **how):
            if alone:
                reruns_began.set()
                late_was_shrunk.wait(10)
            elif not case.settings and "state" in case.traits and self.has_failed:
                reruns_began.wait(10)
            return super().try_case(case, alone=alone, judged=judged)

    def two_bugs(case):
        bench.has_failed |= "state" in case.traits
        return crash("state.cpp:1: failed" if "state" in case.traits else "heads.cpp:2: failed")

    def watch(progress):
        if len(progress.findings) == 2:
            late_was_shrunk.set()

    bench = SlowBench(two_bugs)
    bench.has_failed = False
    progress = Search(space, bench, Hunt(4, seconds=2), 4, watch).run()
    assert [finding.recurs for finding in progress.findings] == ["2 of 2 runs alone"] * 2


def test_a_failure_that_needs_the_hunts_few_threads_names_them(space):
    class OneThreadBench(Bench):
        def try_case(self, case, *, alone=False, judged=True, **how):
            threads = case.settings.get("threads", "2" if alone else "1")
            return wrong_numbers() if threads == "1" and case.model.outliers else PASS

    found = search(replace(space, threads=1), OneThreadBench(), only="llama,outliers; 50>8")
    [finding] = found.findings
    assert finding.case.settings == finding.control.settings == {"threads": "1"}
    assert finding.recurs == "2 of 2 runs alone"


def test_a_deadline_that_passed_only_on_a_shared_machine_is_no_finding(space):
    once = iter([crash("it did not finish", "hang")])
    progress = search(space, Bench(lambda case: next(once, None)), only="llama; 50>8")
    assert (progress.findings, progress.statuses) == ([], {"pass": 1})


@pytest.mark.parametrize(
    ("needs_seconds", "deadlines", "status"),
    [(5, [15, 15], "pass"), (40, [15, 60, 15, 60], "pass"), (100, [15, 60, 15], "fail")],
)
def test_a_late_engine_gets_more_time_beside_the_others_until_it_is_known_to_hang(
    space, monkeypatch, needs_seconds, deadlines, status
):
    def run(self, case, judged, turn, on_answered):
        turns.append(turn)
        return PASS if turn.patience >= needs_seconds else crash("it did not finish", "hang")

    monkeypatch.setattr(LaunchBench, "_try_once", run)
    bench, turns = LaunchBench(None, space.settings, None, None, engines=4, patience=15), []
    case = parse_case("llama; 50>8", space.settings)
    assert [bench.try_case(case).status for _ in range(2)] == [status] * 2
    assert [turn.patience for turn in turns] == deadlines
    assert not any(turn.alone for turn in turns)


def test_a_refusal_that_a_crash_cut_from_the_log_is_no_finding(space):
    once = iter([crash("it never got ready; the engine was ended by SIGSEGV")])
    bench = Bench(lambda case: next(once, Tried("refused", "no such cache")))
    progress = search(space, bench, only="llama; 50>8")
    assert (progress.findings, progress.statuses) == ([], {"refused": 1})


def test_a_case_that_was_late_on_a_shared_machine_and_wrong_alone_is_a_finding(space):
    once = iter([crash("it did not finish", "hang")])
    progress = search(space, Bench(lambda case: next(once, wrong_numbers())), only="llama; 50>8")
    assert [finding.tried.failure_class for finding in progress.findings] == ["wrong-output"]
    assert progress.statuses == {"fail": 1}


def test_a_start_that_fails_for_its_slots_keeps_just_those(space):
    bench = Bench(lambda case: crash() if max(map(len, case.workload)) == 3 else None)
    [finding] = search(space, bench, only="llama; 9>6 30>6&7>6&12>6 500>24").findings
    assert str(finding.case) == "llama; 2>2&2>2&2>2"


def test_a_fault_of_tiny_first_prompts_is_one_finding_in_all_models(space):
    def first_batch(case):
        is_hit = case.workload[0][0].prompt == 2 and case.traits != {"attention"}
        return replace(wrong_numbers(), failed_step=0) if is_hit else None

    bench = Bench(first_batch)
    [finding] = search(space, bench, 150).findings
    assert finding.needs_short_start and finding.control.model == finding.case.model
    assert len({case.model.reference for case in bench.cases if first_batch(case)}) > 1


@pytest.mark.parametrize("seed", range(4))
def test_a_fault_of_tiny_first_prompts_does_not_explain_what_only_shrank_to_one(space, seed):
    def two_faults(case):
        at_start = case.workload[0][0].prompt == 2 and "experts" in case.traits
        is_hit = at_start or "state" in case.traits
        return replace(wrong_numbers(), failed_step=0) if is_hit else None

    found = search(space, Bench(two_faults), 250, seed).findings
    assert sorted((f.case.model.reference, f.needs_short_start) for f in found) == [
        ("mamba2", False),
        ("qwen2moe", True),
    ]


def test_a_known_fault_of_tiny_first_prompts_hides_no_later_request(space):
    def two_faults(case):
        if case.workload[0][0].prompt < 16:
            return replace(wrong_numbers(), failed_step=0)
        edits = [number for number, step in enumerate(case.workload) if step[0].kept]
        is_hit = edits and "window" in case.traits
        return replace(wrong_numbers(), failed_step=edits[0]) if is_hit else None

    class TinyStarts(type(space)):
        def plain_case(self, model, chance):
            return parse_case(f"{model.typed}; 2>6 300>8 100+20>8", self.settings)

    tiny = TinyStarts(space.models, space.types, space.settings, space.means)
    found = search(tiny, Bench(two_faults), len(space.models)).findings
    assert sorted(finding.needs_short_start for finding in found) == [False, True]


def test_an_interrupt_keeps_a_failure_that_was_still_being_shrunk(space):
    interrupted, answers = threading.Event(), iter([crash()])

    def slow(case):
        return next(answers, None) or (interrupted.wait(10) and None)

    def ctrl_c(progress):
        if progress.shrinking:
            interrupted.set()
            raise KeyboardInterrupt

    progress = search(space, Bench(slow), 100, watch=ctrl_c)
    assert progress.interrupted and [f.is_shrunk for f in progress.findings] == [False]


@pytest.mark.parametrize(("hangs", "findings"), [(1, 0), (2, 1)])
def test_an_interrupt_keeps_a_hang_only_if_it_has_recurred_alone(space, hangs, findings):
    is_waiting, interrupted = threading.Event(), threading.Event()
    answers = iter([crash("it did not finish", "hang")] * hangs)

    def slow(case):
        if answer := next(answers, None):
            return answer
        is_waiting.set()
        interrupted.wait(10)
        return PASS

    def ctrl_c(progress):
        if is_waiting.is_set():
            interrupted.set()
            raise KeyboardInterrupt

    progress = search(space, Bench(slow), jobs=2, only="llama; 50>8", watch=ctrl_c)
    assert len(progress.findings) == findings
    assert progress.statuses == {"fail" if findings else "too-slow": 1}


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("llama", "write a case as"),
        ("llama; ubach=4; 5>5", "ubatch"),
        ("llama; mmap=maybe; 5>5", "mmap=maybe"),
        ("llama; 5+5>5", "keeps more tokens"),
        ("canary; 5>5", "reference model"),
    ],
)
def test_a_mistyped_case_says_how_to_mend_it(space, typed, advice):
    with pytest.raises(InputError, match=advice):
        parse_case(typed, space.settings)


@pytest.mark.parametrize(
    ("requests", "is_set_aside"),
    [("9>8 4000>8", True), ("9>8 9>260", True), ("4000>8 9>8", False)],
)
def test_only_a_long_request_may_miss_its_deadline_without_having_hung(
    space, requests, is_set_aside
):
    case = parse_case(f"llama; {requests}", space.settings)
    assert was_too_slow(case, replace(crash("no end", "hang"), failed_step=1)) == is_set_aside
    assert not was_too_slow(case, replace(crash(), failed_step=1))
