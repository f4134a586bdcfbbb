"""Real packages, through pip as it is configured."""

import pytest

import gpuobj
from tests.corpus.packages import cache_folder, torch_environment

pytestmark = [pytest.mark.corpus, pytest.mark.large, pytest.mark.timeout(3600)]


@pytest.fixture(autouse=True)
def lasting_cache(monkeypatch):
    monkeypatch.setenv("GPUOBJ_CACHE_DIR", str(cache_folder() / "records"))


def verdicts(answer):
    return [[(e.name, e.version, e.status, e.code) for e in gpu.packages] for gpu in answer.gpus]


def test_torch_gets_the_answers_of_its_installed_environment():
    gpus = "h100,t4,v100,rx7900xtx"
    before = gpuobj.doctor(install="torch==2.14.1", gpus=gpus)
    print(f"downloaded {before.downloaded_bytes:,} bytes")
    assert verdicts(before) == verdicts(gpuobj.doctor(torch_environment(), gpus=gpus))
    assert gpuobj.doctor(install="torch==2.14.1", gpus="a100").downloaded_bytes == 0


def test_the_newest_torch_for_a_v100():
    answer = gpuobj.suggest("torch", gpus="v100")
    print(answer)
    assert answer.version == "2.10.0"
    assert gpuobj.doctor(install="torch==2.10.0", gpus="v100")
    assert not gpuobj.doctor(install="torch==2.11.0", gpus="v100")
