"""The PTX reader, on text whose facts are written in the test or confirmed by ptxas."""

import random

import pytest

from gpuobj.binary.region import MemoryStore, Region
from gpuobj.formats.base import Context, Identity, PtxText
from gpuobj.formats.needs import Needs
from gpuobj.formats.nvidia.ptx import PTX
from gpuobj.formats.nvidia.ptx.symbols import ptx_symbols
from gpuobj.model.errors import CapacityError, MalformedError, UnsupportedError
from gpuobj.model.kernel import Kernel, Launch
from gpuobj.model.limitations import status_of
from gpuobj.model.limits import Limits
from gpuobj.model.report import Producer
from tests import oracles
from tests.builders.nvidia import REFERENCE_ENTRY, ptx


def read(data, records=10**6, **context):
    assert PTX.sniff(Region.of(data))
    return PTX.read(Region.of(data), Context(Limits(records=records), **context))


def kernels(data, **options):
    return [each for each in read(data, **options) if isinstance(each, Kernel)]


def kernel(entry):
    """The one kernel of `entry`, which must leave its neighbours intact."""
    before, found, after = kernels(ptx(f".entry a {{}}\n{entry}\n.entry z {{}}"))
    assert (before.name, after.name) == ("a", "z")
    assert before.limitations == after.limitations == []
    return found


def codes(findings):
    return [each.code for each in findings if isinstance(each, str)]


def status(found):
    return status_of(found.limitations, "complete")


def layout(found):
    return [(each.offset, each.size) for each in found.parameters]


def cut(data, location):
    return data[location.offset : location.offset + location.size]


SAVED_AS = {
    "plain": ptx(),
    "spaces": b" " * 70 * 1024 + ptx(),
    "block-comment": b"/*" + b"*x" * 35 * 1024 + b"*/" + ptx(),
    "line-comment": b"//" + b"x" * 70 * 1024 + b"\n" + ptx(),
    "many-comments": "// é\n".encode() * 14_000 + ptx(),
    "bom": b"\xef\xbb\xbf" + ptx(),
    "crlf": b"// c\r\n" + ptx().replace(b"\n", b"\r\n"),
    "cr": b"// c\r" + ptx().replace(b"\n", b"\r"),
    "tabs": ptx().replace(b" ", b"\t"),
    "one-line": ptx().replace(b"\n", b" "),
    "nul": ptx() + b"\0",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_reference_kernel_however_it_is_saved(form):
    data = SAVED_AS[form]
    identity, _, text, found = read(data)
    assert identity == Identity("sm_90", Producer(ptx_isa="8.0"))
    assert text.text.encode() == data
    assert (found.name, found.symbol, found.limitations) == ("add_one", "add_one", [])
    assert [(p.name, p.type) for p in found.parameters] == [("output", ".u64"), ("value", ".u32")]
    assert layout(found) == [(0, 8), (8, 4)]
    assert (found.parameter_count, found.parameter_bytes, found.parameter_align) == (2, 12, 8)
    assert (found.shared_bytes, found.static_shared_bytes) == (32, 32)
    assert [(r.type, r.count) for r in found.registers.virtual] == [(".b32", 4), (".b64", 3)]
    assert found.registers.physical is None
    assert cut(data, found.location).split() == REFERENCE_ENTRY.encode().split()
    sources = found.sources
    assert b" ".join(cut(data, sources.shared).split()) == b".shared .align 4 .b8 scratch[32];"
    assert b" ".join(cut(data, sources.registers).split()) == b".reg .b32 %r<4>; .reg .b64 %rd<3>;"
    assert cut(data, sources.parameters) == data[data.index(b"(") : data.index(b")") + 1]


@pytest.mark.parametrize("comment", [b"/**/", b"//\n"])
def test_comments_that_straddle_a_read(comment):
    for spaces in range(1010, 1030):
        assert PTX.sniff(Region.of(b" " * spaces + comment + ptx()))
    for length in range(1010, 1030):
        assert PTX.sniff(Region.of(comment[:2] + b"x" * length + comment[2:] + ptx()))


@pytest.mark.parametrize(
    "text",
    [
        *(b"", b" \n", b"/", b"/* open", b"// only", b'.version "01.01"', b".version 1.0 of mine"),
        *(b"import os\n" + ptx(), b"/* x */ #pragma once\n" + ptx(), b"/*" + ptx() + b"*/"),
        "// notes\nplain".encode("utf-16"),
    ],
)
def test_other_text_is_not_claimed(text):
    assert not PTX.sniff(Region.of(text))


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["UTF-16LE", "UTF-16BE", "UTF-32LE"])
def test_wide_text_is_refused_with_the_remedy(mark, encoding):
    with pytest.raises(UnsupportedError, match=f"{encoding}.*save it as UTF-8"):
        next(read((mark + ptx().decode()).encode(encoding)))


