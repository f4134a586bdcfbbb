"""`size` on real packages, against zipfile, zlib, dpkg-deb and cubloaty."""

import json
import os
import struct
import subprocess
import zipfile
import zlib
from collections import Counter
from itertools import combinations
from typing import get_args

import pytest
from elftools.elf.elffile import ELFFile

from gpuobj.analysis.size.answer import Dimension
from gpuobj.analysis.size.api import size
from gpuobj.formats.symbols import NO_LINES
from tests import oracles
from tests.corpus import packages

DIMENSIONS = get_args(Dimension)
STACKED = [*combinations(DIMENSIONS, 2), DIMENSIONS]
NO_LIBRARIES = ("aiter", "flashinfer", "xformers")
WHEELS = [
    pytest.param(name, marks=pytest.mark.corpus if name in packages.SMALL else pytest.mark.large)
    for name, package in packages.PACKAGES.items()
    if not package.debian
]


def stored_sum(answer):
    return sum(row.stored_bytes for row in answer.rows)


@pytest.mark.parametrize("name", WHEELS)
def test_a_wheel_is_the_size_of_its_members(name):
    path = packages.download(name)
    with zipfile.ZipFile(path) as wheel:
        expected = sum(member.file_size for member in wheel.infolist())
    for by in ("target", DIMENSIONS):
        answer = size(path, by=by)
        assert stored_sum(answer) == answer.file_bytes == expected


@pytest.mark.parametrize(
    "groupings",
    [
        pytest.param(DIMENSIONS, marks=pytest.mark.corpus, id="single"),
        pytest.param(STACKED, marks=pytest.mark.large, id="stacked"),
    ],
)
@pytest.mark.parametrize("name", packages.SMALL)
def test_small_packages_add_up_under_every_grouping(name, groupings):
    libraries = packages.libraries(name)
    expected = sum(path.stat().st_size for path in libraries)
    for by in groupings:
        answer = size(libraries, by=by)
        assert stored_sum(answer) == answer.file_bytes == expected
        assert not any("unreadable" in row.key for row in answer.rows)


@pytest.mark.large
@pytest.mark.parametrize("name", sorted({*packages.PACKAGES} - {*packages.SMALL, *NO_LIBRARIES}))
def test_large_packages_add_up_with_all_told_apart(name):
    libraries = packages.libraries(name)
    expected = sum(path.stat().st_size for path in libraries)
    for by in ("target", "category", "kernel", DIMENSIONS):
        answer = size(libraries, by=by)
        assert stored_sum(answer) == answer.file_bytes == expected
        assert answer.limitations in ([], [NO_LINES])


@pytest.mark.corpus
def test_a_debian_package_holds_its_library_once():
    (library,) = packages.libraries("librocrand1")
    answer = size(packages.download("librocrand1"), by="file")
    assert answer.rows[0].stored_bytes == library.stat().st_size > answer.file_bytes * 0.99
    assert stored_sum(answer) == answer.file_bytes


@pytest.mark.corpus
@pytest.mark.oracle
@pytest.mark.parametrize("name", ["nvjpeg11", "nvjpeg12", "nvjpeg13"])
def test_stored_bytes_equal_cubloatys(name):
    (library,) = packages.libraries(name)
    search = os.pathsep.join([os.path.dirname(oracles.tool("cuobjdump")), os.environ["PATH"]])
    command = [oracles.tool("cubloaty"), "-f", "json", library]
    report = json.loads(subprocess.check_output(command, env={**os.environ, "PATH": search}))
    expected = Counter()
    for each in report["components"]:
        if kind := {"sass": "cubin", "ptx": "ptx"}.get(each["kind"]):
            expected[each["arch"].replace("compute", "sm"), kind] += each["file_size"]
    rows = size(library, by="target,kind").rows
    ours = {tuple(row.key): row.stored_bytes for row in rows if row.key[1] in ("cubin", "ptx")}
    assert ours == expected
    assert len(ours) > 10


def without_sm(library, sm):
    """The file's bytes with the fatbin entries for one SM cut out."""
    data = library.read_bytes()
    with library.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".nv_fatbin").header
    pieces, kept_from, offset = [], 0, section.sh_offset
    section_end = section.sh_offset + section.sh_size
    while (start := data.find(b"\x50\xed\x55\xba", offset, section_end)) >= 0:
        offset = start + 16
        end = offset + struct.unpack_from("<Q", data, start + 8)[0]
        while offset < end:
            header, payload, entry_sm = struct.unpack_from("<4xIQ12xI", data, offset)
            if entry_sm == sm:
                pieces.append(data[kept_from:offset])
                kept_from = offset + header + payload
            offset += header + payload
    return b"".join([*pieces, data[kept_from:]])


@pytest.mark.parametrize(
    ("name", "stored_bytes"),
    [
        pytest.param("curand12", 6_325_320, marks=pytest.mark.large),
        pytest.param("nvjpeg13", 211_120, marks=pytest.mark.corpus),
    ],
)
def test_the_saving_is_that_of_really_cutting_the_entries_out(name, stored_bytes):
    (library,) = packages.libraries(name)
    whole, cut = library.read_bytes(), without_sm(library, 75)
    saving = len(zlib.compress(whole)) - len(zlib.compress(cut))
    for path in (library, packages.download(name)):
        drop = size(path, drop="sm_75").drop
        assert drop.stored_bytes == len(whole) - len(cut) == stored_bytes
        assert drop.packed_bytes == pytest.approx(saving, rel=0.1)
