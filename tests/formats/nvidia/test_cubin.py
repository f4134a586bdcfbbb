import struct

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.builders import elf
from tests.builders import nvidia as nv
from tests.builders.nvidia import Kernel, cubin
from tests.reports import codes, ranges, read


def only(data, **options):
    report = read(data, **options)
    [row], [kernel] = report.objects, report.kernels
    return row, kernel


@pytest.mark.parametrize(
    ("flags", "target"),
    [
        (0x06006402, "sm_100"),
        (0x06006502, "sm_101"),
        (0x05006702, "sm_103"),
        (0x06007802, "sm_120"),
        (0x06007902, "sm_121"),
        (0x06005A04, "sm_90"),
    ],
)
def test_new_abi_flags(flags, target):
    row, _ = only(cubin(flags=flags))
    assert (row.target, row.target_consistency) == (target, "single-source")
    assert (row.cuda_target_header.os_abi, row.cuda_target_header.flags) == (65, f"0x{flags:08x}")


def test_the_abi_and_not_the_sm_picks_the_layout_of_the_flags():
    assert only(cubin(abi=7, flags=0x5A055A))[0].target == "sm_90"
    assert only(cubin(abi=8, sm=75))[0].target == "sm_75"


@pytest.mark.parametrize(
    "options", [{"abi": 7}, {"abi": 8, "toolkit": 128}, {"abi": 8, "toolkit": 130}]
)
def test_each_toolkit_records_the_a_suffix_in_its_own_way(options):
    assert only(cubin(suffix="a", **options))[0].target == "sm_90a"


def test_the_family_suffix_comes_from_the_recorded_command_line():
    assert only(cubin(sm=100, suffix="f"))[0].target == "sm_100f"


def test_an_unknown_flag_layout_keeps_the_header_and_the_kernels():
    data = cubin(flags=0x06016402)
    row, kernel = only(data)
    assert (row.target, row.target_consistency, row.inspection) == (None, "unknown", "partial")
    assert row.cuda_target_header.flags == "0x06016402"
    assert (kernel.name, kernel.shared_bytes, kernel.static_shared_bytes) == ("add_one", 1056, None)
    assert read(data, "inventory").coverage.discovery == "partial"


def test_two_register_records_that_differ():
    row, kernel = only(cubin(module_records=nv.words_record(nv.REGCOUNT, 1, 9)))
    assert kernel.registers.physical is None
    assert codes(kernel) == ["registers-unknown"]
    assert row.inspection == "partial"


def test_the_record_wins_over_the_section_header():
    row, kernel = only(cubin([Kernel(registers=94, header_registers=24)], sm=80))
    assert (kernel.registers.physical, row.inspection) == (94, "complete")
    assert "94" in kernel.limitations[0]
    assert "24" in kernel.limitations[0]


def test_the_section_header_stands_in_for_a_missing_record():
    assert only(cubin([Kernel(registers=None, header_registers=24)]))[1].registers.physical == 24
    assert only(cubin([Kernel(registers=None)]))[1].registers.physical is None


FIRST, SECOND = nv.parameter_record(0, 0, 8), nv.parameter_record(1, 8, 4)
AREA = nv.record(nv.CBANK_PARAM_SIZE, 12)


@pytest.mark.parametrize(
    ("records", "count", "size"),
    [
        (FIRST + nv.parameter_record(2, 8, 4) + AREA, None, 12),
        (FIRST + FIRST + AREA, None, 12),
        (FIRST + nv.parameter_record(1, 8, 4, index=5) + AREA, None, 12),
        (FIRST + nv.record(nv.KPARAM_INFO, bytes(8)) + AREA, None, 12),
        (AREA, None, 12),
        (FIRST + SECOND + AREA + nv.record(nv.CBANK_PARAM_SIZE, 16), 2, None),
        (FIRST + SECOND + AREA + nv.record(nv.PARAM_CBANK, struct.pack("<IHH", 1, 0, 16)), 2, None),
        (FIRST + SECOND, 2, None),
        (FIRST + nv.parameter_record(1, 8, 8) + AREA, 2, 12),
    ],
)
def test_doubtful_parameter_records(records, count, size):
    row, kernel = only(cubin([Kernel(records=records)]))
    assert (kernel.parameter_count, kernel.parameter_bytes) == (count, size)
    assert "parameters-unknown" in codes(kernel)
    assert row.inspection == "partial"


def test_a_kernel_without_parameter_records_has_no_parameters():
    row, kernel = only(cubin([Kernel(parameters=())]))
    assert (kernel.parameter_count, kernel.parameter_bytes, row.inspection) == (0, 0, "complete")


def test_the_size_in_a_large_parameter_record_is_16_bits():
    layout = ((0, 8), (8, 8000))
    assert ranges(only(cubin([Kernel(parameters=layout, large_parameters=True)]))[1]) == [*layout]


def test_padding():
    _, kernel = only(cubin([Kernel(parameters=((0, 1), (8, 8), (16, 2)))]))
    assert [each.padding_after for each in kernel.parameters] == [7, 0, 0]


