import msgspec
import pytest

import gpuobj
from gpuobj.analysis.report.api import print_report
from tests import fixtures
from tests.builders import nvidia
from tests.command import run

ODD_NAMES = ["_Z3addPi", "_Znonsense", "plain", ',"demangled_name":null', "_Z3subPi"]
INPUTS = {
    "both vendors": fixtures.EXAMPLE.read_bytes(),
    "odd names": nvidia.cubin([nvidia.Kernel(name) for name in ODD_NAMES]),
    "only valid names": nvidia.cubin([nvidia.Kernel(name) for name in ODD_NAMES[2:]]),
    "many kernels": nvidia.cubin([nvidia.Kernel(f"_Z1fILi{n}EEvv") for n in range(600)]),
    "no kernels": nvidia.cubin([]),
}


@pytest.mark.parametrize("name", INPUTS)
def test_the_printed_report_is_the_librarys_byte_for_byte(name):
    printed = run("inspect", "-", "--analysis=kernels", "--detail=complete", stdin=INPUTS[name])
    expected = msgspec.json.encode(gpuobj.inspect(INPUTS[name], analysis="kernels"))
    assert printed.stdout == expected.decode() + "\n"


def test_a_failure_keeps_the_kernels_that_were_read(tmp_path):
    path = tmp_path / "library.so"
    path.write_bytes(fixtures.EXAMPLE.read_bytes())

    def grow(progress):
        with path.open("ab") as file:
            file.write(b"\0")

    request = {"analysis": "kernels", "targets": (), "object_ids": (), "expected_sha256": None}
    with pytest.raises(gpuobj.ChangedError) as raised:
        print_report(print, path, **request, progress=grow, jobs=1)
    names = {kernel.demangled_name for kernel in raised.value.partial.kernels}
    assert "saxpy(int, float, float const*, float*)" in names