def test_latin_1_costs_only_the_text():
    data = ptx() + b"// caf\xe9\n"
    assert kernels(data) == kernels(ptx())
    assert codes(read(data)) == ["ptx-not-utf8"]
    assert not any(isinstance(each, PtxText) for each in read(data))
    assert codes(read(data, needs=Needs(ptx_text=False))) == []


def test_a_cut_after_the_comment_that_announces_a_kernel():
    with pytest.raises(MalformedError, match="announces"):
        kernels(ptx(".entry a {}\n\t// .globl\tb\n"))


def test_without_resources_the_names_and_places_are_the_same():
    bodies = [
        "{ // }\n}",
        '{ .pragma "}/*"; {{ }} }',
        "{ /* { */ .reg .b32 r; a / b; {\n}\n}",
        "{}",
    ]
    data = ptx("".join(f".entry k{n}() {each} .func f{n} {each}" for n, each in enumerate(bodies)))
    quick = kernels(data, needs=Needs(resources=False))
    assert [(k.name, k.location) for k in quick] == [(k.name, k.location) for k in kernels(data)]
    assert {(k.shared_bytes, k.registers.virtual) for k in quick} == {(None, None)}
    assert len(quick) == len(bodies)


def test_up_to_version_1_3_the_parameters_are_in_the_body():
    body = ".entry k { .param .u32 a; /* .param .u8 c; */ .param .u64 b; ld.param.u32 r, [a]; }"
    [old] = kernels(ptx(body, target="sm_10", version="1.3"))
    assert (layout(old), [p.name for p in old.parameters]) == ([(0, 4), (8, 8)], ["a", "b"])
    # From then on, such declarations are the arguments of a call.
    assert kernels(ptx(body))[0].parameters == []


def test_nuls():
    assert PtxText(ptx().decode()) in read(ptx() + bytes(5), padded=True)
    assert codes(read(ptx() + b"\0" + ptx())) == ["unrecognised-bytes"]


@pytest.mark.parametrize("target", ["sm_90a", "sm_90a, debug", "texmode_independent,/**/sm_90a"])
def test_the_identity_needs_only_the_start(target):
    class OnlyTheStart(MemoryStore):
        def read(self, start, size):
            assert start + size < 8192
            return super().read(start, size)

    data = ptx(REFERENCE_ENTRY * 100, target=target)
    region = Region(OnlyTheStart(data), 0, len(data))
    (identity,) = PTX.read(region, Context(Limits(), identity_only=True))
    assert identity.target == "sm_90a"


def test_a_missing_target_keeps_the_kernels():
    data = b".version 8.0\n.entry k {}"
    assert (codes(read(data)), len(kernels(data))) == (["target-unknown"], 1)


def test_work_that_nobody_needs_is_left_out():
    _, found = read(ptx(), needs=Needs(details=False, sources=False, ptx_text=False))
    assert (found.shared_bytes, found.parameter_count, found.sources.shared) == (32, None, None)


