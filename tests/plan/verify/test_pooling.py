import math
import re
from random import Random

import pytest

from clearance.verify.aim import Aim
from clearance.verify.client import Client
from clearance.verify.examiner import Budget, Examiner
from clearance.verify.meanings import PAIRS
from clearance.verify.report import Verdict, decide, find_report
from clearance.verify.wording import detail
from tests.plan.verify.matcher import matcher
from tests.plan.verify.parrot import Parrot

either_route = pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/rerank"])
NAMES = ["meaning", "batch-3", "batch-8", "batch-33", "prefix-cache", "long-context"]


def examine(intercept, context=2048):
    with Parrot(intercept=intercept) as server:
        client = Client(server.url, direct=True)
        client.choose_model()
        return Examiner(client, Aim(context=context), Budget(3600, 3600, 7200)).run()


@either_route
@pytest.mark.parametrize("refusal", [(404, {}), (400, {}), (501, {}), (200, {"error": {"code": 400}})])
def test_a_healthy_model_passes_however_its_server_refuses_other_routes(path, refusal):
    checks = examine(matcher(path, refusal=refusal))
    assert {one.name: one.passed for one in checks} == dict.fromkeys(NAMES, True)
    assert 1600 < checks[-1].size < 2048
    report = decide(checks, [], [], require=True)
    assert (report.verdict, report.held, find_report(report.line)) == (Verdict.PASSED, False, report)


@either_route
@pytest.mark.parametrize("wrong", [0.4, math.nan, None])
@pytest.mark.parametrize(
    ("is_wrong", "failed", "words"),
    [
        (lambda row: row.batch > 4, ["batch-8", "batch-33"], "right alone, wrong in a batch of 8 (0% of the texts)"),
        (lambda row: row.index == 32, ["batch-33"], "wrong in a batch of 33"),
        (lambda row: row.cached, ["prefix-cache"], "right the first time, wrong from the prefix cache"),
        (lambda row: row.tokens > 1024, ["long-context"], "tokens of context"),
    ],
)
def test_a_fault_fails_its_own_check(path, wrong, is_wrong, failed, words):
    checks = examine(matcher(path, is_wrong, wrong))
    failures = [one for one in checks if one.passed is False]
    assert [one.name for one in failures] == failed
    assert words in detail(failures[0], checks)
    assert decide(checks, [], [], require=False).verdict is Verdict.FAULTY


@either_route
def test_a_model_that_knows_nothing_is_held_only_if_an_earlier_revision_did_better(path):
    checks, good = examine(matcher(path, lambda row: True)), decide(examine(matcher(path)), ["same"], [], False)
    assert [(one.name, one.passed) for one in checks] == [("meaning", False)]
    assert decide(checks, ["same"], [], require=False).verdict is Verdict.UNPROVEN
    assert decide(checks, ["same"], [good], require=False).verdict is Verdict.REGRESSED


@either_route
def test_a_rare_slip_fails_nothing(path):
    random = Random(0)
    assert all(one.passed for one in examine(matcher(path, lambda row: row.batch > 1 and random.random() < 0.1)))


def test_a_short_context_leaves_out_the_long_texts():
    found = {one.name: one.passed for one in examine(matcher("/v1/embeddings"), context=64)}
    assert found == dict.fromkeys(NAMES, True) | {"prefix-cache": None, "long-context": None}


def test_a_classifier_on_an_old_vllm_is_unchecked_rather_than_faulty():
    checks = examine(matcher("/classify", refusal=(200, {"error": {"code": 400}})))
    assert decide(checks, [], [], require=False).verdict is Verdict.UNCHECKED


def test_no_question_shares_a_word_with_its_answer():
    for pair in PAIRS:
        question, answer = (set(re.findall(r"\w{2,}", text.lower())) for text in pair)
        assert not question & answer
