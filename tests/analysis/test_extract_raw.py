import hashlib
import json

import msgspec
import pytest

import gpuobj
from tests import fixtures, oracles

FOLDER = fixtures.path("symbols")


@pytest.mark.oracle
def test_a_cubin_kernels_bytes_are_its_section(tmp_path):
    [row] = gpuobj.extract(
        FOLDER / "named.fatbin", tmp_path, kinds="cubin", name="^regrade", raw=True
    ).rows
    data = (tmp_path / row.file).read_bytes()
    dump = oracles.run("llvm-readelf", "--hex-dump=.text.regrade", FOLDER / "plain.cubin")
    assert data.hex() == "".join(line[11:47] for line in dump.splitlines()[2:]).replace(" ", "")
    assert (row.file, row.kernel) == ("named-o0.0-sm_90-k0-regrade.bin", "regrade")
    assert (row.size, row.sha256) == (len(data), hashlib.sha256(data).hexdigest())


def test_amd_kernels_each_end_in_s_endpgm(tmp_path):
    rows = gpuobj.extract(FOLDER / "plain.hsaco", tmp_path, raw=True).rows
    ends = {row.kernel: (tmp_path / row.file).read_bytes()[-4:].hex() for row in rows}
    assert ends == {"_Z5gradePf": "000081bf", "regrade": "000081bf"}


def test_ptx_gives_the_entrys_body(tmp_path):
    [row] = gpuobj.extract(FOLDER / "plain.ptx", tmp_path, name=r"^grade\(", raw=True).rows
    text = (tmp_path / row.file).read_text()
    assert (row.file[-10:], text.count("ret;"), text[-1]) == ("-grade.ptx", 1, "}")


def test_a_manifest_without_the_fields_of_kernels_still_loads(tmp_path):
    written = gpuobj.extract(FOLDER / "plain.cubin", tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest["rows"][0]["kernel"], manifest["rows"][0]["code_location"]
    assert msgspec.convert(manifest, gpuobj.Manifest) == written
    assert written.manifest_version == 1
