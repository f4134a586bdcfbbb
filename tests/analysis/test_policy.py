"""`gate`, on a project whose build goes from old.cubin to new.cubin."""

import json
import shutil
import zipfile

import pytest

import gpuobj
from tests import fixtures, oracles
from tests.builders import amd, elf, nvidia, others
from tests.command import run
from tests.corpus import packages
from tests.gpu_code import entry, fatbin, library

BASE = '[tool.gpuobj]\npaths = ["build/*.cubin"]\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "build").mkdir()
    monkeypatch.chdir(tmp_path)

    def set_up(policy, build="old"):
        (tmp_path / "pyproject.toml").write_text(BASE + policy)
        shutil.copy(fixtures.path(f"gates/{build}.cubin"), tmp_path / "build/k.cubin")

    return set_up


def found():
    return [(each.gate, (each.kernel or "").partition("(")[0]) for each in gpuobj.gate().violations]


def test_the_baseline_is_written_and_then_holds(project, monkeypatch):
    policy = 'gpus = ["a100"]\nexpect = "8.0"\nbudget = "1MB"\nbaseline = "gpu.baseline"\n'
    project(policy)
    missing = run("gate")
    assert (missing.status, "--update-baseline" in missing.stderr) == (3, True)
    assert run("gate", "--update-baseline").status == 0
    assert run("gate").stdout == "Passed: gpus, expect, budget, regressions\n"
    project(policy + '[[tool.gpuobj.kernels]]\nname = "^larger_"\nblock-size = 128\n', "new")
    monkeypatch.chdir("build")
    assert sorted(found()) == [
        ("features", "double_literal"),
        ("features", "without_mma"),
        ("launch", "fewer_threads"),
        ("occupancy", "larger_tile"),
        ("stub", "guarded_away"),
    ]
    for form in ("table", "markdown", "json", "sarif"):
        result = run("gate", "--format", form)
        assert (result.status, "it is now empty" in result.stdout) == (1, True)


def test_gpus_targets_and_budget(project):
    project('gpus = "a100,h100"\nexpect = "8.0;9.0"\nbudget = 1000\n')
    rows = [(each.gate, each.targets) for each in gpuobj.gate().violations]
    assert rows == [("gpus", ["H100"]), ("expect", ["sm_90"]), ("budget", [])]


@pytest.mark.parametrize(
    ("name", "rule", "gate"),
    [
        ("hungry", "block-size = 1024", "launch"),
        ("hungry", "block-size = 256", None),
        ("staged", 'dynamic-shared = "228K"', "launch"),
        ("staged", 'dynamic-shared = "64K"', None),
        ("hungry", "max-registers = 64", "registers"),
        ("bounded", "max-registers = 64", None),
        ("bounded", "max-spill-bytes = 0", "spills"),
        ("bounded", 'max-spill-bytes = "1MB"', None),
        ("bounded", 'min-occupancy = "51%"', "occupancy"),
        ("bounded", 'min-occupancy = "50%"', None),
        ("staged", 'min-occupancy = "10%"', "occupancy"),
        ("staged$", 'min-occupancy = "10%"\ndynamic-shared = "1K"', None),
        ("staged$", 'min-occupancy = "10%"\ndynamic-shared = 0', None),
        ("gather", "max-registers = 64", None),
        ("hungry", 'uses = ["tensor"]', "features"),
        ("bounded", 'never-uses = ["local-memory"]', "features"),
        ("hungry", 'never-uses = ["fp64", "printf"]', None),
    ],
)
@pytest.mark.parametrize("gpus", ["", 'gpus = "h100"\n'])
def test_a_kernels_limits(project, gpus, name, rule, gate):
    project(f'{gpus}[[tool.gpuobj.kernels]]\nname = "^{name}"\n{rule}\n', "launches")
    assert found() == [(gate, name)] * bool(gate)


EXCEPTIONS = """
[[tool.gpuobj.kernels]]
name = "."
max-spill-bytes = 0
max-registers = 64
[[tool.gpuobj.accept]]
name = "^bounded"
gate = "spills"
reason = "only the tests launch it"
[[tool.gpuobj.accept]]
name = "^staged"
gate = "registers"
reason = "it was large once"
"""