@pytest.mark.parametrize(
    "record",
    [nv.record(1, format=0), nv.record(1, format=5), nv.record(1, b"abcd", length=9), b"\4\1"],
)
def test_a_broken_record_is_malformed_and_costs_no_sibling(record):
    report = read(cubin([Kernel("broken", extra_records=record), Kernel("sound")]))
    assert report.objects[0].inspection == "malformed"
    assert [kernel.parameter_count for kernel in report.kernels] == [None, 2]
    row, kernel = only(cubin(module_records=record))
    assert (row.inspection, kernel.registers.physical) == ("malformed", 8)
    helper = Kernel("helper", entry=False, extra_records=record)
    assert only(cubin([Kernel(), helper]))[0].inspection == "malformed"


def test_without_section_names():
    row, kernel = only(cubin(section_names=False))
    assert (row.inspection, kernel.name, kernel.parameter_count) == ("partial", "add_one", 2)
    assert kernel.shared_bytes is None


def test_without_a_symbol_table():
    report = read(cubin(symbol_table=False))
    assert (report.objects[0].inspection, report.kernels) == ("partial", [])
    assert "coverage is unknown" in report.objects[0].limitations[0]


def test_aliased_tables_are_read_once():
    table = elf.Section(".nv.info.table", nv.record(0x7E) * 65_536, nv.SHT_INFO)
    aliases = [
        elf.Section(f".nv.info.{n}", type=nv.SHT_INFO, alias_of=table.name) for n in range(1023)
    ]
    data = cubin(extra_sections=[table, *aliases])
    assert only(data, limits=gpuobj.Limits(records=70_000))[0].inspection == "complete"


def test_the_record_limit_is_for_all_sections_together():
    tables = [elf.Section(f".nv.info.{n}", nv.record(0x7E) * 600, nv.SHT_INFO) for n in range(2)]
    limits = gpuobj.Limits(records=1000)
    assert read(cubin(extra_sections=tables[:1]), limits=limits).objects[0].inspection == "complete"
    assert read(cubin(extra_sections=tables), limits=limits).objects[0].inspection == "capacity"


@pytest.mark.parametrize("length", [500, 5000])
def test_long_names(length):
    _, kernel = only(cubin([Kernel("k" * length)]))
    assert (len(kernel.name), ranges(kernel)) == (length, [(0, 8), (8, 4)])


@pytest.mark.parametrize("options", [{"extended_numbering": True}, {"table_first": True}])
def test_other_elf_layouts(options):
    row, kernel = only(cubin(**options))
    assert (row.inspection, kernel.shared_bytes, kernel.parameter_count) == ("complete", 1056, 2)


def test_mercury_copies_and_helpers_are_no_kernels():
    kernels = [Kernel(), Kernel("$__internal_0_$__cuda_sm3x_div_rn", entry=False)]
    assert only(cubin(kernels, sm=100, mercury=True))[1].name == "add_one"


@pytest.mark.parametrize(
    ("options", "sizes"),
    [({"sm": 80}, (32, 32)), ({"sm": 90}, (1056, 32)), ({"relocatable": True}, (32, 32))],
)
def test_the_shared_reserve(options, sizes):
    _, kernel = only(cubin(**options))
    assert (kernel.shared_bytes, kernel.static_shared_bytes) == sizes


@pytest.mark.parametrize(
    ("kernel", "options", "spills"),
    [
        (Kernel(stack=64, spills=34), {}, 34),
        (Kernel(stack=64), {}, 0),
        (Kernel(stack=64), {"abi": 7, "toolkit": 128}, 0),
        (Kernel(stack=64), {"abi": 7, "toolkit": 118}, None),
        (Kernel(stack=0), {"abi": 7, "toolkit": 118}, 0),
    ],
)
def test_a_stack_is_not_a_spill(kernel, options, spills):
    assert only(cubin([kernel], **options))[1].spills == spills


def test_an_unbounded_or_unrecorded_stack_is_unknown():
    _, kernel = only(cubin([Kernel(stack=nv.UNBOUNDED_STACK)]))
    assert (kernel.private_bytes, kernel.launch.dynamic_stack) == (None, True)
    assert only(cubin([Kernel(stack=None)]))[1].private_bytes is None


@pytest.mark.parametrize("abi", [7, 8])
def test_launch_facts(abi):
    declared = Kernel(barriers=3, max_threads=(32, 4, 2), cluster=(2, 1, 1))
    launch = only(cubin([declared], abi=abi))[1].launch
    assert (launch.barriers, launch.max_threads, launch.cluster_shape) == (3, 256, (2, 1, 1))


def test_each_fact_points_at_its_bytes():
    data = cubin([Kernel(registers=41, stack=72)])
    sources = only(data)[1].sources

    def at(location):
        return data[location.offset : location.offset + location.size]

    assert at(sources.registers) == nv.words_record(nv.REGCOUNT, 1, 41)
    assert at(sources.private) == nv.words_record(nv.MIN_STACK_SIZE, 1, 72)
    assert SECOND in at(sources.parameters)
    assert struct.unpack_from("<Q", at(sources.shared), 32) == (1056,)