@pytest.mark.parametrize(
    ("body", "rows"),
    [
        ("", []),
        (".reg .b32 r0, r1, %r<4>, %s<8>;", [(".b32", 14)]),
        (f".reg .b32 {', '.join(f'r{n}' for n in range(65))};", [(".b32", 65)]),
        (".reg .b32 %r[4]; .reg.pred p;", [(".b32", None), (".pred", 1)]),
        (f".reg .b32 %r<{2**53 - 1}>;", [(".b32", 2**53 - 1)]),
        (f".reg .b32 %r<{2**53 - 1}>, x;", [(".b32", None)]),
        pytest.param(f".reg .b32 %r<{'9' * 100_000}>;", [(".b32", None)], id="digits"),
        (".reg .v4 .f32 v, /* ; , */ w;", [(".v4 .f32", 2)]),
        ("L: .reg .b16 h; { mov.b32 r, {h, h}; { .reg .b8 c; } }", [(".b16", 1), (".b8", 1)]),
        (".loc 1 2 3, function_name $L, inlined_at 1 2 3\n.reg .b16 h;", [(".b16", 1)]),
        ('#line 3 "a.cu"\n.reg .b16 h;\n.target sm_90\n.reg .b8 c;', [(".b16", 1), (".b8", 1)]),
        ("p: .callprototype (.reg .b32 _) _ (.reg .b32 _); // .reg .b32 r;\n", []),
    ],
)
def test_registers(body, rows):
    found = kernel(f".entry k {{ {body} }}")
    assert [(row.type, row.count) for row in found.registers.virtual] == rows
    assert status(found) == ("partial" if any(n is None for _, n in rows) else "complete")


@pytest.mark.parametrize(
    ("body", "size"),
    [
        (".shared .f32 s[4][0x8], t; .shared .v2 .b64 u[010];", 128 + 4 + 128),
        (".align 4 .shared .b8 s[4];", 4),
        ("ld.shared.u32 r, [s]; ld .shared .b32 r, [s]; st.shared::cta.u32 [s], r;", 0),
        (".shared .b8 s[];", None),
        (".shared .b8 t[4]; .extern .shared .b8 s[];", None),
        (".shared .b7 s[4];", None),
    ],
)
def test_shared_bytes(body, size):
    found = kernel(f".shared .b8 outside[64];\n.entry k {{ {body} }}")
    assert found.shared_bytes == found.static_shared_bytes == size
    assert status(found) == ("partial" if size is None else "complete")


@pytest.mark.parametrize(
    "entry",
    [
        ".entry k$1 { }",
        ".entry k$1() { }",
        ".entry k$1 .maxntid 1 { }",
        ".weak .entry k$1(/* .param .u32 x */){}",
        ".visible .entry k$1(.param .u32 x);\n.visible .entry k$1 { }",
        '.entry k$1 .pragma "nounroll", "{"; { .pragma "}"; }',
        '// .entry no {\n/* .entry no { */ .file 1 "C:\\.entry {\\"\n.entry k$1 { /* } */ }',
        ".global .b8 t[2][1] = {{1}, {2}};\n.section .debug_info { .b8 1 }\n.entry k$1 { }",
        ".func (.reg .b32 r) f(.param .b32 x) { { .reg .b32 y; } }\n.entry k$1 { }",
        pytest.param(".entry k$1 " + "{ " * 20_000 + "}" * 20_000, id="deep"),
    ],
)
def test_traps_around_a_kernel_without_parameters(entry):
    found = kernel(entry)
    assert (found.name, found.parameter_count, found.parameter_bytes) == ("k$1", 0, 0)
    assert (found.registers.virtual, found.limitations) == ([], [])


# Each follows one byte; ptxas confirms them below.
LAYOUTS = {
    ".param .u64 .ptr .global p": [(8, 8)],
    ".param .u64 .ptr .align 1 p": [(8, 8)],
    ".param .u64 .ptr.shared.align 64 p": [(8, 8)],
    ".param .u32 .align 16 p": [(4, 4)],
    ".param .align 2 .u32 p": [(4, 4)],
    ".align 16 .param .u32 p": [(16, 4)],
    ".param .align 16 .align 8 .u8 p": [(16, 1)],
    ".param .align 8 .b8 p[0x10], .param .b8 q[010]": [(8, 16), (24, 8)],
    ".param .f16 p, .param .b128 q": [(2, 2), (16, 16)],
    ".param .texref t, .param .u8 p": [(None, 0), (4, 1)],
}


