"""One HTML file with a treemap and tables, which loads nothing from anywhere."""

import gzip
import hashlib
import os
from base64 import b64encode
from collections.abc import Iterable, Sequence
from importlib.resources import files
from string import Template

import msgspec

from gpuobj.analysis.size.answer import SizeAnswer
from gpuobj.analysis.size.grouping import Demangled
from gpuobj.analysis.size.page_data import page_data
from gpuobj.analysis.size.tally import Share
from gpuobj.engine.sources import Input, paths_among
from gpuobj.system.files import shown_path
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import written_whole

_SCRIPTS = (
    "page_model.js",
    "page_search.js",
    "page_elements.js",
    "page_copy.js",
    "page_names.js",
    "page_treemap.js",
    "page_tables.js",
    "page_results.js",
    "page.js",
)


def is_page(start: str) -> bool:
    return start.startswith("<!doctype html>") and "<title>gpuobj size</title>" in start


def write_page(
    path: str | os.PathLike[str],
    overwriting: Overwriting,
    inputs: Iterable[Input],
    answer: SizeAnswer,
    parts: Sequence[Share],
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
    with written_whole(path, overwriting) as file:
        file.write(page.encode())


def _asset(name: str) -> str:
    return (files("gpuobj.analysis.size") / name).read_text("utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
