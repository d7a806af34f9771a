"""Doubt never turns into a pass, and the machine's fault never into the engine's."""

import json
import time
from itertools import product
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from scripted_engine import ENGINE_FAULTS, MACHINE_FAULTS, LateJudge, ScriptedRuntime

from harness import Session, load_matrix
from harness.checks.judges import CanaryJudge, Exchange, RealModelJudge
from harness.checks.outcome import CheckFailed, Failure, Outcome, Seen, explain
from harness.checks.routes import Reply
from harness.checks.verdict import Verdict
from harness.diagnose.text import excerpt
from harness.errors import HarnessError
from harness.machine.processes import Exit
from harness.models.spec import ModelSpec
from harness.run.images import Built
from harness.run.measuring import RunOptions
from harness.run.narrowing import narrow
from harness.support.cancellation import Cancelled

REUSES_FIXTURES = settings(
    max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def run(faulty, monkeypatch):
    """Check a scripted engine, and return the result and all that the engine did."""
    monkeypatch.setattr("harness.checks.registry._DYING_SECONDS", 0)
    monkeypatch.setattr("harness.run.launch._ENDING_SECONDS", 0)
    monkeypatch.setattr("harness.support.retry._BACKOFF", lambda state: 0)
    monkeypatch.setattr("harness.checks.speed._SECONDS", 0)

    def check(script, late=False, more="", store=False, **options):
        monkeypatch.setattr("harness.checks.trial.CanaryJudge", LateJudge if late else CanaryJudge)
        runtime, plan = ScriptedRuntime(script), load_matrix(faulty("sound", more))
        chosen = RunOptions(force=True, store_results=store, **options)
        session = Session(plan, runtime)
        session.prepare = lambda cell: Built(digest="scripted")
        [finished] = session.measure(plan.cells, chosen)
        return finished.result, runtime.deeds

    return check


def played(acts):
    """`acts` maps the number of a start and of a request to what happens there."""
    return lambda start, number, body: acts.get((start, number))


def scripts(*acts):
    places = st.tuples(st.integers(0, 1), st.integers(0, 21))
    return st.dictionaries(places, st.sampled_from(acts), min_size=1, max_size=4)


@REUSES_FIXTURES
@given(
    wrong_at=st.integers(0, 21),
    others=scripts(*ENGINE_FAULTS, *MACHINE_FAULTS, "exits 0"),
    late=st.booleans(),
    repeat=st.integers(1, 2),
)
@example(wrong_at=0, others={(0, 1): "exits 0"}, late=False, repeat=1)
@example(wrong_at=2, others={(0, 9): "transient"}, late=True, repeat=1)
@example(wrong_at=2, others={(0, 9): "sigterm"}, late=True, repeat=1)
@example(wrong_at=2, others={(1, 0): "log lost"}, late=True, repeat=2)
@example(wrong_at=20, others={(0, 21): "segfaults"}, late=True, repeat=1)
def test_a_wrong_reply_fails_the_cell_whatever_comes_after(run, wrong_at, others, late, repeat):
    later = {place: act for place, act in others.items() if place > (0, wrong_at)}
    result, _ = run(played(later | {(0, wrong_at): "wrong"}), late, repeat=repeat)
    assert result.status == "fail"
    assert "right digits" in result.summary


@REUSES_FIXTURES
@given(acts=scripts(*ENGINE_FAULTS, *MACHINE_FAULTS, "exits 0"), late=st.booleans())
@example(acts={(0, 3): "exits 0"}, late=False)
@example(acts={(0, 3): "500", (1, 0): "sigterm"}, late=False)
def test_a_breakdown_is_blamed_on_whoever_caused_it(run, acts, late):
    result, deeds = run(played(acts), late, ", checks: [stream, answer, long-prompts]", repeat=2)
    done = [deed.act for deed in deeds if deed.act]
    if set(done) & set(ENGINE_FAULTS) or done.count("exits 0") > 1:
        assert result.status == "fail"
    elif set(done) <= {"transient"}:
        assert result.status == "pass"
    else:
        assert result.status == "error"


@pytest.mark.parametrize("late", [False, True])
def test_every_reply_is_judged_and_every_route_asked_both_ways(run, late):
    result, deeds = run(played({}), late)
    assert (result.status, result.caveats) == ("pass", [])
    paths = "/v1/completions", "/v1/chat/completions", "/api/generate", "/api/chat"
    ways = set(product(paths, (True, False)))
    assert {(deed.path, deed.body["stream"]) for deed in deeds} == ways
    for number in range(late, len(deeds), 2):
        spoilt, _ = run(played({(0, number): "wrong"}), late)
        assert spoilt.failure_class == "wrong-output", deeds[number]
        assert [n for n, request in enumerate(spoilt.requests) if request.failed] == [number]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("act", "status"), [("unfinished", "pass"), ("derails", "fail")])
