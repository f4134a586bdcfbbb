"""Every command that speaks of GPUs gives each the same kernels, on trees made at random.

What a GPU gets is worked out here from the recipe of the tree, with a table and no parser.
"""

import random
from typing import NamedTuple

import pytest

import gpuobj
from tests.builders import amd, archives, elf, nvidia
from tests.gpu_code import cubin, entry, fatbin, hsaco, library, ptx
from tests.trees import write

LOADS = {
    "T4": ["sm_75", "compute_75"],
    "A100": ["sm_80", "compute_80", "compute_75"],
    "RTX 3090": ["sm_86", "sm_80", "compute_80", "compute_75"],
    "H100": ["sm_90a", "sm_90", "compute_80", "compute_75"],
    "RTX 5090": ["sm_120", "compute_80", "compute_75"],
    "MI250X": ["gfx90a"],
    "MI300X": ["gfx942"],
    "RX 7900 XTX": ["gfx1100", "gfx11-generic"],
}
"""For each GPU, the targets that it loads, the best first."""
TARGETS = sorted({target for targets in LOADS.values() for target in targets})
AMD = [each for each in TARGETS if each.startswith("gfx")]
NVIDIA = [each for each in TARGETS if each not in AMD]
ANALYSES = ["kernels", "inventory"]


class Piece(NamedTuple):
    place: str
    """A library's name, or that of a folder of loose code."""
    kernels: dict
    """By target."""

    @property
    def is_loose(self):
        return not self.place.endswith(".so")

    def served(self, gpu):
        loaded = [self.kernels[target] for target in LOADS[gpu] if target in self.kernels]
        return set().union(*(loaded if self.is_loose else loaded[:1]))

    def without(self, target):
        return self._replace(kernels={at: k for at, k in self.kernels.items() if at != target})


def recipe(rng):
    """In half of the containers, the images may differ in their kernels."""
    pieces = []
    for number in range(rng.randint(2, 6)):
        names = [f"k{number}_{each}" for each in range(rng.randint(1, 3))]
        place = rng.choice(["a.so", "b.so", f"loose{number}"])
        vendors = rng.choice([NVIDIA, NVIDIA, AMD])
        targets = rng.sample(vendors, rng.randint(1, 3))
        varies = rng.random() < 0.5 or not place.endswith(".so")
        sizes = (rng.randint(1, len(names)) if varies else len(names) for _ in targets)
        kernels = {at: set(rng.sample(names, n)) for at, n in zip(targets, sizes, strict=True)}
        pieces.append(Piece(place, kernels))
    return pieces


def build(folder, pieces):
    files, libraries = {"README": b"text"}, {}
    for piece in (each for each in pieces if each.kernels):
        names = {target: " ".join(sorted(kernels)) for target, kernels in piece.kernels.items()}
        if piece.is_loose:
            for target, text in names.items():
                make = hsaco if target in AMD else ptx if target.startswith("compute") else cubin
                files[f"{piece.place}/{target}.bin"] = make(text, target)
        elif next(iter(names)).startswith("gfx"):
            images = {amd.bundle_id(at): hsaco(text, at, version=6) for at, text in names.items()}
            libraries.setdefault(piece.place, []).append(amd.bundle(images))
        else:
            fatbin = nvidia.fatbin(*(entry(text, at, codec="zstd") for at, text in names.items()))
            libraries.setdefault(piece.place, []).append(fatbin)
    return write(folder, files | {name: library(*each) for name, each in libraries.items()})


def served(pieces, gpu):
    return set().union(*(piece.served(gpu) for piece in pieces))


def missing(piece, gpu):
    if (next(iter(piece.kernels)) in AMD) != (LOADS[gpu][0] in AMD):
        return False
    if piece.is_loose:
        own = piece.served(gpu)
        return not own or any(piece.served(rival) > own for rival in LOADS)
    return piece.served(gpu) != set().union(*piece.kernels.values())


def outcomes(answer):
    return [(each.verdict, each.kernels, each.best) for each in answer.verdicts]


@pytest.mark.parametrize("seed", range(40))
def test_the_commands_agree(tmp_path, seed):
    rng = random.Random(seed)
    pieces = recipe(rng)
    tree = build(tmp_path / "tree", pieces)

    answer = gpuobj.check(tree, gpus=list(LOADS), jobs=1)
    rows = gpuobj.list_kernels(tree, gpus=list(LOADS), fields="name,gpu", jobs=1).rows
    for verdict in answer.verdicts:
        gpu, expected = verdict.gpu, served(pieces, verdict.gpu)
        assert verdict.kernels.covered == len(expected), gpu
        assert {row.name for row in rows if row.gpu == gpu} == expected, gpu
        is_whole = bool(expected) and not any(missing(piece, gpu) for piece in pieces)
        assert (verdict.passed, verdict.verdict == "no") == (is_whole, not expected), gpu
    assert outcomes(gpuobj.check(tree, gpus=list(LOADS), deep=True, jobs=1)) == outcomes(answer)

    for diagnosis in gpuobj.doctor(tree, gpus=list(LOADS), depth=0, jobs=1).gpus:
        gpu, (package,) = diagnosis.gpu, diagnosis.packages
        if not served(pieces, gpu):
            assert package.status == "fail", gpu
        elif any(missing(piece, gpu) for piece in pieces):
            assert package.code not in ("native", "jit"), gpu
        else:
            assert package.code in ("native", "jit"), gpu

    dropped = rng.choice([target for piece in pieces for target in piece.kernels])
    after = [piece.without(dropped) for piece in pieces]
    losses = {gpu: served(pieces, gpu) - served(after, gpu) for gpu in LOADS}
    # `--drop sm_80` takes PTX for that target too, so it is asked for by its own name.
    if dropped.replace("sm_", "compute_") not in set(NVIDIA) - {dropped}:
        named = gpuobj.size(tree, drop=dropped, jobs=1).drop.gpus_lost
        assert set(named) & set(LOADS) == {gpu for gpu in LOADS if losses[gpu]}
    kept = set().union(*(kernels for piece in after for kernels in piece.kernels.values()))
    lost = set(gpuobj.diff(tree, build(tmp_path / "after", after), jobs=1).gpus.lost) & set(LOADS)
    assert {gpu for gpu in LOADS if losses[gpu] & kept} <= lost <= {g for g in LOADS if losses[g]}

    if seed < 12:
        gpuobj.build_index(tree, tmp_path / "index", analysis=rng.choice(ANALYSES), jobs=1)
        indexed = gpuobj.check(tmp_path / "index", gpus=list(LOADS))
        assert outcomes(indexed) == outcomes(answer)


