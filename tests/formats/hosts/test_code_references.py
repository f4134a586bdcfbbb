"""Which bytes of machine code count as a reference."""

import struct

import pytest

from gpuobj.binary.region import Region
from gpuobj.formats.hosts.references.code_model import CodeModel
from gpuobj.formats.hosts.references.in_code import formed_in, handed_over

X86, START, WANTED = CodeModel(is_aarch64=False), 0x1000, range(0x5000, 0x6000)


def relative(before, after=""):
    """Code whose last instruction has an operand that leads to 0x5008."""
    before, after = bytes.fromhex(before), bytes.fromhex(after)
    return before + struct.pack("<i", 0x5008 - START - len(before) - 4 - len(after)) + after


@pytest.mark.parametrize(
    ("code", "found"),
    [
        pytest.param(relative("f30f6f05"), [0x5008], id="movdqu"),
        pytest.param(relative("813d", "50ed55ba"), [0x5008], id="cmp with an immediate"),
        pytest.param(relative("05"), [], id="add to eax, which only looks like one"),
        pytest.param(relative("06" * 120 + "05"), [0x5008], id="behind what is no code"),
    ],
)
def test_any_x86_operand_counts(code, found):
    assert [each.start for each in formed_in(Region.of(code), START, WANTED, X86)] == found


def test_a_constructor_ends_where_no_branch_of_its_own_leads_on():
    call = bytes.fromhex("e800000000c3")
    assert handed_over(relative("7401c3488d3d") + call, START, X86) == {0x5008}
    assert handed_over(relative("6690c3488d3d") + call, START, X86) == set()
