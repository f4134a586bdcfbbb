"""Whether a GPU gets anything from a fatbin, against NVIDIA's linker for use at run time."""

import ctypes
import importlib.metadata
import random
import sys
from collections import Counter

import pytest

import gpuobj
from tests import oracles
from tests.builders import nvidia
from tests.gpu_code import entry

pytestmark = [
    pytest.mark.oracle,
    pytest.mark.skipif(sys.platform != "linux", reason="the library's name is that on Linux"),
]

NVJITLINK_INPUT_FATBIN = 4
KERNEL = "only_kernel"
# A GPU takes code for each of its targets, where the linker wants to be told one.
GPUS = {
    **{sm: [sm] for sm in ("75", "80", "86", "89", "121")},
    "90": ["90", "90a"],
    **{sm: [sm, f"{sm}a", f"{sm}f"] for sm in ("100", "103", "120")},
}
TARGETS = [target for targets in GPUS.values() for target in targets]


@pytest.fixture(scope="module")
def linker():
    try:
        files = importlib.metadata.files("nvidia-nvjitlink")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("nvidia-nvjitlink is not installed")
    return ctypes.CDLL(next(str(f.locate()) for f in files if f.name == "libnvJitLink.so.13"))


def links(linker, fatbin, target):
    """Whether the kernel is in the cubin that the fatbin gives for this target."""
    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = (ctypes.c_char_p * 2)(f"-arch=sm_{target}".encode(), b"-no-cache")
    assert linker.nvJitLinkCreate(ctypes.byref(handle), len(options), options) == 0
    try:
        length = ctypes.c_size_t(len(fatbin))
        if linker.nvJitLinkAddData(handle, NVJITLINK_INPUT_FATBIN, fatbin, length, b"input"):
            return False
        if linker.nvJitLinkComplete(handle):
            return False
        assert linker.nvJitLinkGetLinkedCubinSize(handle, ctypes.byref(size)) == 0
        cubin = ctypes.create_string_buffer(size.value)
        assert linker.nvJitLinkGetLinkedCubin(handle, cubin) == 0
        return KERNEL.encode() in cubin.raw
    finally:
        linker.nvJitLinkDestroy(ctypes.byref(handle))


def compile_images(folder, targets=TARGETS):
    """The linker takes only relocatable cubins, and a driver only linked ones: each has a twin."""
    for target in targets:
        ptx = folder / f"{target}.ptx"
        body = f".visible .entry {KERNEL}()\n{{\nret;\n}}\n"
        ptx.write_bytes(nvidia.ptx(body, target=f"sm_{target}", version="8.8"))
        for twin, flags in (("linked", ()), ("relocatable", ("-c",))):
            output = folder / f"{target}.{twin}"
            oracles.run("ptxas", *flags, f"-arch=sm_{target}", ptx, "-o", output)


def fatbin(folder, entries, twin, is_compressed):
    images = (
        f"--image3=kind={kind},sm={target},file={target}.{'ptx' if kind == 'ptx' else twin}"
        for kind, target in entries
    )
    compress = "--compress-all" if is_compressed else "--compress=false"
    oracles.run("fatbinary", "-64", compress, f"--create={twin}.fatbin", *images, cwd=folder)
    return folder / f"{twin}.fatbin"


def test_whether_anything_loads_matches(linker, tmp_path):
    compile_images(tmp_path)
    images = [(kind, target) for kind in ("elf", "ptx") for target in TARGETS]
    rng, wrong, verdicts = random.Random(1), [], Counter()
    mixed = [rng.sample(images, rng.randint(2, 4)) for _ in range(40)]
    for entries in [[image] for image in images] + mixed:
        is_compressed = rng.random() < 0.5
        theirs = fatbin(tmp_path, entries, "relocatable", is_compressed).read_bytes()
        answer = gpuobj.check(fatbin(tmp_path, entries, "linked", is_compressed), gpus=list(GPUS))
        for targets, ours in zip(GPUS.values(), answer.verdicts, strict=True):
            loads = any(links(linker, theirs, target) for target in targets)
            verdicts[ours.verdict] += 1
            if ours.verdict not in (("native", "jit") if loads else ("no",)):
                wrong.append((entries, ours.target, ours.reason))
    print(verdicts)
    assert wrong == []
    assert min(verdicts[each] for each in ("native", "jit", "no")) > 50


@pytest.mark.parametrize("others", [[], ["compute_80"]])
def test_ptx_that_is_narrower_than_its_header_is_taken_and_then_refused(linker, others):
    narrower = entry(KERNEL, "compute_90a", declared="compute_90")
    code = nvidia.fatbin(*(entry(KERNEL, target) for target in others), narrower)
    loads = [any(links(linker, code, target) for target in GPUS[gpu]) for gpu in ("90", "120")]
    assert loads == [True, False]
    assert [each.passed for each in gpuobj.check(code, gpus="90,120").verdicts] == loads


@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("kind", ["elf", "ptx"])
def test_a_fatbin_whose_kept_image_stayed_at_its_address_is_read(
    linker, tmp_path, kind, is_compressed
):
    compile_images(tmp_path, ["75", "80", "90"])
    entries = [("elf", "75"), (kind, "80"), ("elf", "90")]
    original = fatbin(tmp_path, entries, "relocatable", is_compressed).read_bytes()
    library, pruned = tmp_path / "lib.so", tmp_path / "pruned.so"
    library.write_bytes(nvidia.library(original))
    gpuobj.prune(library, pruned, gpus="a100")
    result = pruned.read_bytes()[library.read_bytes().index(original) :][: len(original)]
    assert [links(linker, result, target) for target in ("75", "80")] == [False, True]
    (tmp_path / "pruned.fatbin").write_bytes(result[: 16 + int.from_bytes(result[8:16], "little")])
    listed = oracles.cuda_objects(tmp_path / "pruned.fatbin")
    assert [each["target"] for each in listed] == ["sm_80"]
