"""What holds for every host, whatever its layout, its code and the request."""

import random
import tempfile
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, assume, given, settings
from hypothesis import strategies as st

import gpuobj
from fuzz.rewriter import SEEDS, check_rewriting
from gpuobj import prune
from tests.builders import amd, elf, linked
from tests.effort import cases
from tests.prune import loading, samples

CUDA = ("sm_75", "sm_80", "sm_86", "sm_90", "sm_90a", "compute_75", "compute_80", "compute_90")
HIP = ("gfx90a:xnack+", "gfx90a:xnack-", "gfx942", "gfx1100", "gfx11-generic")
# What each GPU takes from a container: all that it has of the first group of which it has any.
PREFERENCES = {
    "sm_75": [{"sm_75"}, {"compute_75"}],
    "sm_86": [{"sm_86"}, {"sm_80"}, {"compute_80"}, {"compute_75"}],
    "sm_90": [{"sm_90", "sm_90a"}, {"compute_90"}, {"compute_80"}, {"compute_75"}],
    "gfx90a": [{"gfx90a:xnack+", "gfx90a:xnack-"}],
    "gfx1100": [{"gfx1100"}, {"gfx11-generic"}],
}


def some(values):
    return st.lists(st.sampled_from(values), min_size=1, max_size=4, unique=True)


@dataclass
class Host:
    data: bytes = field(repr=False)
    load: Callable
    is_plain: bool
    """Nothing stands in the way of cutting it."""


@st.composite
def hosts(draw):
    size = draw(st.sampled_from((200, 6000, 40_000)))
    codecs = st.sampled_from(("none", "lz4", "zstd"))
    cuda = [
        samples.fatbin(*targets, name=f"cuda{number}", size=size, codec=draw(codecs))
        for number, targets in enumerate(draw(st.lists(some(CUDA), max_size=3)))
    ]
    hip = []
    for number, targets in enumerate(draw(st.lists(some(HIP), min_size=not cuda, max_size=2))):
        plain = samples.bundle(*targets, name=f"hip{number}", size=size)
        version = draw(st.sampled_from((None, None, 1, 2, 3)))
        hip.append(amd.ccob(plain, version=version) if version else plain)
    appended = draw(st.sampled_from((b"", b"", b"", b"payload")))
    if draw(st.integers(0, 3)) == 0:
        return Host(linked.dll(cuda, hip, appended=appended), loading.load_pe, not appended)
    containers = [*(("cuda", n) for n in range(len(cuda))), *(("hip", n) for n in range(len(hip)))]
    odd = draw(
        st.sampled_from((None, None, None, "unwrapped", "unregistered", "in_data", "in_code"))
    )
    library = linked.Library(
        cuda,
        hip,
        machine=draw(st.sampled_from((elf.EM_X86_64, elf.EM_AARCH64))),
        pointers=draw(st.sampled_from(linked.POINTER_STYLES)),
        place=draw(st.sampled_from(linked.PLACES)),
        first=draw(st.sampled_from(linked.FIRST_SECTIONS)),
        huge_pages=draw(st.booleans()),
        appended=appended,
        **({odd: [draw(st.sampled_from(containers))]} if odd else {}),
    )
    return Host(library.build(), loading.load_elf, not (appended or odd or library.first == "code"))


def wanted(labels, gpus, keep_ptx):
    found = (next((labels & g for g in PREFERENCES[gpu] if labels & g), ()) for gpu in gpus)
    return {label for label in labels if keep_ptx and label.startswith("compute")}.union(*found)


def verdicts(path, gpus):
    return [each.verdict for each in gpuobj.check(path, gpus=gpus, jobs=1).verdicts]


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    max_examples=cases(150),
    suppress_health_check=list(HealthCheck),
)
@given(hosts(), some(list(PREFERENCES)), st.booleans(), st.booleans())
def test_pruning_a_generated_host(host, gpus, keep_ptx, compress):
    data, load, is_plain = astuple(host)
    before = load(data)
    gpus = [gpu for gpu in gpus if any(wanted(set(e), [gpu], False) for e in before.registered)]
    assume(gpus)
    request = {"gpus": gpus, "keep_ptx": keep_ptx, "compress": compress}
    with tempfile.TemporaryDirectory() as folder:
        source, once, again, twice = (Path(folder, name) for name in ("a", "b", "c", "d"))
        source.write_bytes(data)
        answer = prune(source, once, **request, jobs=1)
        prune(source, again, **request, jobs=2)
        prune(once, twice, **request, jobs=1)
        result = once.read_bytes()
        assert source.read_bytes() == data
        assert again.read_bytes() == twice.read_bytes() == result
        assert verdicts(once, gpus) == verdicts(source, gpus)

    after = load(result)
    assert answer.after_bytes == len(result) < len(data) + samples.RECORD_BYTES
    assert after.sections == before.sections
    assert after.found_through_headers == before.found_through_headers
    for was, now in zip(
        before.registered + before.symbols, after.registered + after.symbols, strict=True
    ):
        assert now.items() <= was.items()
        kept = wanted(set(was), gpus, keep_ptx)
        assert set(now) == kept or (len(now) == 1 and not kept) or (now == was and not is_plain)
    if is_plain:
        # Each of the two sections may keep the rest of a page, and the alignment of its containers.
        assert answer.files[0].zeroed_bytes < 2 * (65_536 + 4096)


@pytest.mark.parametrize("number", range(len(SEEDS)))
def test_changed_bytes_give_a_typed_error_or_a_whole_file(number):
    seed, dice = SEEDS[number], random.Random(number)
    assert check_rewriting(seed) not in (None, seed)
    for _ in range(60):
        data = bytearray(seed)
        # The headers and tables are at the two ends.
        data[dice.randrange(-min(len(seed), 1200), 700)] = dice.choice((0, 1, 8, 0x7F, 0xFF))
        check_rewriting(bytes(data))