def test_an_advisory_crash_does_not_excuse_the_text_before_it(run, late, act, status):
    def script(start, number, body):
        return act if body["max_tokens"] > 512 else None

    assert run(script, late, ", checks: [overflow]")[0].status == status


@pytest.mark.parametrize(("paused_at", "status"), [(0, "fail"), (1, "pass")])
def test_a_pause_excuses_only_the_request_that_it_fell_in(run, monkeypatch, paused_at, status):
    offset = [0]

    def boot_time(clock):
        return time.monotonic() + offset[0]

    def script(start, number, body):
        offset[0] += 1000 * ((start, number) == (0, paused_at))
        return "500" if (start, number) == (0, 1) else None

    monkeypatch.setattr(time, "clock_gettime", boot_time)
    assert run(script, more=", checks: [long-prompts]")[0].status == status


@pytest.fixture
def with_logprobs(run, monkeypatch):
    monkeypatch.setattr("harness.checks.trial.Trial._judges_numbers", True)

    def check(*acts, store=False):
        """The acts are for the requests that ask for logprobs, and the last one lasts."""
        left = list(acts)

        def script(start, number, body):
            if not body.get("logprobs"):
                return None
            return left.pop(0) if left[1:] else left[0]

        return run(script, more=", checks: [long-prompts]", store=store)

    return check


@pytest.mark.parametrize("acts", [("500", None), (None, "500", None), (None, "400", None)])
def test_an_error_on_a_request_for_logprobs_is_a_failure(with_logprobs, acts):
    assert with_logprobs(*acts)[0].status == "fail"


def test_one_refusal_does_not_switch_logprobs_off(with_logprobs):
    _, deeds = with_logprobs("400", None)
    assert [bool(deed.body.get("logprobs")) for deed in deeds] == [True, False, True, True, True]


@pytest.mark.parametrize(("act", "why"), [("400", "refuses to give"), ("no logprobs", "sends no")])
def test_a_pass_without_logprobs_says_so(with_logprobs, cli, act, why):
    result, _ = with_logprobs(act, store=True)
    assert (result.status, result.checks[-1].weakened) == ("pass", [f"the engine {why} logprobs"])
    cli("report")
    assert "weakened: long-prompts" in Path("reports/README.md").read_text()
    assert f"{why} logprobs" in Path("reports/faulty.md").read_text()


def test_a_named_check_that_cannot_run_says_so(run, cli):
    result, _ = run(played({}), more=", checks: [answer, parallel]", store=True)
    assert result.caveats == ["Skipped (parallel): it does not suit this model"]
    cli("report")
    assert "skipped: parallel" in Path("reports/README.md").read_text()


def test_a_tokenizer_that_adds_a_token_is_named(run):
    result, _ = run(lambda *anything: "adds a token")
    assert result.summary.endswith("the engine counted 3 tokens in a prompt of 2")
    assert "tokenizer" in result.remedy


def test_a_wrong_answer_on_the_cpu_is_not_sent_to_a_cpu_build(run):
    result, _ = run(lambda *anything: "wrong")
    assert "counted" not in result.summary
    assert "CPU build" not in result.remedy and "another release" in result.remedy


class FailingJudge(CanaryJudge):
    """Names the first figure that is over its limit, which need not be the worst."""

    def __init__(self, **figures):
        self.seen = Seen("", figures, {"mean_regret": 0.006, "logprob_rms": 0.07})

    def judge(self, exchanges, about=""):
        def later():
            said = f"mean regret {self.seen.metrics['mean_regret']}, limit 0.006; worst at token 3"
            raise CheckFailed(said, "wrong-output", self.seen)

        return later


@pytest.mark.parametrize(
    ("worst", "lead"),
    [
        ({"mean_regret": 0.083}, "mean regret 0.083, limit 0.006; long; worst at token 3"),
        ({"mean_regret": 0.007, "logprob_rms": 3}, "logprob error 3, limit 0.07; long; mean"),
    ],
)
def test_a_failure_leads_with_its_worst_figure(worst, lead):
    outcome, exchanges = Outcome(), [Exchange("11", 1, Reply("2"))]
    for name, figures in (("short", {"mean_regret": 0.0093}), ("long", worst)):
        outcome.passed(name, Verdict(FailingJudge(**figures), exchanges, name, (), ()).given())
    outcome.finish_judging()
    assert outcome.failed_check == "long"
    assert outcome.failure.summary.startswith(lead)


