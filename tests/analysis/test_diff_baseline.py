"""The baseline's format."""

from pathlib import Path

import pytest

import gpuobj
from gpuobj.analysis.diff.api import diff, save_baseline
from gpuobj.analysis.diff.baseline import baseline_lines
from gpuobj.analysis.diff.baseline_parser import parse_baseline
from gpuobj.analysis.diff.snapshot import ImageKey, KernelResources
from tests import fixtures
from tests.builders import nvidia
from tests.builders import nvidia as nv

STORED = (Path(__file__).parents[1] / "stored" / "format1.baseline").read_text()
OLD, NEW = (fixtures.path(f"cuda/libversions.so.{number}") for number in (1, 2))


@pytest.fixture
def baseline(tmp_path):
    save_baseline(OLD, tmp_path / "gpu.baseline")
    return tmp_path / "gpu.baseline"


def test_format_1_opens_whole():
    """The sample uses every line and field of the format, and must never be edited."""
    snapshot = parse_baseline(STORED)
    header, *lines = baseline_lines(snapshot)
    assert header == "gpuobj-baseline 3"
    assert [
        line for line in lines if "undigested" not in line and line != "without stubs"
    ] == STORED.splitlines()[1:]
    builds = snapshot.files["lib/lib sample.so.1"].kernels["add_one"].builds
    expected = KernelResources(
        registers=14, shared=32, private=0, spills=0, barriers=1, layout="8@0,4@8"
    )
    assert builds[ImageKey("cubin", "sm_80"), expected] == 3
    assert diff(STORED.encode(), STORED.encode()).new.kernel_count == 2


@pytest.mark.parametrize(
    "filters", [{}, {"targets": "sm_90"}, {"gpus": "t4,h100"}, {"name": r"spill\("}]
)
def test_it_stands_for_its_binary(baseline, filters):
    direct, saved = (diff(old, NEW, fail_on="spills", **filters) for old in (OLD, baseline))
    assert direct.violations
    for field in ("targets", "gpus", "min_driver", "size", "kernels", "violations"):
        assert getattr(saved, field) == getattr(direct, field)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_survives_windows(baseline, encoding):
    answer = diff(baseline.read_text().replace("\n", "\r\n").encode(encoding), OLD)
    assert (answer.is_empty, answer.old.form, answer.old.kernel_count) == (True, "baseline", 6)


def test_any_cut_is_noticed():
    for end in range(len("gpuobj-baseline"), len(STORED.rstrip())):
        with pytest.raises(gpuobj.MalformedError):
            parse_baseline(STORED[:end])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  unit 2", "<<<<<<< HEAD"),
        ("registers=14", "registers=many"),
        ("registers=14", "colour=14"),
        ("file lib/lib%20sample.so.1\n", ""),
        ("_Z5scalePf", "add_one"),
        ("scale%7Cadd", "%28"),
    ],
)
def test_damage_is_an_error(old, new):
    with pytest.raises(gpuobj.MalformedError):
        diff(STORED.replace(old, new).encode(), OLD)


def test_a_later_format_is_refused():
    with pytest.raises(gpuobj.UnsupportedError, match="format 4; upgrade"):
        diff(STORED.replace("baseline 1", "baseline 4").encode(), OLD)


@pytest.mark.parametrize("vendor", ["cuda", "amd"])
def test_it_holds_no_folder_and_no_hash(vendor, tmp_path):
    texts = []
    for folder in "ab":
        save_baseline(fixtures.path(f"{vendor}/libinternal_{folder}.so"), tmp_path / folder)
        texts.append((tmp_path / folder).read_text())
        assert f"\nfile libinternal_{folder}.so\n" in texts[-1]
    assert texts[0].partition("  kernel")[2] == texts[1].partition("  kernel")[2] != ""


def test_any_name_stays_one_word(tmp_path):
    odd = ["a b\nend", "?", "100%25", "é,=\r"]
    data = nvidia.cubin([nvidia.Kernel(name) for name in odd])
    save_baseline(data, tmp_path / "baseline")
    text = (tmp_path / "baseline").read_text("ascii")
    assert sorted(parse_baseline(text).files["-"].kernels) == sorted(odd)


def test_its_filters_apply_to_the_other_side(tmp_path):
    save_baseline(OLD, tmp_path / "baseline", targets="sm_90", name="unchanged")
    answer = diff(tmp_path / "baseline", NEW, fail_on="spills,gpu-lost")
    assert (answer.is_empty, answer.violations, answer.new.kernel_count) == (True, [], 1)
    assert "covers only sm_90" in answer.limitations[0]


def test_relocatable_copies_count_only_when_asked_for(tmp_path):
    library, with_copies, without = fixtures.path("cuda/librdc.so"), tmp_path / "a", tmp_path / "b"
    save_baseline(library, with_copies, include_relocatable=True)
    save_baseline(library, without)
    assert "relocatable=1 registers=" in with_copies.read_text()
    assert diff(with_copies, library).is_empty
    assert diff(with_copies, library, include_relocatable=True).is_empty
    with pytest.raises(gpuobj.RequestError, match="`include_relocatable`"):
        diff(without, library, include_relocatable=True)


def test_a_failed_save_leaves_the_old_baseline(baseline):
    before = baseline.read_bytes()
    with pytest.raises(gpuobj.NotFoundError):
        save_baseline([NEW, baseline.with_name("missing.so")], baseline)
    assert baseline.read_bytes() == before


def test_only_a_baseline_is_replaced(tmp_path):
    (tmp_path / "libfirst.so").write_bytes(OLD.read_bytes())
    with pytest.raises(gpuobj.RequestError, match="`force`"):
        save_baseline(NEW, tmp_path / "libfirst.so")


def test_a_name_filter_that_backtracks_cannot_hang_the_comparison(monkeypatch):
    monkeypatch.setattr("gpuobj.analysis.diff.scope._MATCHING_SECONDS", 1)
    cubin = nv.cubin([nv.Kernel("a" * 100 + "b")])
    with pytest.raises(gpuobj.CapacityError, match="name filter"):
        diff(cubin, cubin, name="(a+)+$")
