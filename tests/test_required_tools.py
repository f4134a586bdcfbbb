"""In CI, a test whose tool is missing fails."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SKIPPING = """
import pytest
def test_tool(): pytest.skip("ptxas is not installed")
def test_module(): pytest.importorskip("no_such_module")
def test_other(): pytest.skip("this file system refuses the name")
"""


@pytest.mark.parametrize(("value", "summary"), [("", "3 skipped"), ("1", "2 failed, 1 skipped")])
def test_a_missing_tool_fails_where_tools_are_required(tmp_path, value, summary):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_it.py").write_text(SKIPPING)
    env = {**os.environ, "GPUOBJ_REQUIRE_TOOLS": value, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.stdout.splitlines()[-1].startswith(summary)
