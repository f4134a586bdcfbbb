"""One HTML file with a treemap and a kernel table, which loads nothing from anywhere."""

import gzip
import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

import msgspec

from gpuobj.analysis.size.answer import SizeAnswer
from gpuobj.analysis.size.grouping import Demangled
from gpuobj.analysis.size.page_data import page_data
from gpuobj.analysis.size.tally import Part
from gpuobj.engine.sources import Input, shown_path
from gpuobj.engine.writing import translated_write_errors, written_whole
from gpuobj.model.errors import RequestError

# Plotly adds a style sheet for maps, which the policy would refuse, unless its id is in use.
_MAP_STYLE_ID = re.compile(r'getElementById\("([0-9a-f]{64})"\)')
_HTML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:!doctype\s+)?html\b", re.IGNORECASE)
_HEAD_BYTES = 1024


def check_page_request(path: str | os.PathLike[str], inputs: Iterable[Input]) -> None:
    """Fail before the reading, which can be long."""
    _plotly_path()
    if os.path.isfile(path):
        for each in _paths(inputs):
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
    names = [shown_path(os.path.basename(os.path.abspath(each))) for each in _paths(inputs)]
    data = msgspec.json.encode(page_data(", ".join(names) or "-", answer, parts, demangled))
    # Either of these would end the script element early, or keep it from ending.
    plotly = _plotly_path().read_text("utf-8").replace("</script", r"<\/script")
    plotly = plotly.replace("<!--", r"\x3c!--")
    script, style = _asset("page.js"), _asset("page.css")
    # Plotly adds empty style elements, and fills them through the object model.
    policy = (
        f"default-src 'none'; script-src {_hash(plotly)} {_hash(script)};"
        f" style-src {_hash(style)} {_hash('')}; base-uri 'none'; form-action 'none'"
    )
    # All text from the input is in `data`, and base64 has no character that HTML acts on.
    packed = b64encode(gzip.compress(data, 6, mtime=0)).decode()
    taken = "".join(f'<template id="{each}"></template>' for each in _MAP_STYLE_ID.findall(plotly))
    page = Template(_asset("page.html")).substitute(
        policy=policy, style=style, placeholders=taken, data=packed, plotly=plotly, script=script
    )
    with written_whole(path) as file:
        file.write(page.encode())


def _paths(inputs: Iterable[Input]) -> list[str]:
    return [os.fspath(each) for each in inputs if isinstance(each, str | os.PathLike)]


def _plotly_path() -> Path:
    """Only the package's JavaScript is wanted, so it is found without being imported."""
    spec = find_spec("plotly")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "package_data", "plotly.min.js")).is_file():
            return path
    raise RequestError("the page needs plotly.js, which is missing; run `pip install plotly`")


def _asset(name: str) -> str:
    return (files("gpuobj.analysis.size") / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