@pytest.mark.parametrize("seed", range(40))
def test_prune_keeps_what_a_gpu_gets_and_names_what_it_loses(tmp_path, seed):
    rng = random.Random(seed)
    pieces = recipe(rng)
    tree = build(tmp_path / "tree", pieces)

    gpu = rng.choice([each for each in LOADS if served(pieces, each)])
    gpuobj.prune(tree, tmp_path / "kept", gpus=gpu, jobs=1)
    rows = gpuobj.list_kernels(tmp_path / "kept", gpus=gpu, fields="name", jobs=1).rows
    assert {row.name for row in rows} == served(pieces, gpu)

    # Only a library is rewritten, and none of its containers is emptied.
    dropped = rng.choice([target for piece in pieces for target in piece.kernels])
    after = [p if p.is_loose or len(p.kernels) == 1 else p.without(dropped) for p in pieces]
    selector = f"{dropped}-real" if dropped.startswith("sm_") else dropped
    named = gpuobj.prune(tree, drop=selector, dry_run=True, jobs=1).gpus_lost
    assert set(named) & set(LOADS) == {g for g in LOADS if served(pieces, g) - served(after, g)}


def reported_losses(path, drop):
    """Those that `prune` and `size` both name."""
    pruned = gpuobj.prune(path, drop=drop, dry_run=True, jobs=1)
    weighed = gpuobj.size(path, drop=drop, jobs=1).drop
    assert (pruned.gpus_lost, pruned.gpus_jit) == (weighed.gpus_lost, weighed.gpus_jit)
    return pruned.gpus_lost, pruned.gpus_jit


MODES = {mode: [mode, "gfx9-4-generic"] for mode in ("gfx942:xnack+", "gfx942:xnack-")}


@pytest.mark.parametrize("seed", range(30))
def test_prune_and_size_name_the_same_modes(tmp_path, seed):
    def gets(pieces, mode):
        loaded = ([p.kernels[at] for at in MODES[mode] if at in p.kernels] for p in pieces)
        return set().union(*(each[0] for each in loaded if each))

    rng, pieces = random.Random(seed), []
    dropped = rng.choice(list(MODES))
    for number in range(rng.randint(1, 3)):
        names = [f"k{number}_{each}" for each in range(2)]
        targets = {dropped, "gfx1100", *rng.sample(["gfx9-4-generic", *MODES], 2)}
        kernels = {at: set(rng.sample(names, rng.choice([1, 2, 2]))) for at in sorted(targets)}
        pieces.append(Piece(rng.choice(["a.so", "b.so"]), kernels))
    after = [piece.without(dropped) for piece in pieces]

    lost, _ = reported_losses(build(tmp_path / "tree", pieces), dropped)
    loss = gets(pieces, dropped) - gets(after, dropped)
    if loss <= set().union(*(gets(after, mode) for mode in MODES)):
        assert lost == ([dropped] if loss else [])
    else:
        assert lost == [dropped] or "MI300X" in lost


def test_a_gpu_is_lost_whose_fallback_lacks_a_kernel(tmp_path):
    uneven = Piece("libuneven.so", {"sm_75": {"a", "b"}, "sm_80": {"a"}, "sm_86": {"a", "b"}})
    lost, _ = reported_losses(build(tmp_path, [uneven]), "sm_86")
    assert set(lost) & set(LOADS) == {"RTX 3090"}


def test_the_losses_of_objects_for_a_device_link(tmp_path):
    unit = elf.host({"__nv_relfatbin": fatbin("k", "sm_75", "sm_90", "sm_120", "compute_80")})
    link = elf.host({".nv_fatbin": fatbin("k", "sm_75", "sm_90", "sm_120")})
    write(tmp_path, {"unit.o": unit, "linked.a": archives.ar({"unit.o/": unit, "link.o/": link})})
    # Before the link, the linker compiles the PTX. After it, the driver has to.
    for name, compiling in (("unit.o", set()), ("linked.a", {"H100"})):
        lost, jit = reported_losses(tmp_path / name, "sm_75,sm_90")
        assert (set(lost) & set(LOADS), set(jit) & set(LOADS)) == ({"T4"}, compiling)
    assert gpuobj.size(tmp_path / "unit.o", drop="sm_75").drop.unjudged_objects == 0
