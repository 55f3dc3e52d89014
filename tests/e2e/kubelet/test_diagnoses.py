"""Each failure as a real kubelet and scheduler report it."""

import pytest

from tests.e2e.kubelet.services import NAMESPACE, Service
from tools.cluster import registry

pytestmark = [pytest.mark.e2e, pytest.mark.xdist_group("kubelet")]

TOO_LITTLE_MEMORY = {
    "maxModelLen": 256,
    "admission": {"waive": ["memory-limit-too-small"]},
    "pod": {"resources": {"limits": {"memory": "96Mi"}}},
}
CASES = {
    "ImagePullFailed": ({"engine": {"image": f"{registry.ADDRESS}/clearance/absent:1"}}, "absent"),
    "SecretMissing": ({"engine": {"apiKeySecretRef": {"name": "no-such-secret"}}}, "no-such-secret"),
    "VolumeMissing": ({"cache": {"claimName": "no-such-claim"}}, "no-such-claim"),
    "NoMatchingNode": ({"hardware": {"accelerator": "H100-80GB"}}, "hardware.accelerator"),
    "GatedModel": ({"model": {"tokenSecretRef": None}}, "tokenSecretRef"),
    "OOMKilled": (TOO_LITTLE_MEMORY, "limits.memory"),
}


@pytest.mark.parametrize("reason", CASES)
def test_the_status_names_the_cause_and_a_fix(node, reason):
    changes, detail = CASES[reason]
    with Service(node, reason.lower(), **changes) as service:
        ready = service.wait("Ready", reason=reason)

        assert ready["status"] == "False"
        assert detail in ready["message"]
        assert "Fix:" in ready["message"]
        assert service.conditions()["Available"]["status"] == "False"


def test_vllms_root_cause_is_found_beyond_the_termination_message(node):
    script = "#!/bin/sh\necho 'torch.OutOfMemoryError: CUDA out of memory.'\nseq 300 | sed 's/^/  frame /'\nexit 1\n"
    node.kubectl("create", "configmap", "vllm", "-n", NAMESPACE, f"--from-literal=vllm={script}")
    engine = {"name": "vllm", "image": f"{registry.ADDRESS}/clearance/operator:0.1.0"}
    pod = {
        "volumes": [{"name": "vllm", "configMap": {"name": "vllm", "defaultMode": 0o755}}],
        "volumeMounts": [{"name": "vllm", "mountPath": "/usr/local/sbin"}],
    }

    with Service(node, "stand-in", engine=engine, pod=pod) as service:
        service.wait("Ready", reason="OutOfMemory")

        (status,) = service.pods()[0]["status"]["containerStatuses"]
        ended = status["state"].get("terminated") or status["lastState"]["terminated"]
        assert "frame 300" in ended["message"]
        assert "CUDA" not in ended["message"]