@pytest.mark.parametrize("error", [MemoryError(), Cancelled()])
def test_a_judge_that_breaks_erases_no_failure_and_gives_no_pass(error):
    def broken():
        raise error

    outcome = Outcome()
    outcome.passed("first", broken)
    with pytest.raises(type(error)):
        outcome.finish_judging()
    outcome.passed("second", broken)
    outcome.passed("third", LateJudge().judge([Exchange("11", 2, Reply("77"))]))
    outcome.finish_judging()
    assert outcome.failed_check == "third"


@pytest.mark.parametrize(
    ("text", "flags", "sound"),
    [
        ("The capital of France", {"cut_short": True}, True),
        ("the the the " * 8, {"cut_short": True}, False),
        ("", {"freehand": True}, True),
        ("\n" + "_" * 40, {"freehand": True}, True),
        ("G" * 40, {"freehand": True}, False),
    ],
)
def test_a_real_models_side_replies_are_judged_too(text, flags, sound):
    outcome, judge = Outcome(), RealModelJudge(ModelSpec(path="x"), can_chat=True)
    outcome.passed("speed", lambda: judge.judge([Exchange("", 32, Reply(text), **flags)]))
    outcome.finish_judging()
    assert (outcome.failure is None) == sound


def failing(failure_class):
    outcome = Outcome()
    if failure_class:
        outcome.fail("answer", CheckFailed("bad"), Failure(failure_class, "bad", "bad", ""))
    return outcome


@pytest.mark.parametrize(
    ("first", "parts", "words"),
    [
        ("wrong-output", {"F16": "wrong-output"}, "bad; the types at fault: F16"),
        ("wrong-output", {"F32": "degenerate-output"}, "bad; F32 fails too, so the fault is not"),
        (
            "wrong-output",
            {"F32": "gpu-oom", "F16": "wrong-output"},
            "bad; the types at fault: F16; F32 could not be compared, as it fails with gpu-oom",
        ),
        ("wrong-output", {"F16": "native-crash"}, "bad; F16 could not be compared"),
        ("wrong-output", {"F16": HarnessError("no disk.")}, "bad; the types could not be narrowed"),
        ("wrong-output", {"F32": Cancelled()}, "bad; the types could not be narrowed"),
        ("cpu-fallback", None, "bad"),
    ],
)
def test_narrowing_claims_only_what_it_saw(project, first, parts, words):
    models = "models: {m: {reference: llama, quant: Q8_0+F16}}"
    [cell] = load_matrix(project(f"{models}\nmatrix: {{engine: llama.cpp}}")).cells

    def measure(part):
        found = parts.get(part.model.spec.quant)
        if isinstance(found, BaseException):
            raise found
        return failing(found)

    narrow(cell, outcome := failing(first), measure)
    assert outcome.failure.failure_class == first
    assert outcome.failure.summary.startswith(words) if parts else outcome.failure.summary == words


@pytest.mark.parametrize("then", ["kill -TERM $$", "exit 1", "echo 'GGUF_MATRIX {bad}'"])
def test_a_probes_failed_comparison_outlives_its_end(cli, probe_engine, then):
    report = json.dumps({"checks": [{"name": "sum", "passed": False, "detail": "off by 2"}]})
    probe_engine(f"echo 'GGUF_MATRIX {report}'; {then}")
    result = cli("run", "--runtime", "host", "--json").result
    assert result["status"] == "fail"
    assert "off by 2" in result["summary"]


def test_a_refused_command_line_is_the_evidence_however_long_the_usage():
    log = "Unknown command: --model\nAvailable commands:\n" + "  --run (-r): Run a model\n" * 40
    failure = explain(CheckFailed("it never got ready"), log, Exit(0), since=0)
    assert failure.evidence == "Unknown command: --model"
    assert "--server" in failure.remedy
    assert "Unknown command" in excerpt(log, failure.evidence)


def test_an_abort_in_words_that_no_signature_has_is_the_evidence():
    abort = "../common/common.cpp:2158: get_sub_batch: failed to add token 0 at index 1"
    log = f"warming up the model\n{abort}\n\nlibggml-base.so(ggml_abort+0x152)[0x7f3a]\n"
    failure = explain(CheckFailed("it never got ready"), log, Exit(134), since=0)
    assert (failure.failure_class, failure.evidence) == ("native-crash", abort)


def test_a_run_whose_cells_are_all_pruned_says_why(cli, project):
    project("matrix: {engine: cuda-smoke, cuda: 13.0, arch_list: 6.1}")
    ran = cli("run", "--runtime", "host", "--json")
    assert (ran.code, ran.json["results"]) == (3, [])
    assert [cell["class"] for cell in ran.json["pruned"]] == ["unsupported-arch-flag"]
    assert "--no-prune" in ran.err
