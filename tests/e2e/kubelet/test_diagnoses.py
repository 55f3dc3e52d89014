"""Each failure as a real kubelet and scheduler report it."""

import pytest

from tests.e2e.kubelet.services import Service
from tools.cluster import registry

pytestmark = pytest.mark.e2e

CASES = {
    "ImagePullFailed": ({"engine": {"image": f"{registry.ADDRESS}/clearance/absent:1"}}, "absent"),
    "SecretMissing": ({"engine": {"apiKeySecretRef": {"name": "no-such-secret"}}}, "no-such-secret"),
    "VolumeMissing": ({"cache": {"claimName": "no-such-claim"}}, "no-such-claim"),
    "NoMatchingNode": ({"hardware": {"accelerator": "H100-80GB"}}, "hardware.accelerator"),
    "GatedModel": ({"model": {"tokenSecretRef": None}}, "tokenSecretRef"),
    "OOMKilled": ({"maxModelLen": 256, "pod": {"resources": {"limits": {"memory": "96Mi"}}}}, "limits.memory"),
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
