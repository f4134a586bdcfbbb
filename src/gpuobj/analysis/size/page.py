"""One HTML file with a treemap and tables, which loads nothing from anywhere."""

import gzip
import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

import msgspec

from gpuobj.analysis.size.answer import SizeAnswer
from gpuobj.analysis.size.grouping import Demangled
from gpuobj.analysis.size.page_data import page_data
from gpuobj.analysis.size.prune_commands import paths_among
from gpuobj.analysis.size.tally import Part
from gpuobj.engine.sources import Input, shown_path
from gpuobj.engine.writing import translated_write_errors, written_whole
from gpuobj.model.errors import RequestError

_SCRIPTS = ("page_model.js", "page_treemap.js", "page.js")
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype\s+)?html\b", re.IGNORECASE)
_HEAD_BYTES = 1024


def check_page_request(path: str | os.PathLike[str], inputs: Iterable[Input]) -> None:
    """Fail before the reading, which can be long."""
    if os.path.isfile(path):
        for each in paths_among(inputs):
            if os.path.isfile(each) and os.path.samefile(each, path):
                raise RequestError(f"{shown_path(each)} is an input; write the page elsewhere")
        # `--html *.whl` would otherwise replace the first wheel.
        with translated_write_errors(path), open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and not _HTML_START.match(head):
            name = shown_path(os.fspath(path))
            raise RequestError(f"{name} exists and is not HTML, so it is not replaced")


def write_page(
    path: str | os.PathLike[str],
    inputs: Iterable[Input],
    answer: SizeAnswer,
    parts: Sequence[Part],
    demangled: Demangled,
) -> None:
    names = [shown_path(os.path.basename(os.path.abspath(each))) for each in paths_among(inputs)]
    data = msgspec.json.encode(page_data(", ".join(names) or "-", answer, parts, demangled))
    script, style = "\n".join(map(_asset, _SCRIPTS)), _asset("page.css")
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)};"
        " base-uri 'none'; form-action 'none'"
    )
    # All text from the input is in `data`, and base64 has no character that HTML acts on.
    packed = b64encode(gzip.compress(data, 6, mtime=0)).decode()
    page = Template(_asset("page.html")).substitute(
        policy=policy, style=style, data=packed, script=script
    )
    with written_whole(path) as file:
        file.write(page.encode())


def _asset(name: str) -> str:
    return (files("gpuobj.analysis.size") / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
