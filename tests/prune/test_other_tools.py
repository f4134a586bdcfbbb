"""A pruned library survives the tools that packagers run next, and can still be debugged."""

import itertools
import shutil
import subprocess

import pytest

from gpuobj import check, prune
from tests import fixtures, oracles
from tests.prune.test_built_programs import KEPT, Builds, lld_options

pytestmark = pytest.mark.oracle

STEPS = (
    ("patchelf", "--set-rpath", "/a/long/path" * 10),
    ("patchelf", "--add-needed", "libm.so.6"),
    ("strip",),
)
LOADER = """#include <dlfcn.h>
int atexit(void (*handler)(void)) { return 0; } /* for the example, which links no libc */
int main(int count, char **paths) { return !dlopen(paths[1], RTLD_LAZY); }
"""
LIBRARIES = {
    "bfd": ("cuda", "-Wl,--build-id"),
    "no-notes": ("cuda", "-Wl,--build-id=none"),
    "two-notes": ("cuda", "-Wl,--build-id,-z,ibt"),
    "gold": ("cuda", "-fuse-ld=gold -Wl,--build-id"),
    "lld": ("cuda", "-fuse-ld=lld -Wl,--build-id"),
    "huge-pages": ("cuda", "-Wl,--build-id,-z,max-page-size=0x200000,-z,noseparate-code"),
    "hip": ("hip", "-Wl,--build-id,--hash-style=sysv"),
    "hip-lld": ("hip", "-fuse-ld=lld -Wl,--build-id"),
    "example": ("cuda", None),
}


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    builds = Builds(tmp_path_factory.mktemp("builds"))
    (builds.folder / "loader.c").write_text(LOADER)
    builds.make(
        "loader",
        f"g++ -x c loader.c -x none -rdynamic {builds.runtime()} -Wl,--no-as-needed -lstdc++",
    )
    return builds


def original_and_pruned(builds, name, folder):
    vendor, options = LIBRARIES[name]
    original = fixtures.EXAMPLE
    if options:
        command = f"g++ -shared {getattr(builds, vendor)()} {options} {lld_options(options)}"
        original = builds.folder / builds.make(f"lib{name}.so", command)
    answer = prune(original, folder / "pruned.so", gpus=KEPT[vendor][0], jobs=1)
    assert answer.after_bytes < answer.before_bytes - 8192
    return original, folder / "pruned.so"


def loads_after(steps, library, builds, folder):
    copy = shutil.copy(library, folder / "copy.so")
    commands = [[oracles.tool(tool), *options, copy] for tool, *options in steps]
    environment = {"REGISTRATIONS": str(folder / "log")}
    return all(
        subprocess.run(each, capture_output=True, env=environment, check=False).returncode == 0
        for each in (*commands, [builds.folder / "loader", copy])
    )


@pytest.mark.parametrize("name", LIBRARIES)
def test_it_loads_after_any_three_steps_that_its_original_survives(builds, name, tmp_path):
    original, pruned = original_and_pruned(builds, name, tmp_path)
    assert loads_after((), original, builds, tmp_path)
    sequences = (each for length in range(4) for each in itertools.product(STEPS, repeat=length))
    failures = (steps for steps in sequences if not loads_after(steps, pruned, builds, tmp_path))
    assert [steps for steps in failures if loads_after(steps, original, builds, tmp_path)] == []


@pytest.mark.parametrize("name", LIBRARIES)
def test_the_record_of_the_cut_survives(builds, name, tmp_path):
    original, pruned = original_and_pruned(builds, name, tmp_path)
    for tool, *options in (("eu-strip",), *STEPS, STEPS[0], ("llvm-strip", "--strip-unneeded")):
        oracles.run(tool, *options, pruned)
        assert '"request":"for ' in oracles.run("readelf", "-p", ".gpuobj.pruned", pruned)
    assert "gpuobj " in oracles.run("eu-readelf", "-n", pruned)
    before, after = (check(each, jobs=1).verdicts for each in (original, pruned))
    verdicts = zip(before, after, strict=True)
    lost = [now for was, now in verdicts if was.verdict == "native" and now.verdict == "no"]
    assert lost
    assert all("the file was pruned for" in each.reason for each in lost)


@pytest.mark.parametrize("name", ["bfd", "two-notes", "gold", "lld"])
def test_a_core_dump_has_its_build_id_and_gdb_takes_the_earlier_debug_file(builds, name, tmp_path):
    original, pruned = original_and_pruned(builds, name, tmp_path)
    build_id = oracles.run("readelf", "-n", original).partition("Build ID: ")[2].split()[0]
    debug = tmp_path / ".build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    oracles.run("objcopy", "--only-keep-debug", original, debug)
    oracles.run("strip", pruned)

    # Linux dumps only the first page of a mapped ELF file.
    (tmp_path / "page").write_bytes(pruned.read_bytes()[:4096])
    assert build_id in oracles.run("eu-readelf", "-n", tmp_path / "page")
    settings = "-iex", "set debuginfod enabled off", "-iex", f"set debug-file-directory {tmp_path}"
    found = oracles.run("gdb", "-batch", "-nx", *settings, "-ex", "info address fatbinData", pruned)
    assert "fatbinData" in found
