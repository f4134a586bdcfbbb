"""Downloads that stopped: every fixture and sample, cut or filled with zeros at many points."""

import io
import random
import re
import tarfile

import pytest

import gpuobj
from tests import fixtures
from tests.samples import SAMPLES

POINTS = 24
INPUTS = {name: fixtures.read(name) for name in fixtures.names("")} | {
    f"{name}-{number}": sample
    for name, samples in SAMPLES.items()
    for number, sample in enumerate(samples)
}


def kernels_and_coverage(data):
    try:
        answer = gpuobj.list_kernels(data, jobs=1)
    except gpuobj.GpuobjError:
        return 0, "partial"
    return len(answer.rows), answer.files[0].coverage.payloads


def points(name, data):
    """Random ones, and more near the end, where many formats keep their tables."""
    dice, size = random.Random(name), len(data)
    anywhere = (dice.randrange(1, size) for _ in range(POINTS))
    return {*anywhere, *(size - dice.randrange(1, min(size, 2000)) for _ in range(POINTS // 2))}


def is_a_whole_smaller_file(name, damaged, original):
    """Nothing tells of the loss in PTX cut between two statements, an ar archive without an index
    cut between two members, or a tar blanked between two members of its last 10 KiB record."""
    if name.startswith("ar-"):
        return original[len(damaged) :].lstrip(b"\n")[58:60] == b"`\n"
    if "ptx" in name and b"\0" not in damaged:
        last_line = re.sub(rb"//.*", b"", damaged).rstrip().rpartition(b"\n")[2]
        between = re.fullmatch(rb"\.(target|address_size).*|.*[;}]", last_line)
        return between and damaged.count(b"{") == damaged.count(b"}")
    if name.startswith("tar") and len(damaged) == len(original):
        with tarfile.open(fileobj=io.BytesIO(damaged)) as archive:
            end = max(each.offset_data + each.size for each in archive)
        return damaged[:end] == original[:end] and len(original) - end < 12_000
    return False


@pytest.mark.parametrize("name", INPUTS)
def test_whenever_a_kernel_is_lost_the_coverage_is_partial(name):
    data = INPUTS[name]
    whole, _ = kernels_and_coverage(data)
    for point in sorted(points(name, data)):
        for how, damaged in ("cut", data[:point]), ("zeroed", data[:point].ljust(len(data), b"\0")):
            kernels, coverage = kernels_and_coverage(damaged)
            if kernels < whole and coverage != "partial":
                assert is_a_whole_smaller_file(name, damaged, data), (how, point)
