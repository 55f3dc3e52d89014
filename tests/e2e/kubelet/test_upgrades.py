"""The life of a release. It replaces the one that the other tests share, so its file sorts last."""

import shutil

import pytest
import yaml

from tests.e2e.kubelet import release
from tests.e2e.kubelet.services import Service, is_denial, try_bad_manifest
from tools.cluster import wait_for
from tools.cluster.local_operator import CHART

pytestmark = [pytest.mark.e2e, pytest.mark.xdist_group("kubelet")]

CRD = "inferenceservices.serving.clearance.dev"


def identities(service):
    return [(pod["metadata"]["uid"], pod["status"]["containerStatuses"][0]["containerID"]) for pod in service.pods()]


def wait_for_a_reconcile(service):
    """By an edit that is no part of the pod."""
    setting = service.get()["spec"].get("rollout", {}).get("autoRollback", True)
    service.change(rollout={"autoRollback": not setting})
    service.wait_ready()


def next_chart(folder):
    chart = shutil.copytree(CHART, folder / "chart")
    crd = yaml.safe_load((chart / "files/crd.yaml").read_text())
    crd["spec"]["names"]["shortNames"].append("upgraded")
    (chart / "files/crd.yaml").write_text(yaml.safe_dump(crd))
    return chart


def test_an_engine_pod_outlives_upgrade_uninstall_and_an_install_by_kubectl(node, hub, tmp_path):
    with Service(node, "steady") as service:
        service.wait_ready()
        text, pods = service.text(), identities(service)

        release.helm(
            node, hub, "upgrade", "--wait", "--timeout=8m", "--set=images.tag=next", chart=next_chart(tmp_path)
        )
        assert is_denial(try_bad_manifest(node))
        assert "upgraded" in node.get("crd", CRD)["spec"]["names"]["shortNames"]
        wait_for(lambda: len(release.pods(node, "controller")) == 1, "the old controller to end")
        assert release.pods(node, "controller")[0]["spec"]["containers"][0]["image"].endswith("operator:next")
        wait_for_a_reconcile(service)
        assert identities(service) == pods

        node.helm("uninstall", "clearance", "-n", release.NAMESPACE, "--wait")
        wait_for(lambda: not release.pods(node, "controller") + release.pods(node, "webhook"), "the operator to end")
        assert "deletionTimestamp" not in node.get("crd", CRD)["metadata"]
        assert service.text() == text

        # This time with rights in one namespace only.
        rendered = release.helm(node, hub, "template", "--set=watchNamespaces={models}").stdout
        for _ in range(2):
            node.kubectl("apply", "-f", "-", stdin=rendered)
            node.kubectl("wait", "-n", release.NAMESPACE, "job", "--all", "--for=condition=Complete", "--timeout=5m")
            assert is_denial(try_bad_manifest(node))
        wait_for_a_reconcile(service)
        assert identities(service) == pods
        assert service.text() == text