@pytest.mark.parametrize("listed", LAYOUTS)
def test_parameter_layout(listed):
    found = kernel(f".entry k(.param .u8 first, {listed}) {{ }}")
    assert layout(found) == [(0, 1), *LAYOUTS[listed]]
    assert (found.parameter_bytes, status(found)) == (sum(LAYOUTS[listed][-1]), "complete")


@pytest.mark.oracle
def test_ptxas_lays_parameters_out_the_same(tmp_path):
    entries = (f".entry k{n}(.param .u8 first, {p}) {{ ret; }}\n" for n, p in enumerate(LAYOUTS))
    data = ptx("".join(entries), version="8.3")
    (tmp_path / "in.ptx").write_bytes(data)
    oracles.run("ptxas", "-arch=sm_90", "in.ptx", "-o", "out.cubin", cwd=tmp_path)
    assert oracles.cubin_parameters((tmp_path / "out.cubin").read_bytes()) == {
        found.name: [[0xFFFF if at is None else at, size] for at, size in layout(found)]
        for found in kernels(data)
    }


def test_padding():
    found = kernel(".entry k(.param .u8 a, .param .u64 b) { }")
    assert [each.padding_after for each in found.parameters] == [7, 0]


@pytest.mark.parametrize(
    "odd",
    [
        *(".odd .u32 p", ".u32 .odd p", ".v2 .u32 p", ".pred p", ".align 3 .b8 p"),
        *(".b8 p[]", ".b8 p[2][2]", ".b8 p[(1+1)]"),
    ],
)
def test_an_unknown_parameter_hides_only_what_depends_on_it(odd):
    found = kernel(f".entry k(.param .u32 a, .param {odd}, .param .u16 z) {{ }}")
    assert layout(found) == [(0, 4), (None, None), (None, 2)]
    assert (found.parameter_count, found.parameter_bytes, status(found)) == (3, None, "partial")


def test_wide_alignment_depends_on_the_target():
    found = kernel(".entry k(.param .u32 a, .param .align 64 .b8 s[64]) { }")
    assert (layout(found), found.parameter_align) == ([(0, 4), (None, 64)], 64)
    assert (codes(found.limitations), status(found)) == (["offsets-target-dependent"], "complete")


def test_launch_directives():
    directives = """.maxntid 16, 4, 2 .minnctapersm 2 // .maxnreg 1
        .maxnreg 0x40 .reqntid 32, 2 .explicitcluster .reqnctapercluster 2 .maxclusterrank 8"""
    assert kernel(f".entry k() {directives} {{ }}").launch == Launch(
        128, (32, 2, 1), 2, 64, (2, 1, 1), 8
    )
    unread = kernel(".entry k .maxntid 1, 2, 3, 4 { }")
    assert (unread.launch, status(unread)) == (Launch(), "partial")


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (".entry k { ret;", "ends inside the kernel k"),
        (".entry k(.param .u32", "truncated"),
        (".visible .ent", "truncated"),
        (".func f { {", "truncated"),
        ("}", "line 5"),
        (".entry k { /*", "comment on line 5"),
        ('.file 1 "', "string on line 5"),
        pytest.param("/* " * 300_000, "comment", id="open-comments"),
        pytest.param(".entry k " + "{" * 10**6, "truncated", id="open-braces"),
    ],
)
def test_broken_text_costs_nothing_already_read(tail, cause):
    findings = read(ptx(".entry a {} " + tail))
    _, _, text, first = (next(findings) for _ in range(4))
    assert (text.text.endswith(tail), first.name) == (True, "a")
    with pytest.raises(MalformedError, match=cause):
        next(findings)