@pytest.mark.parametrize("name", [*fixtures.names("cuda/"), "libexample.so"])
def test_compiled_kernels_equal_cuobjdump(name):
    report = read(fixtures.path(name))
    ours = [kernel for kernel in report.kernels if kernel.representation == "cuda-elf-metadata"]
    expected = [kernel for kernel in fixtures.kernels(name) if kernel["kind"] == "cubin"]
    assert sorted(
        (
            k.target.rstrip("f"),
            k.name,
            k.registers.physical,
            k.shared_bytes,
            k.private_bytes or 0,
            ranges(k),
        )
        for k in ours
    ) == sorted(
        (
            # cuobjdump does not see the `f` of a bare cubin.
            *(
                k["target"].rstrip("f"),
                k["name"],
                k["registers"],
                k["shared_bytes"],
                k["private_bytes"] or 0,
            ),
            [tuple(each) for each in k["parameters"]],
        )
        for k in expected
    )
    assert sorted(k.constant_banks[0].size for k in ours) == sorted(
        k["constant0_bytes"] for k in expected
    )


def test_relocatable_code_is_marked():
    def marks(name):
        return [row.relocatable for row in read(fixtures.path(name)).objects if row.kind == "cubin"]

    assert marks("cuda/rdc.cubin") == [True]
    assert set(marks("cuda/rdc.o")) == {True}
    assert set(marks("cuda/librdc.so")) == {True, False}
    loaded_as_et_rel = nv.library(nv.fatbin(nv.cubin_entry(cubin(relocatable=True))))
    assert not any(row.relocatable for row in read(loaded_as_et_rel).objects)


@pytest.mark.parametrize("abi", [7, 8])
def test_a_truncated_bare_cubin_is_an_error_in_an_inventory_too(abi):
    with pytest.raises(gpuobj.MalformedError, match="truncated"):
        read(cubin(abi=abi)[:-200], "inventory")


def test_a_shared_section_goes_by_its_name_and_two_that_differ_are_unknown():
    section = elf.Section(".nv.shared.add_one", bytes(2048), info=".text.add_one")
    assert only(cubin([Kernel(shared=0)], extra_sections=[section]))[1].shared_bytes == 2048
    second = elf.Section(section.name, type=elf.SHT_NOBITS, size=2048, info=section.info)
    row, kernel = only(cubin(extra_sections=[second]))
    assert (kernel.shared_bytes, row.inspection) == (None, "partial")


def test_spills_count_through_calls_and_once_each():
    functions = [
        Kernel("caller", stack=64, spills=1),
        Kernel("bystander", stack=64),
        Kernel("middle", entry=False, spills=2),
        Kernel("recursive", entry=False, spills=4),
    ]
    direct, by_pointer = [(0, -1), (1, 3), (1, 4), (3, 4), (4, 4)], [(0, -2), (2, 3)]
    pairs = b"".join(struct.pack("<ii", *pair) for pair in direct + by_pointer)
    data = cubin(functions, extra_sections=[elf.Section(".nv.callgraph", pairs, 0x70000001)])
    assert [kernel.spills for kernel in read(data).kernels] == [7, 0]


SPILLING_CALLEE = """
__device__ __noinline__ void shuffle(float* p) {
  float v[64];
  for (int i = 0; i < 64; i++) v[i] = p[i * threadIdx.x];
  __syncthreads();
  for (int i = 0; i < 64; i++) p[i] = v[i] * v[63 - i];
}
__global__ void caller(float* p) { shuffle(p); }
"""


@pytest.mark.oracle
def test_spills_of_a_linked_callee_equal_the_marks_that_nvdisasm_shows(tmp_path):
    (tmp_path / "k.cu").write_text(SPILLING_CALLEE)
    ptx_options = ["-arch=sm_80", "-rdc=true", "-maxrregcount=32", "-cubin"]
    oracles.run("nvcc", *ptx_options, "k.cu", "-o", "k.cubin", cwd=tmp_path)
    oracles.run("nvlink", "-arch=sm_80", "k.cubin", "-o", "linked.cubin", cwd=tmp_path)
    marks = oracles.run("nvdisasm", "-c", tmp_path / "linked.cubin").count("SpillRefill")
    assert only(tmp_path / "linked.cubin")[1].spills == marks > 0


def test_records_in_sections_of_the_type_progbits():
    other = elf.Section(".nv.information", b"\xff" * 8)
    data = cubin(
        [Kernel(stack=16)], sm=21, abi=7, info_type=elf.SHT_PROGBITS, extra_sections=[other]
    )
    row, kernel = only(data)
    assert (row.target, row.inspection) == ("sm_21", "complete")
    assert (ranges(kernel), kernel.private_bytes) == ([(0, 8), (8, 4)], 16)
