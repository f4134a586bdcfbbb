"""The examples in the manual run, and print what the manual says."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

import gpuobj
from docs import generate
from gpuobj.cli.commands import COMMANDS
from gpuobj.formats import FORMATS
from gpuobj.formats.archives.unopened import UNOPENED
from gpuobj.mcp.tools import TOOLS
from gpuobj.model import limitations
from tests.command import GPUOBJ

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: f"{page.parent.name}-{page.stem}"
)


def text_of(name):
    return (ROOT / "docs/reference" / name).read_text("utf-8")


def steps(block):
    """Each `$` line with the lines that follow it."""
    return [step.partition("\n")[::2] for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def output_of(command, folder):
    script = f'gpuobj() {{ {shlex.join(GPUOBJ)} "$@"; }}; {command}'
    done = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


def pattern_of(expected):
    """A line of three dots stands for any lines."""
    lines = expected.splitlines(keepends=True)
    return "".join("(?:.*\n)*?" if line == "...\n" else re.escape(line) for line in lines)


@pytest.mark.skipif(os.name == "nt", reason="the examples are for a POSIX shell")
@each_page
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    program = ""
    for language, block in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            program += block
            continue
        for command, expected in steps(block):
            output = output_of(command, tmp_path)
            assert re.fullmatch(pattern_of(expected), output), f"$ {command}\n{output}"
    if program:
        subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_pages_are_complete():
    groups = limitations.FailureCode, limitations.GapCode, limitations.NoteCode
    fields = text_of("fields.md")
    wanted = {
        "report.md": [code for group in groups for code in get_args(group)],
        "formats.md": [
            *gpuobj.Limits.__struct_fields__,
            *(each.name for each in FORMATS if each not in UNOPENED),
        ],
        "commands.md": COMMANDS,
        "python.md": [name for name in gpuobj.__all__ if f"## {name}\n" not in fields],
        "mcp.md": TOOLS,
    }
    for name, words in wanted.items():
        assert [word for word in words if not re.search(f"`{word}[`(]", text_of(name))] == []


def test_the_generated_pages_are_current():
    stale = [page.name for page, text in generate.pages().items() if text_of(page.name) != text]
    assert stale == [], "run `python docs/generate.py`"