def test_exceptions(project):
    project(EXCEPTIONS, "launches")
    answer = gpuobj.gate()
    assert (bool(answer), found()) == (False, [("registers", "hungry")])
    assert [each.reason for each in answer.accepted] == ["only the tests launch it"]
    assert "the exception for registers in ^staged is no longer needed" in run("gate").stderr


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        ('gpu = "h100"', "unknown key `gpu`"),
        ('[[tool.gpuobj.kernels]]\nname = "."\nmax_registers = 1', "unknown key `max_registers`"),
        ('[[tool.gpuobj.kernels]]\nname = "nothing_like_it"', "matches no kernel"),
        ('budget = 1\n[[tool.gpuobj.accept]]\ngate = "budget"', "reason"),
        ('budget = 1\n[[tool.gpuobj.accept]]\ngate = "unreadable"\nreason = "x"', "cannot accept"),
        ('gpus = "a100"\nfail-on = ["spills"]', "needs a baseline"),
        ('[[tool.gpuobj.kernels]]\nname = "."\nmin-occupancy = "0.5"', "a percentage"),
        ("gpus = []", "GPU"),
        ("budget = 1\ndriver = 470", "driver needs gpus or a baseline"),
        ('budget = 1\n[[tool.gpuobj.accept]]\ngate = "stub"\nname = "("\nreason = "x"', "regular"),
        ("", "checks nothing"),
        ("budget = ", "not TOML"),
    ],
)
def test_a_wrong_policy_is_refused(project, policy, words):
    project(policy)
    result = run("gate")
    assert (result.status, "pyproject.toml" in result.stderr) == (2, True)
    assert words in result.stderr


def test_a_file_of_its_own_as_windows_saves_it(tmp_path):
    config = tmp_path / "gpuobj.toml"
    config.write_text('gpus = ["a100"]\n', "utf-8-sig", newline="\r\n")
    assert gpuobj.gate(fixtures.path("gates/old.cubin"), config=config)


def test_keys_of_both_forms_are_not_mixed_in_silence(tmp_path):
    config = tmp_path / "gpuobj.toml"
    config.write_text('budget = 1\n[[tool.gpuobj.kernels]]\nname = "."\n')
    with pytest.raises(gpuobj.RequestError, match="unknown key `tool`"):
        gpuobj.gate(fixtures.EXAMPLE, config=config)


def test_rules_for_one_kernel_share_its_launch(project):
    rule = '[[tool.gpuobj.kernels]]\nname = "^staged"\n'
    project(
        f'{rule}dynamic-shared = "64K"\n{rule}block-size = 64\nmin-occupancy = "50%"', "launches"
    )
    assert found() == [("occupancy", "staged")]


def test_a_rule_that_no_gpu_meets_with_code_is_no_pass(project):
    project('gpus = "h100"\n[[tool.gpuobj.kernels]]\nname = "^larger"\nmax-registers = 99')
    assert ("no-kernels", "") in found()


def test_damage_passes_no_policy(project, tmp_path):
    project("budget = 1000000")
    (tmp_path / "build/cut.cubin").write_bytes(fixtures.read("gates/new.cubin")[:3000])
    assert run("gate").status in (1, 3)
    assert not gpuobj.gate()


def breaches(tmp_path, code, policy):
    (tmp_path / "gpuobj.toml").write_text(policy)
    answer = gpuobj.gate(code, config=tmp_path / "gpuobj.toml")
    assert answer.passed == (not answer.violations)
    return [(each.gate, each.message) for each in answer.violations]


EVERY_KERNEL = '[[kernels]]\nname = "."\n'
ZEBIN = fixtures.path("intel/pvc.zebin")


@pytest.mark.parametrize(
    ("code", "feature"),
    [(ZEBIN, "printf"), (others.zebin(), "fp64"), (fatbin("k", "compute_80"), "local-memory")],
    ids=["not declared", "no SPIR-V", "PTX"],
)
def test_a_feature_that_the_code_cannot_show_is_not_ruled_out(tmp_path, code, feature):
    [(_, message)] = set(breaches(tmp_path, code, f'{EVERY_KERNEL}never-uses = "{feature}"'))
    assert "unknown" in message


