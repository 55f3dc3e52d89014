"""A pytest plugin that prints each failure at once. pytest waits for its end, which the time limit may forestall."""

import os
from typing import Any

FAILURE = "A test failed: "


def pytest_runtest_logreport(report: Any) -> None:
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        print(f"\n{FAILURE}{report.nodeid}\n{report.longreprtext}", flush=True)


pytest_collectreport = pytest_runtest_logreport
