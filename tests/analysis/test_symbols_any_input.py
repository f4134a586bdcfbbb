"""Changed bytes cost an answer or a clear error, never a fault in gpuobj."""

import random
from contextlib import suppress

import pytest

import gpuobj
from gpuobj.engine.walk.reader_output import DEBUG_VARIABLE
from tests import fixtures

ROUNDS = 25
NAMES = ["debug.cubin", "lines.cubin", "debug.hsaco", "lines.ptx", "named.fatbin"]
NAMES += ["libcuda_O0.so", "libhip_O2.so", "program"]


@pytest.mark.parametrize("name", NAMES)
def test_changed_bytes(monkeypatch, name):
    monkeypatch.setenv(DEBUG_VARIABLE, "1")
    whole, chance = fixtures.read(f"symbols/{name}"), random.Random(name)
    answered = 0
    for _ in range(ROUNDS):
        data = bytearray(whole)
        # An ELF file's section table is at its end, and says where all else is.
        start = chance.choice([0, max(0, len(data) - 2048)])
        for _ in range(chance.choice([2, 20])):
            data[chance.randrange(start, len(data))] = chance.choice(
                [0, 255, chance.randrange(256)]
            )
        with suppress(gpuobj.GpuobjError):
            gpuobj.list_objects(bytes(data), jobs=1)
            answered += bool(gpuobj.list_symbols(bytes(data), jobs=1).rows)
            gpuobj.find_kernel(bytes(data), "_ZL4hostPi", jobs=1)
    assert answered
