import pytest

from gpuobj.formats.nvidia.ptx.names import kernel_names
from tests import fixtures
from tests.builders import nvidia

KERNEL = ".visible .entry real(\n)\n{\nret;\n}\n"


def names(text, step=1 << 17, target="sm_90"):
    pieces = [text[:512], *(text[at : at + step] for at in range(512, len(text), step))]
    return kernel_names(iter(pieces), target)


@pytest.mark.parametrize("step", [1, 5, 4096])
def test_a_compilers_kernels_are_found_wherever_the_pieces_end(step):
    text = fixtures.read("cuda/reference.ptx") + KERNEL.encode()
    assert names(text, step, "sm_80") == ["add_one", "real"]


def test_a_kernel_of_another_module_is_left_out():
    assert names(nvidia.ptx(f".extern .entry other(\n)\n;\n{KERNEL}")) == ["real"]


@pytest.mark.parametrize(
    "body",
    [f"/*\n{KERNEL}*/", f"// {KERNEL}", ".entry\nsplit() { ret; }", ".entry a() {} .entry b() {}"],
)
def test_text_that_takes_a_parser_gives_no_names(body):
    assert names(nvidia.ptx(body)) is None


def test_another_target_than_the_declared_one_gives_no_names():
    assert names(nvidia.ptx(KERNEL, target="sm_90a")) is None
