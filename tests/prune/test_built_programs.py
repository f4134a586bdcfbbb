"""Programs from real compilers and linkers still run after pruning, and after other tools."""

import os
import re
import shutil
import subprocess

import pytest

from gpuobj import prune
from tests import fixtures, oracles
from tests.prune.runtime import SOURCES, STAND_IN, cuda_toolkit, keeping, registrations

pytestmark = pytest.mark.oracle

CUDA = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=[sm_90,compute_90]"
HIP = (
    "-x hip -nogpuinc -nogpulib --offload-arch=gfx90a --offload-arch=gfx942 --offload-arch=gfx1100"
)
ARM = "aarch64-linux-gnu"
KEPT = {"cuda": ("sm_86", "sm_80"), "hip": ("mi300x", "gfx942")}
"""The GPU, and the image that it loads."""


class Builds:
    """Compiles each set of objects once."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(SOURCES, folder, dirs_exist_ok=True)
        shutil.copy(fixtures.FOLDER / "sources" / "portable.h", folder)

    def make(self, output, command):
        if not (self.folder / output).exists():
            oracles.run(*command.split(), "-o", output, cwd=self.folder)
        return output

    def units(self, name, command):
        return " ".join(self.make(f"{name}{n}.o", f"{command} -DUNIT={n} unit.cu") for n in (1, 2))

    def cuda(self):
        return self.units("cuda", f"nvcc {CUDA} -Xcompiler -fPIC -c")

    def rdc(self):
        options = f"{CUDA} -Xcompiler -fPIC --compress-mode=none"
        units = self.units("rdc", f"nvcc {options} -dc")
        return f"{units} {self.make('link.o', f'nvcc {options} -dlink {units}')}"

    def hip(self, target="x86_64-linux-gnu"):
        pic = "" if "windows" in target else "-fPIC"
        return self.units(f"hip-{target}", f"clang {HIP} --target={target} {pic} -O1 -c")

    def runtime(self, prefix="", wrap=False):
        name = f"{prefix}runtime{wrap}.o"
        return self.make(name, f"{prefix}gcc -fPIC -c {STAND_IN.name} {'-DWRAP' * wrap}")

    def program(self, name, objects, options="", prefix=""):
        main = self.make(f"{prefix}main.o", f"{prefix}g++ -fPIC -c main.cpp")
        return self.folder / self.make(name, f"{prefix}g++ {main} {objects} {options}")


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    return Builds(tmp_path_factory.mktemp("builds"))


def static_cudart(builds):
    toolkit = cuda_toolkit()
    wrap = "-Wl,--wrap=__cudaRegisterFatBinary,--wrap=__cudaRegisterFunction"
    options = f"{wrap} -L{toolkit}/lib64 -L{toolkit}/lib -lcudart_static -ldl -lpthread -lrt"
    return builds.program("cudart", f"{builds.cuda()} {builds.runtime(wrap=True)}", options)


def lld_options(options):
    """gcc looks for the linker only under its plain name."""
    return (
        f"-B{os.path.dirname(os.path.realpath(oracles.tool('clang')))}" if "lld" in options else ""
    )


def linked(vendor, options=""):
    def build(builds):
        objects = f"{getattr(builds, vendor)()} {builds.runtime()}"
        lld = lld_options(options)
        return builds.program(re.sub(r"\W", "", vendor + options), objects, f"{options} {lld}")

    return build


PROGRAMS = {
    "pie": ("cuda", linked("cuda", "-pie")),
    "non-pie": ("cuda", linked("cuda", "-no-pie")),
    "relr": ("cuda", linked("cuda", "-pie -Wl,-z,pack-relative-relocs")),
    "gold": ("cuda", linked("cuda", "-fuse-ld=gold")),
    "lld": ("cuda", linked("cuda", "-fuse-ld=lld")),
    "huge-pages": ("cuda", linked("cuda", "-Wl,-z,max-page-size=0x200000,-z,noseparate-code")),
    "rdc": ("cuda", linked("rdc")),
    "static-cudart": ("cuda", static_cudart),
    "hip": ("hip", linked("hip")),
    "hip-non-pie": ("hip", linked("hip", "-no-pie")),
    "hip-lld": ("hip", linked("hip", "-fuse-ld=lld")),
}


def readelf_warnings(path):
    command = [oracles.tool("readelf"), "--all", "--wide", path]
    return set(
        subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    )


def kept_code(path, vendor):
    if vendor == "hip":
        return [data for target, _, data in oracles.amd_payloads(path) if target == "gfx942"]
    targets = [each["target"] for each in oracles.cuda_objects(path) if each["kind"] == "cubin"]
    payloads = zip(targets, oracles.cuda_payloads(path, "cubin"), strict=True)
    return [data for target, data in payloads if target == "sm_80"]


def pruned_copy(original, vendor, folder, **request):
    path = folder / original.name
    (file,) = prune(original, path, gpus=KEPT[vendor][0], jobs=1, **request).files
    assert (file.skipped, file.notes) == (None, [])
    # Each of the two units loses at least one image, with a table of 80,000 bytes.
    assert path.stat().st_size < original.stat().st_size - 160_000 + 65_536
    assert kept_code(path, vendor) == kept_code(original, vendor) != []
    return path


def after_other_tools(path, prefix=""):
    """Yields the name of each step that has been done to the file."""
    yield "prune"
    pruned = path.read_bytes()
    for steps in (["strip"], ["patchelf"], ["strip", "patchelf"]):
        path.write_bytes(pruned)
        for step in steps:
            options = ["--set-rpath", "/a/long/path" * 30] if step == "patchelf" else []
            oracles.run(step if options else prefix + step, *options, path)
        yield " and ".join(steps)


@pytest.mark.parametrize("compress", [False, True], ids=["cut", "compressed"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_runs(builds, tmp_path, name, compress):
    vendor, build = PROGRAMS[name]
    original, log = build(builds), tmp_path / "log"
    output, before = registrations([original], log)
    assert (output, {"kernel1", "kernel2"} - set(map(str, before))) == ("caught 42\n", set())
    expected = keeping(before, KEPT[vendor][1])
    if name == "rdc":
        expected[1:3] = before[1:3]  # the inputs of the device link
    path = pruned_copy(original, vendor, tmp_path, compress=compress)
    assert readelf_warnings(path) <= readelf_warnings(original)
    for step in after_other_tools(path):
        assert registrations([path], log) == (output, expected), step


@pytest.mark.parametrize("prefix", ["", f"{ARM}-"], ids=["x86-64", "aarch64"])
def test_a_library_loads(builds, tmp_path, prefix):
    emulator = [oracles.tool("qemu-aarch64"), "-L", f"/usr/{ARM}"] if prefix else []
    objects = f"{builds.hip(ARM) if prefix else builds.hip()} {builds.runtime(prefix)}"
    name = builds.make(f"lib{prefix}units.so", f"{prefix}g++ -shared {objects}")
    program = builds.program(f"{prefix}user", f"-Wl,--no-as-needed -L. -l:{name}", prefix=prefix)

    def run(folder):
        return registrations([*emulator, program], tmp_path / "log", LD_LIBRARY_PATH=str(folder))

    output, before = run(builds.folder)
    path = pruned_copy(builds.folder / name, "hip", tmp_path)
    assert readelf_warnings(path) <= readelf_warnings(builds.folder / name)
    for step in after_other_tools(path, prefix):
        assert run(tmp_path) == (output, keeping(before, "gfx942")), step


@pytest.fixture(scope="module")
def dll(builds):
    windows = "x86_64-pc-windows-msvc"
    compiler = f"clang --target={windows} -c windows.c"
    objects = f"{builds.hip(windows)} {builds.make('dll.obj', compiler)}"
    builds.make("program.obj", f"{compiler} -DPROGRAM")
    (builds.folder / "kernel32.def").write_text("LIBRARY kernel32.dll\nEXPORTS\nExitProcess\n")
    for command in (
        f"lld-link /dll /noentry /nodefaultlib /debug /release {objects} /out:units.dll",
        "lld-link /lib /machine:x64 /def:kernel32.def /out:kernel32.lib",
        "lld-link /entry:start /subsystem:console program.obj units.lib kernel32.lib /out:user.exe",
    ):
        oracles.run(*command.split(), cwd=builds.folder)
    return builds.folder / "units.dll"


def test_a_dll_reads_back(dll, tmp_path):
    def tables(path):
        dump = oracles.run("llvm-readobj", "--coff-exports", "--coff-debug-directory", path)
        return [line for line in dump.splitlines() if not re.match(r"File|\s*PointerToRaw", line)]

    assert tables(pruned_copy(dll, "hip", tmp_path)) == tables(dll)


def test_a_dll_loads_in_wine(dll, tmp_path):
    environment = os.environ | {"WINEPREFIX": str(tmp_path / "wine"), "WINEDEBUG": "-all"}

    def code_objects(folder):
        done = subprocess.run([oracles.tool("wine"), folder / "user.exe"], env=environment)
        return done.returncode - 100

    shutil.copy(dll.with_name("user.exe"), tmp_path)
    pruned_copy(dll, "hip", tmp_path)
    try:
        assert (code_objects(dll.parent), code_objects(tmp_path)) == (6, 2)
    finally:
        subprocess.run([oracles.tool("wineserver"), "--kill"], env=environment)
        shutil.rmtree(tmp_path / "wine", ignore_errors=True)


def test_a_pruned_static_library_links(builds, tmp_path):
    oracles.run("ld", "-r", *builds.cuda().split(), "-o", "both.o", cwd=builds.folder)
    for members in (builds.cuda(), "both.o", builds.hip()):
        vendor, archive = "hip" if "hip" in members else "cuda", tmp_path / "lib.a"
        archive.unlink(missing_ok=True)
        oracles.run("ar", "rc", archive, *members.split(), builds.runtime(), cwd=builds.folder)

        def run(archive=archive):
            options = ["-Wl,-u,kernel1,-u,kernel2", archive, "-o", tmp_path / "program"]
            oracles.run("g++", SOURCES / "main.cpp", *options)
            return registrations([tmp_path / "program"], tmp_path / "log")[1]

        before, size = run(), archive.stat().st_size
        prune(archive, in_place=True, gpus=KEPT[vendor][0], jobs=1)
        assert archive.stat().st_size < size - 160_000
        assert run() == keeping(before, KEPT[vendor][1])


def fatbins(path, folder):
    """The bytes of the GPU sections of an object, or of each member of an archive."""
    objects = [path]
    if path.suffix == ".a":
        folder.mkdir()
        oracles.run("ar", "x", path, cwd=folder)
        objects = sorted(folder.iterdir())
    names = (".nv_fatbin", "__nv_relfatbin")
    return [oracles.section_bytes(each, name) for each in objects for name in names]


@pytest.mark.parametrize("gpu", ["sm_80", "sm_86", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", ["cuda1.o", "rdc1.o", "link.o", "libunits.a"])
def test_the_fatbins_equal_those_of_nvprune(builds, tmp_path, name, gpu):
    if name == "link.o" and gpu == "sm_120":
        pytest.skip("no image serves, which the next test covers")
    members = f"{builds.cuda()} {builds.rdc().removesuffix(' link.o')}".split()
    oracles.run("ar", "rc", "libunits.a", *members, cwd=builds.folder)
    path = builds.folder / name
    ours, theirs = tmp_path / f"ours{path.suffix}", tmp_path / f"theirs{path.suffix}"
    oracles.run("nvprune", "-arch", gpu, path, "-o", theirs)
    prune(path, ours, gpus=gpu, jobs=1)
    assert fatbins(ours, tmp_path / "ours") == fatbins(theirs, tmp_path / "theirs")
    assert ours.stat().st_size < path.stat().st_size


def test_the_differences_from_nvprune(builds, tmp_path):
    def targets(path):
        return [each["target"] for each in oracles.cuda_objects(path)]

    codes = "-gencode arch=compute_90,code=sm_90 -gencode arch=compute_90a,code=sm_90a"
    tie = builds.make("tie.o", f"nvcc {codes} -DUNIT=3 -c unit.cu")
    codes = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_86,code=compute_86"
    newer_ptx = builds.make("newer_ptx.o", f"nvcc {codes} -DUNIT=4 -dc unit.cu")
    builds.rdc()
    oracles.run(
        "ar", "rc", tmp_path / "lib.a", "link.o", builds.cuda().split()[0], cwd=builds.folder
    )
    for path, gpu, expected, with_nvprune in (
        (builds.folder / tie, "sm_90", ["sm_90", "sm_90a"], ["sm_90"]),
        (builds.folder / newer_ptx, "sm_86", ["sm_80", "sm_86"], ["sm_86"]),
        # The linked fatbin has nothing for this GPU, and keeps its smallest cubin.
        (tmp_path / "lib.a", "sm_120", ["sm_80", "sm_90"], ["sm_90"]),
    ):
        oracles.run("nvprune", "-arch", gpu, path, "-o", tmp_path / "theirs")
        prune(path, tmp_path / "ours", gpus=gpu, force=True, jobs=1)
        assert (targets(tmp_path / "ours"), targets(tmp_path / "theirs")) == (
            expected,
            with_nvprune,
        )


def test_compression_gives_the_bytes_of_nvcc(builds, tmp_path):
    command = f"nvcc {CUDA} -DUNIT=1 -fatbin unit.cu"
    expected = builds.make("zstd.fatbin", f"{command} -Xfatbin=-compress-all")
    stored = builds.make("stored.fatbin", f"{command} -Xfatbin=-compress-all --compress-mode=speed")
    prune(builds.folder / stored, tmp_path / "out", compress=True, jobs=1)
    assert (tmp_path / "out").read_bytes() == (builds.folder / expected).read_bytes()


@pytest.mark.parametrize(("gpu", "target"), [("sm_86", "sm_80"), ("sm_90", "sm_90")])
def test_cuobjdump_reads_a_group_that_lost_a_member(tmp_path, gpu, target):
    prune(fixtures.path("cuda/concat.fatbin"), tmp_path / "out", gpus=gpu, jobs=1)
    expected = fixtures.read(f"cuda/reference.{target}.cubin")
    assert oracles.cuda_payloads(tmp_path / "out", "cubin") == [expected]
