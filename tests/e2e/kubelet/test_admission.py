import pytest

from tests.e2e.kubelet import release
from tests.e2e.kubelet.services import is_denial, manifest, try_bad_manifest
from tests.e2e.models import CONTEXT
from tools.cluster import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.xdist_group("kubelet")]


def test_a_denial_works_the_moment_that_helm_install_returns(first_answer):
    assert is_denial(first_answer), first_answer


def test_the_webhook_reads_a_gated_model_with_the_charts_token_and_authority(node):
    result = node.apply(manifest("too-long", maxModelLen=2 * CONTEXT), check=False)

    assert result.returncode
    assert "spec.maxModelLen" in result.stderr
    assert str(CONTEXT) in result.stderr.replace(",", "")


def test_the_namespace_really_enforces_the_restricted_level(node):
    result = node.kubectl("run", "unconfined", "-n", release.NAMESPACE, "--image=none", check=False)

    assert 'violates PodSecurity "restricted' in result.stderr


def test_no_review_fails_while_a_webhook_replica_is_replaced(node):
    lost = release.ready_pods(node, "webhook")[0]["metadata"]["name"]
    node.kubectl("delete", "pod", "-n", release.NAMESPACE, lost, "--wait=false")
    answers = []

    def is_replaced():
        answers.append(try_bad_manifest(node))
        names = [pod["metadata"]["name"] for pod in release.pods(node, "webhook")]
        return lost not in names and len(release.ready_pods(node, "webhook")) == 2

    wait_for(is_replaced, "a new webhook replica", interval=0.1)

    assert [answer for answer in answers if not is_denial(answer)] == []


def test_a_lost_certificate_is_issued_again(node):
    secret = f"/api/v1/namespaces/{release.NAMESPACE}/secrets/clearance-webhook"
    before = node.api.get(secret).json()["data"]
    node.patch(secret, {"data": None}).raise_for_status()

    after = wait_for(lambda: node.api.get(secret).json().get("data"), "a new certificate")
    node.kubectl("rollout", "restart", "-n", release.NAMESPACE, "deployment/clearance-webhook")
    node.kubectl("rollout", "status", "-n", release.NAMESPACE, "deployment/clearance-webhook", "--timeout=5m")
    wait_for(lambda: len(release.pods(node, "webhook")) == 2, "the replicas with the old certificate to end")

    assert after != before
    assert is_denial(try_bad_manifest(node))