@pytest.mark.parametrize(
    "body",
    [
        ".entry k {}" * 11,
        ".entry k {" + ".reg .b32 r;" * 10 + "}",
        ".entry k { .reg .b32 r" + ", r" * 10 + "; }",
        ".entry k(.param .u8 p" + ", .param .u8 p" * 9 + ") {}",
    ],
)
def test_the_record_limit(body):
    assert kernels(ptx(body), records=11)
    with pytest.raises(CapacityError, match="records=10"):
        kernels(ptx(body), records=10)


@pytest.mark.parametrize(
    ("entry", "records"),
    [(".entry k {}", 1), (".entry k() {}", 2), (REFERENCE_ENTRY, 6)],
    ids=["bare", "empty-list", "reference"],
)
def test_too_many_records_are_refused_before_any_kernel_is_made(entry, records):
    assert len(kernels(ptx(entry * 50), records=50 * records)) == 50
    with pytest.raises(CapacityError):
        next(e for e in read(ptx(entry * 50), records=50 * records - 1) if isinstance(e, Kernel))


def test_too_many_symbols_are_refused_before_any_is_made():
    text = Region.of(ptx(".global .b32 v;\n.func f {}\n" * 10))
    assert len(list(ptx_symbols(text, Limits(records=20)))) == 20
    with pytest.raises(CapacityError):
        next(ptx_symbols(text, Limits(records=19)))


def test_keywords_that_declare_nothing_of_a_kernel_are_no_records():
    idle = '/* .entry */ // .reg\n .pragma ".entry .func"; ld.shared.u32 %r, [s];\n' * 9
    function = ".func f(.param .u8 a, .param .u8 b) {" + ".reg .b32 r;" * 9 + "}"
    entry = f".entry k(.param .u64 .ptr .shared p) {{ {idle} ld.global.u8 %r, [p]; }}"
    text = ptx(".entry k(.param .u64 .ptr .shared p);" * 3 + entry + function)
    assert len(kernels(text, records=2)) == 1


@pytest.mark.parametrize("identity_only", [False, True])
def test_only_an_explicit_address_size_of_32_is_noted(identity_only):
    narrow, silent = (ptx().replace(b".address_size 64", to) for to in (b".address_size 32", b""))
    assert codes(read(narrow, identity_only=identity_only)) == ["address-size-32"]
    assert codes(read(silent, identity_only=identity_only)) == []
    assert codes(read(ptx(), identity_only=identity_only)) == []


@pytest.mark.parametrize(
    "targets", ["sm_80\n.target sm_90", "sm_100\n.target sm_90", "sm_100, sm_90, debug"]
)
def test_the_last_of_several_targets_counts(targets, tmp_path):
    source = tmp_path / "k.ptx"
    source.write_bytes(ptx(target=targets, version="8.8"))
    assert next(read(source.read_bytes())).target == "sm_90"
    source.write_bytes(source.read_bytes().replace(b", debug", b""))
    oracles.run("ptxas", "-arch=sm_90", source, "-o", tmp_path / "k.cubin")


def test_both_ways_through_a_body_agree():
    dice = random.Random(1)
    lines = ["add.u32 a, b, c;"] * 200 + ["{ a; }", "// note", '.pragma "x";'] * 20
    lines += ["// }", '// "', "/* }\n*/", '.pragma "}\n//";', "a / b;", "x; " * 6000]
    # An empty line and a brace are how compilers end a function.
    lines += ["", "{\n\n}", "/*\n\n} */", '.pragma "\n\n}";']

    def block(depth):
        inner = (
            block(depth - 1) if depth and dice.random() < 0.02 else dice.choice(lines)
            for _ in range(dice.randrange(200))
        )
        return "{\n" + "\n".join(inner) + "\n}"

    bodies = [f".entry k{n} {block(2)}" for n in range(60)]
    data = ptx("\n".join(bodies))
    found = kernels(data, needs=Needs(resources=False))
    assert [cut(data, each.location).decode() for each in found] == bodies
