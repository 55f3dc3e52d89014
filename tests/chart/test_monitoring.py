import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY

from tests.chart.rendering import of_kind, render
from tools.cluster import debian
from tools.cluster.programs import REPOSITORY

SUFFIXES = {"counter": ["_total"], "histogram": ["_bucket", "_count", "_sum"]}


def promtool(*args):
    """Only Debian's package has it, and fetching that needs root."""
    command = [debian.unpacked("prometheus") / "usr/bin/promtool", *args]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def manifests():
    return render({name: {"enabled": True} for name in ("podMonitor", "alerts", "dashboard")})


@pytest.fixture(scope="module")
def panel_queries(manifests):
    dashboard = json.loads(of_kind(manifests, "ConfigMap")[0]["data"]["clearance.json"])
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The names of the series that the operator and a real engine export."""
    import clearance_operator.metrics  # noqa: F401
    from clearance_runtime.server.http_metrics import CountReplies
    from clearance_runtime.server.messages import Ready
    from clearance_runtime.server.metrics import Metrics
    from tests.runtime.checkpoints import open_engine, save_tiny

    folder = tmp_path_factory.mktemp("model")
    save_tiny(folder)
    registry = Metrics(Ready.of(open_engine(folder, "NONE")), "tiny").registry
    CountReplies(None, registry, ())
    families = [*REGISTRY.collect(), *registry.collect()]
    return {family.name + suffix for family in families for suffix in SUFFIXES.get(family.type, [""])}


def metrics_in(query):
    """Every name but functions, labels and keywords."""
    bare = re.sub(r"\{[^}]*\}|\[[^]]*\]|\bby \([^)]*\)|\b(and|or|bool)\b", "", query)
    return set(re.findall(r"[a-z][\w:]*\b(?!\s*\()", bare))


def test_every_query_names_only_metrics_that_we_export(manifests, panel_queries, exported):
    alerts = [rule for group in of_kind(manifests, "PrometheusRule")[0]["spec"]["groups"] for rule in group["rules"]]
    scaler = yaml.safe_load((REPOSITORY / "manifests/integrations/keda-scaledobject.yaml").read_text())
    triggers = [one["metadata"]["query"] for one in scaler["spec"]["triggers"] if one["type"] == "prometheus"]

    for query in [*panel_queries, *(rule["expr"] for rule in alerts), *triggers]:
        assert metrics_in(query), query
        assert metrics_in(query) <= exported, query


@pytest.mark.e2e
def test_promtool_parses_the_dashboards_queries(panel_queries, tmp_path):
    rules = [{"record": "panel", "expr": query.replace("$__rate_interval", "5m")} for query in panel_queries]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "panels", "rules": rules}]}))

    promtool("check", "rules", tmp_path / "rules.yaml")


@pytest.mark.e2e
@pytest.mark.parametrize("cases", ["alerts_test.yaml", "engine_alerts_test.yaml"])
def test_the_alerts_fire_when_they_should(manifests, cases, tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(of_kind(manifests, "PrometheusRule")[0]["spec"]))

    promtool("check", "rules", tmp_path / "rules.yaml")
    promtool("test", "rules", shutil.copy(Path(__file__).with_name(cases), tmp_path))


def thresholds(**values):
    (rule,) = of_kind(render({"alerts": {"enabled": True, **values}}), "PrometheusRule")
    return [set(re.findall(r"> (\S+)", alert["expr"])) for alert in rule["spec"]["groups"][1]["rules"]]


def test_the_thresholds_are_values_and_an_older_releases_values_get_the_defaults():
    assert thresholds(timeToFirstTokenSeconds=0.5, queueDepth=0, errorPercent=20) == [{"0.5"}, {"0"}, {"20"}]
    assert thresholds(timeToFirstTokenSeconds=None, queueDepth=None, errorPercent=None) == thresholds()
