"""Properties that hold for every format. The examples are the same on every run."""

import io
import string
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuobj
from gpuobj.formats import FORMATS
from gpuobj.formats.archives.unopened import UNOPENED
from tests.builders import amd, archives, elf, pe
from tests.builders import nvidia as nv
from tests.builders.common import patch
from tests.effort import cases
from tests.reports import ranges, read
from tests.samples import SAMPLES, check_any_input

quick = settings(max_examples=cases(60), derandomize=True, deadline=None, database=None)
each_sample = pytest.mark.parametrize(
    "sample",
    [
        pytest.param(sample, id=f"{name}-{number}")
        for name, samples in SAMPLES.items()
        for number, sample in enumerate(samples)
    ],
)


def test_every_format_has_samples_that_are_recognised_as_it():
    opened = {each.name for each in FORMATS if each not in UNOPENED}
    assert set(SAMPLES) == opened | {"self-extracting", "unknown"}
    for name, samples in SAMPLES.items():
        for sample in samples:
            report = read(sample)
            assert (report.format, bool(report.objects)) == (name, True)


@each_sample
@quick
@given(st.data())
def test_any_truncation(sample, data):
    check_any_input(sample[: data.draw(st.integers(0, len(sample) - 1))])


@each_sample
@quick
@given(st.data())
def test_any_byte_change(sample, data):
    changed = bytearray(sample)
    values = st.one_of(st.binary(min_size=1, max_size=1), st.sampled_from([b"\xff" * 4, bytes(4)]))
    for offset, value in data.draw(
        st.lists(st.tuples(st.integers(0, len(sample) - 1), values), min_size=1, max_size=4)
    ):
        changed[offset : offset + len(value)] = value
    check_any_input(bytes(changed))


@each_sample
def test_a_cut_never_reads_as_a_whole_file_without_gpu_code(sample):
    for length in range(16, len(sample), max(1, len(sample) // 40)):
        try:
            report = gpuobj.inspect(sample[:length], jobs=1)
        except gpuobj.GpuobjError:
            continue
        assert report.objects or report.coverage.discovery == "partial", length


def test_a_header_that_claims_to_reach_past_the_end_is_no_location():
    data = archives.zip_archive({"a.cubin": nv.cubin(), "b.cubin": nv.cubin()})
    comment_size = data.rindex(b"PK\1\2") + 32
    report = read(patch(data, comment_size, "<H", 0xFFFF))
    assert (len(report.kernels), report.coverage.discovery) == (1, "partial")


@st.composite
def layouts(draw):
    """(offset, size) pairs, in order, with gaps."""
    end, layout = 0, []
    for gap, size in draw(st.lists(st.tuples(st.integers(0, 7), st.integers(1, 64)), max_size=8)):
        layout.append((end + gap, size))
        end += gap + size
    return layout


names = st.text(string.ascii_letters + string.digits + "$é", min_size=1, max_size=40)
kernels = st.dictionaries(
    names, st.tuples(layouts(), st.integers(1, 255), st.integers(0, 48_000)), max_size=5
)
wrappers = st.lists(
    st.sampled_from(
        [
            lambda data: archives.zip_archive({"x": data}),
            lambda data: archives.tar({"x": data}, "gzip"),
            lambda data: archives.ar({"x": data}),
            lambda data: archives.stream(data, "zstd"),
        ]
    ),
    max_size=3,
)
hosts = st.sampled_from([elf.host, pe.image, pe.coff_object, lambda named: named.popitem()[1]])


def read_back(section, container, host, wrappers):
    data = host({section: container})
    for wrap in wrappers:
        data = wrap(data)
    report = read(data)
    assert report.coverage.payloads == "complete"
    return {
        k.name: (ranges(k), k.registers.physical or k.registers.vgpr, k.static_shared_bytes)
        for k in report.kernels
    }


@quick
@given(
    kernels,
    st.sampled_from([(7, 52), (7, 90), (8, 75), (8, 121)]),
    st.sampled_from(["none", "lz4", "zstd"]),
    hosts,
    wrappers,
)
def test_cuda_kernels_read_back(written, abi_and_sm, codec, host, wrappers):
    abi, sm = abi_and_sm
    built = [
        nv.Kernel(name, tuple(layout), registers=registers, shared=shared)
        for name, (layout, registers, shared) in written.items()
    ]
    fatbin = nv.fatbin(nv.cubin_entry(nv.cubin(built, abi=abi, sm=sm), sm=sm, codec=codec))
    assert read_back(".nv_fatbin", fatbin, host, wrappers) == written


@quick
@given(
    kernels,
    st.integers(3, 6),
    st.integers(0, 3),
    st.sampled_from(["zlib", "zstd"]),
    hosts,
    wrappers,
)
def test_amd_kernels_read_back(written, version, ccob_version, codec, host, wrappers):
    built = [
        amd.Kernel(name, [amd.argument(*each) for each in layout], vgpr=vgpr, shared=shared)
        for name, (layout, vgpr, shared) in written.items()
    ]
    bundle = amd.bundle({amd.bundle_id("gfx900"): amd.code_object(built, version=version)})
    container = amd.ccob(bundle, version=ccob_version, codec=codec) if ccob_version else bundle
    assert read_back(".hip_fatbin", container, host, wrappers) == written


def test_a_zip_member_with_impossible_lzma_settings_is_malformed():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("a.so", bytes(100))
    data = stream.getvalue().replace(b"\5\0]", b"\5\0\xff")
    (member,) = gpuobj.inspect(data).objects
    assert member.inspection == "malformed"
