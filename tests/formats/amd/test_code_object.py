import msgspec
import pytest

from tests.builders import amd, elf
from tests.builders.amd import Kernel, argument, code_object
from tests.formats.amd.helpers import bytes_at, code, codes, names, of_kind, read

pack = msgspec.msgpack.encode
EXTENSION = msgspec.msgpack.Ext(1, b"x")


def only_kernel(kernel, **options):
    report = read(code_object([kernel], **options))
    (found,) = report.kernels
    return found, code(report).inspection


@pytest.mark.parametrize("version", [3, 4, 5, 6])
def test_the_reference_kernel(version):
    data = code_object(version=version)
    report = read(data)
    (kernel,) = report.kernels
    assert (kernel.name, kernel.symbol) == ("add_one", "add_one.kd")
    assert (kernel.representation, kernel.target) == ("amdgpu-metadata", "gfx900")
    assert [(p.offset, p.size, p.kind) for p in kernel.parameters] == [
        (0, 8, "global_buffer"),
        (8, 4, "by_value"),
    ]
    assert (kernel.parameter_count, kernel.parameter_bytes, kernel.parameter_align) == (2, 12, 8)
    assert (kernel.shared_bytes, kernel.static_shared_bytes, kernel.private_bytes) == (32, 32, 0)
    assert msgspec.structs.astuple(kernel.registers) == (None, 10, 4, None, None)
    assert (kernel.spills, kernel.code_bytes, kernel.limitations) == (0, 64, [])
    assert code(report).producer.code_object_version == version
    assert code(report).inspection == "complete"


def test_each_kernel_points_at_its_own_metadata_and_descriptor():
    kernels = [Kernel(f"k{n}", shared=n + 1) for n in range(20)]
    data = code_object(kernels)
    for built, kernel in zip(kernels, read(data).kernels, strict=True):
        assert msgspec.msgpack.decode(bytes_at(data, kernel.location)) == built.metadata()
        assert kernel.sources.registers == kernel.location
        assert kernel.location.section_name == ".note"
        assert bytes_at(data, kernel.descriptor.location)[0] == built.shared


def test_a_bare_object_has_its_target_in_the_inventory_and_no_digest():
    data = code_object(target="gfx90a:xnack+")
    listed = code(read(data, "inventory"))
    assert (listed.target, listed.sha256, listed.inspection) == ("gfx90a:xnack+", None, "inventory")
    for selector in ("gfx90a", "amdgcn-amd-amdhsa--gfx90a:xnack+"):
        assert names(read(data, targets=[selector])) == ["add_one"]
    assert names(read(data, targets=["gfx900"])) == []


@pytest.mark.parametrize(
    ("target", "version", "expected"),
    [
        ("gfx940:sramecc+:xnack-", 5, "gfx940:sramecc+:xnack-"),
        ("gfx90a", 4, "gfx90a"),
        ("gfx906", 3, "gfx906"),
        ("gfx11-generic", 6, "gfx11-generic"),
    ],
)
def test_the_header_gives_the_target_when_no_note_does(target, version, expected):
    entry = code(read(code_object(target=target, version=version, triple="")))
    assert (entry.target, entry.payload_target) == (expected, expected)
    assert entry.producer.generic_version == (1 if "generic" in target else None)


def test_an_unknown_processor_is_named_by_the_note_or_not_at_all():
    named = code_object(flags=0xFE, triple="amdgpu14.00-amd-amdhsa-unknown-gfx1400")
    assert code(read(named, "inventory")).target == "gfx1400"
    assert code(read(named)).inspection == "complete"
    report = read(code_object(flags=0xFE, triple=""))
    assert (code(report).target, code(report).inspection) == (None, "partial")
    assert names(report) == ["add_one"]


def test_a_note_for_another_processor_than_the_header():
    entry = code(read(code_object(triple="amdgcn-amd-amdhsa--gfx1100")))
    assert (entry.inspection, codes(entry)) == ("partial", ["metadata-conflict"])


def test_every_note_is_read_and_foreign_ones_are_skipped():
    foreign = elf.note("GNU", 32, b"\xc1") + elf.note("AMDGPU", 33, b"\xc1")
    kernels = [Kernel("a"), Kernel("b"), Kernel("c")]
    report = read(code_object(kernels, note_per_kernel=True, extra_notes=foreign))
    assert (names(report), code(report).inspection) == (["a", "b", "c"], "complete")


def test_no_kernels_is_complete_but_no_note_is_not():
    assert code(read(code_object([]))).inspection == "complete"
    entry = code(read(code_object(notes=b"")))
    assert (entry.inspection, codes(entry)) == ("partial", ["kernel-coverage-unknown"])


def kernel_note(**keys):
    return amd.metadata_note([Kernel("bad", keys={f".{k}": v for k, v in keys.items()})])


