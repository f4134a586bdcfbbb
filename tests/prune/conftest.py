import pytest

from gpuobj import prune


@pytest.fixture
def cut(tmp_path):
    """Prunes these bytes, and returns the answer and the result."""

    def run(data, **request):
        (tmp_path / "in").write_bytes(data)
        answer = prune(tmp_path / "in", tmp_path / "out", jobs=1, **request)
        return answer, (tmp_path / "out").read_bytes()

    return run
