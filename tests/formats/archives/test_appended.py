"""Archives behind a script or a program."""

import io
import zipapp
import zipfile

import pytest

import gpuobj
from tests import fixtures
from tests.builders import archives, elf, nvidia, pe
from tests.reports import read
from tests.trees import write

LIBRARY = nvidia.library(nvidia.fatbin(nvidia.cubin_entry()))
FILES = {"gpu.so": LIBRARY, "README": b"no code here"}
ZIP = archives.zip_archive(FILES)


def zip_written_after(prefix):
    """Its offsets count from the start of the file."""
    output = io.BytesIO(prefix)
    with zipfile.ZipFile(output, "a") as archive:
        archive.writestr("gpu.so", LIBRARY)
    return output.getvalue()


INSTALLERS = {
    "program and zip": elf.host({}) + ZIP,
    "zip with absolute offsets": zip_written_after(elf.host({})),
    "signed windows program": pe.image({".text": b"\xc3"}) + ZIP + b"signature" * 100,
    "unknown prefix and zip": b"JM\1\0" + ZIP,
    "program and tar": elf.host({}) + bytes(100) + archives.tar(FILES),
    "script, program and tar": archives.makeself(elf.host({}) + archives.tar(FILES)),
    **{
        f"makeself {codec}": archives.makeself(archives.tar(FILES, codec))
        for codec in ("none", *archives.STREAM_CODECS)
    },
}


@pytest.mark.parametrize("data", INSTALLERS.values(), ids=INSTALLERS)
@pytest.mark.parametrize("named", [True, False])
def test_the_payload_is_read(data, named, tmp_path):
    installer = write(tmp_path, {"setup": data}) / "setup"
    answer = gpuobj.list_kernels(installer if named else tmp_path)
    assert [row.path for row in answer.rows] == [f"{installer}!gpu.so"]
    assert {file.coverage.payloads for file in answer.files} == {"complete"}


def test_a_zipapp(tmp_path):
    write(tmp_path / "app", FILES | {"__main__.py": b""})
    zipapp.create_archive(tmp_path / "app", tmp_path / "app.pyz", "/usr/bin/env python3")
    assert len(read(tmp_path / "app.pyz").kernels) == 1


def test_a_zip64_behind_a_program(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 0)
    assert len(read(elf.host({}) + archives.zip_archive(FILES)).kernels) == 1


def test_the_programs_own_code_counts_too():
    own = fixtures.read("cuda/libreference.so")
    assert len(read(own + ZIP).kernels) == len(read(own).kernels) + 1


def test_a_zip_among_a_programs_data_is_not_appended():
    assert read(elf.host({".rodata": ZIP})).format == "elf"


@pytest.mark.parametrize("payload", [ZIP[:-30], b"7z\xbc\xaf\x27\x1c\0\4"], ids=["cut", "7z"])
@pytest.mark.parametrize("wrap", [archives.makeself, elf.host({}).__add__], ids=["script", "elf"])
def test_a_payload_that_cannot_be_read_is_a_gap(payload, wrap):
    assert read(archives.tar({"setup": wrap(payload)})).coverage.discovery == "partial"