BAD_NOTES = {
    "truncated": (amd.TRUNCATED_NOTE, "malformed"),
    "invalid": (amd.INVALID_MSGPACK_NOTE, "malformed"),
    "extension as a kernel": (amd.EXTENSION_NOTE, "unsupported"),
    "extension as the note": (amd.raw_note(pack(EXTENSION)), "unsupported"),
    "extension as a value": (kernel_note(vgpr_count=EXTENSION), "unsupported"),
    "extension beside the kernels": (
        amd.raw_note(pack({"amdhsa.kernels": [], "x": [EXTENSION]})),
        "unsupported",
    ),
    "deep": (amd.raw_note(b"\x81\xa1x" + b"\x91" * 200_000 + b"\0"), "malformed"),
    "four billion kernels": (
        amd.raw_note(b"\x81\xaeamdhsa.kernels\xdd\xff\xff\xff\xff"),
        "capacity",
    ),
    "not a map": (amd.raw_note(pack([1, 2])), "malformed"),
    "no list of kernels": (amd.raw_note(pack({})), "malformed"),
    "wrong type": (kernel_note(vgpr_count="many"), "malformed"),
    "negative": (kernel_note(vgpr_count=-1), "malformed"),
    "beyond JSON": (kernel_note(vgpr_count=1 << 53), "malformed"),
    "no name": (kernel_note(name=None), "malformed"),
    "name not UTF-8": (kernel_note().replace(b"bad", b"\xff\xff\xff"), "malformed"),
}


@pytest.mark.parametrize("fault", BAD_NOTES)
def test_a_bad_note_keeps_the_earlier_kernels(fault):
    note, status = BAD_NOTES[fault]
    data = code_object(extra_notes=note)
    for report in (read(data), read(amd.bundle({amd.bundle_id("gfx900"): data}))):
        assert (names(report), code(report).inspection) == (["add_one"], status)
        assert report.coverage.payloads == "partial"


@pytest.mark.parametrize("fault", BAD_NOTES)
def test_a_bad_note_does_not_hide_the_target_from_an_inventory(fault):
    entry = code(read(code_object(notes=BAD_NOTES[fault][0]), "inventory"))
    assert (entry.target, entry.inspection) == ("gfx900", "inventory")


def test_a_bad_kernel_or_note_does_not_cost_the_later_ones():
    kernels = [Kernel("bad", keys={".sgpr_count": []}), Kernel("good")]
    notes = amd.INVALID_MSGPACK_NOTE + amd.metadata_note(kernels)
    report = read(code_object(kernels, notes=notes))
    assert (names(report), codes(code(report))) == (["good"], ["malformed", "malformed"])


def test_endless_faults_give_few_limitations():
    entry = code(read(code_object(notes=amd.raw_note(pack({"amdhsa.kernels": [0] * 100_000})))))
    assert entry.inspection == "malformed"
    assert len(entry.limitations) < 50


def test_notes_over_the_limit_are_not_read():
    report = read(
        code_object(extra_notes=elf.note("GNU", 1, bytes(2000))), limits={"note_bytes": 1000}
    )
    assert (names(report), code(report).inspection) == ([], "capacity")
    assert code(report).target == "gfx900"


def test_records_are_counted_across_notes():
    kernels = [Kernel(f"k{n}") for n in range(50)]
    data = code_object(kernels, note_per_kernel=True, symbol_table=False)
    report = read(data, limits={"records": 40})
    assert code(report).inspection == "capacity"
    assert 0 < len(report.kernels) < 40


def test_aliased_note_sections_are_read_once():
    note = amd.metadata_note([Kernel()])
    sections = [elf.Section(".note", note * 2, elf.SHT_NOTE)]
    sections += [elf.Section(".alias", type=elf.SHT_NOTE, alias_of=1) for _ in range(1000)]
    sections.append(elf.Section(".part", type=elf.SHT_NOTE, alias_of=1, size=len(note)))
    data = elf.elf(sections, machine=elf.EM_AMDGPU, os_abi=64, abi_version=3, flags=0x2C)
    report = read(data, limits={"note_bytes": 3 * len(note)})
    assert (len(report.kernels), code(report).inspection) == (2, "complete")


@pytest.mark.parametrize(
    ("data", "status"),
    [(code_object(section_table=False), "partial"), (code_object()[:-100], "malformed")],
    ids=["stripped", "cut off"],
)
def test_without_a_section_table_the_segments_give_the_notes(data, status):
    report = read(amd.bundle({amd.bundle_id("gfx900"): data}))
    (kernel,) = report.kernels
    assert (kernel.parameter_count, kernel.code_bytes, kernel.descriptor) == (2, None, None)
    assert code(report).inspection == status


def test_hidden_arguments_and_padding():
    arguments = [
        argument(0, 1, name="flag", type_name="char"),
        argument(8, 8, "global_buffer"),
        argument(24, 8, "hidden_not_yet_invented"),
    ]
    kernel, _ = only_kernel(Kernel(arguments=arguments, kernarg_bytes=64))
    assert [(p.hidden, p.padding_after) for p in kernel.parameters] == [
        (False, 7),
        (False, 8),
        (True, 32),
    ]
    assert (kernel.parameters[0].name, kernel.parameters[0].type) == ("flag", "char")
    assert (kernel.parameter_count, kernel.parameter_bytes) == (3, 64)


