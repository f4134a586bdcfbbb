import gc
import os
import re
import signal

import pytest

# A bug must fail the test that meets it, in workers and subprocesses too.
os.environ["GPUOBJ_DEBUG"] = "1"

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

MISSING_TOOL = re.compile(r"not installed|^(Skipped: )?(needs|could not import) ")


def pytest_sessionstart():
    # As in the command. Each collection would walk all the tests' parameters.
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["GPUOBJ_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def no_tools(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_for_a_missing_tool((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_for_a_missing_tool((yield))


def _failed_for_a_missing_tool(report):
    """CI installs every tool, so there a skip would hide that a comparison no longer runs."""
    was_skipped = report.skipped and isinstance(report.longrepr, tuple)
    if was_skipped and os.environ.get("GPUOBJ_REQUIRE_TOOLS"):
        reason = report.longrepr[2]
        if MISSING_TOOL.search(reason):
            report.outcome, report.longrepr = "failed", f"GPUOBJ_REQUIRE_TOOLS is set. {reason}"
    return report