@pytest.mark.oracle
def test_a_hostcall_may_be_a_printf(tmp_path):
    oracles.tool("llvm-objdump")
    kernel = amd.Kernel(arguments=[amd.argument(0, 8, "hidden_hostcall_buffer")])
    policy = f'{EVERY_KERNEL}never-uses = "printf"'
    assert breaches(tmp_path, amd.code_object(), policy) == []
    assert "hostcall" in dict(breaches(tmp_path, amd.code_object([kernel]), policy))["features"]


@pytest.mark.parametrize(
    ("code", "native", "compiling"),
    [(ZEBIN, "pvc", "b580"), (fixtures.path("verdicts/librdc_jit.so"), "a100", "h100")],
    ids=["zebin", "device link"],
)
def test_no_limit_is_met_by_code_that_is_yet_to_be_compiled(tmp_path, code, native, compiling):
    rule = f"{EVERY_KERNEL}max-registers = 256"
    assert breaches(tmp_path, code, f'gpus = "{native}"\n{rule}') == []
    assert set(breaches(tmp_path, code, f'gpus = "{native},{compiling}"\n{rule}')) == {
        ("registers", "its registers are unknown until it is compiled")
    }


def test_a_limit_holds_in_each_mode_of_a_gpu(tmp_path):
    modes = {"gfx90a:xnack-": 8, "gfx90a:xnack+": 99}
    code = amd.bundle(
        {
            amd.bundle_id(t): amd.code_object([amd.Kernel(vgpr=n)], target=t)
            for t, n in modes.items()
        }
    )
    rule = f"{EVERY_KERNEL}max-registers = 64"
    assert breaches(tmp_path, code, f'gpus = "mi250x:xnack-"\n{rule}') == []
    assert "99" in dict(breaches(tmp_path, code, f'gpus = "mi250x"\n{rule}'))["registers"]


def test_intels_spills_are_bytes(tmp_path):
    assert breaches(tmp_path, others.zebin(), f"{EVERY_KERNEL}max-spill-bytes = 96") == []
    assert breaches(tmp_path, others.zebin(), f"{EVERY_KERNEL}max-spill-bytes = 95") == [
        ("spills", "it spills 96 bytes, and the limit is 95")
    ]


@pytest.mark.parametrize("question", [{"gpus": "a100"}, {"expect": "8.0"}])
@pytest.mark.parametrize(
    "other",
    [
        elf.host({"__nv_relfatbin": nvidia.fatbin(nvidia.lto_entry(sm=80))}, type=elf.ET_REL),
        library(nvidia.fatbin(entry("k", "sm_90", declared="sm_80"))),
    ],
    ids=["for a linker", "mislabelled"],
)
def test_gpus_and_targets_pass_where_check_does(tmp_path, question, other):
    (build := tmp_path / "build").mkdir()
    (build / "liba.so").write_bytes(library(fatbin("k", "sm_80")))
    (build / "other.o").write_bytes(other)
    policy = "".join(f'{key} = "{value}"' for key, value in question.items())
    assert (not breaches(tmp_path, build, policy)) == gpuobj.check(build, **question).passed


def test_an_empty_folder_meets_no_budget(tmp_path):
    (tmp_path / "build").mkdir()
    assert [*dict(breaches(tmp_path, tmp_path / "build", "budget = 1"))] == ["no-kernels"]


def test_sarif_points_at_the_source(project):
    project(EXCEPTIONS, "launches")
    results = run("gate", "--format=sarif").json["runs"][0]["results"]
    places = (each["locations"][0]["physicalLocation"] for each in results)
    assert [(x["artifactLocation"]["uri"], x["region"]["startLine"]) for x in places] == [
        ("launches.cu", 3),
        ("launches.cu", 4),
        ("pyproject.toml", 1),
    ]


@pytest.mark.corpus
def test_sarif_follows_its_schema(project):
    jsonschema = pytest.importorskip("jsonschema")
    with zipfile.ZipFile(packages.download("sarif-schema")) as wheel:
        schema = json.loads(wheel.read("sarif-schema.json"))
    assert "2.1.0" in schema["title"]
    project(EXCEPTIONS, "launches")
    jsonschema.validate(run("gate", "--format=sarif").json, schema)