def test_kernels_with_the_same_arguments_keep_their_own_area_and_list():
    kernels = [Kernel("a"), Kernel("b"), Kernel("c", kernarg_bytes=16)]
    a, b, c = read(code_object(kernels)).kernels
    assert [k.parameters[-1].padding_after for k in (a, b, c)] == [0, 0, 4]
    assert a.parameters is not b.parameters


@pytest.mark.parametrize(
    ("arguments", "area", "count"), [(None, 24, None), (None, 0, 0), ([], 0, 0)]
)
def test_the_arguments_may_be_absent(arguments, area, count):
    kernel, status = only_kernel(Kernel(arguments=arguments, kernarg_bytes=area))
    assert (kernel.parameter_count, kernel.parameter_bytes, status) == (count, area, "complete")
    assert codes(kernel) == (["not-recorded"] if count is None else [])


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ([argument(0, 8), argument(4, 4)], "partial"),
        ([argument(8, 8)], "partial"),
        ([{".size": 4}], "partial"),
        ([argument("first", 4)], "malformed"),
        ([EXTENSION], "unsupported"),
    ],
)
def test_bad_arguments_cost_only_themselves(arguments, status):
    kernel, found = only_kernel(Kernel(arguments=arguments, kernarg_bytes=12))
    assert (found, kernel.registers.vgpr) == (status, 4)
    assert kernel.limitations


def test_missing_counts_are_unknown():
    kernel, status = only_kernel(Kernel(vgpr_spills=None, code_bytes=0, keys={".new": {"a": [1]}}))
    assert (kernel.spills, kernel.sgpr_spills, kernel.code_bytes) == (None, 0, None)
    assert (codes(kernel), status) == (["spills-unknown", "not-recorded"], "complete")
    kernel, status = only_kernel(Kernel(keys={".vgpr_count": None}))
    assert (kernel.registers.vgpr, codes(kernel), status) == (None, ["metadata-missing"], "partial")


def test_spills_and_launch_facts():
    keys = {
        ".reqd_workgroup_size": [8, 4, 2],
        ".cluster_dims": [2, 1, 1],
        ".uses_dynamic_stack": True,
    }
    kernel, _ = only_kernel(Kernel(sgpr_spills=3, vgpr_spills=5, max_workgroup=64, keys=keys))
    assert (kernel.spills, kernel.sgpr_spills, kernel.vgpr_spills) == (8, 3, 5)
    launch = kernel.launch
    assert (launch.max_threads, launch.wavefront_size, launch.dynamic_stack) == (64, 64, True)
    assert (launch.required_block, launch.cluster_shape) == ((8, 4, 2), (2, 1, 1))


@pytest.mark.parametrize("extended", [False, True])
@pytest.mark.parametrize(
    ("target", "options", "allocated", "wgp_mode"),
    [
        ("gfx900", {"vgpr": 9}, 12, None),
        ("gfx90a", {"vgpr": 67, "agpr": 3, "allocated_vgprs": 104}, 104, None),
        ("gfx1100", {"vgpr": 9, "wavefront": 32, "wgp_mode": True}, 16, True),
        ("gfx1100", {"vgpr": 9}, 12, False),
    ],
)
def test_the_descriptor(target, options, allocated, wgp_mode, extended):
    kernel, status = only_kernel(Kernel(**options), target=target, extended_numbering=extended)
    assert (kernel.registers.vgpr, kernel.registers.agpr) == (options["vgpr"], options.get("agpr"))
    assert kernel.descriptor.allocated_vgprs == allocated
    assert (kernel.descriptor.workgroup_processor_mode, status) == (wgp_mode, "complete")


def test_a_descriptor_conflicts_by_its_shared_size_but_not_by_a_kernarg_size_of_zero():
    assert only_kernel(Kernel(shared=0, descriptor=bytes(64)))[1] == "complete"
    kernel, status = only_kernel(Kernel(descriptor=bytes(64)))
    assert (kernel.shared_bytes, codes(kernel), status) == (32, ["metadata-conflict"], "partial")


def test_a_descriptor_outside_its_section():
    kernel, status = only_kernel(Kernel(descriptor=bytes(8)))
    assert (kernel.descriptor, status) == (None, "malformed")


@pytest.mark.parametrize("analysis", ["inventory", "kernels"])
@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"os_abi": amd.OSABI_MESA}, "Mesa"),
        ({"bits": 32}, "R600"),
    ],
)
def test_other_runtimes_are_named(options, name, analysis):
    report = read(code_object(**options), analysis)
    assert (code(report).inspection, report.kernels) == ("unsupported", [])
    assert name in code(report).limitations[0]


def test_the_scan_finds_a_whole_object():
    payload = code_object()
    data = elf.host({".rodata": b"before" + payload + b"after"})
    (found,) = of_kind(read(data), "amdgpu")
    assert (found.found_by, bytes_at(data, found.location)) == ("scan", payload)
