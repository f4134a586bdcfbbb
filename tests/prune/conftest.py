import pytest

from gpuobj import prune
from tests import trees
from tests.prune import samples


@pytest.fixture(scope="module")
def smaller(tmp_path_factory):
    """`samples.library()` as it is for an A100."""
    library = samples.library()
    folder = trees.write(tmp_path_factory.mktemp("smaller"), {"in": library})
    prune(folder / "in", folder / "out", gpus="a100", jobs=1)
    assert (folder / "out").stat().st_size < len(library) / 2
    return (folder / "out").read_bytes()


@pytest.fixture
def cut(tmp_path):
    """Prunes these bytes, and returns the answer and the result."""

    def run(data, **request):
        (tmp_path / "in").write_bytes(data)
        answer = prune(tmp_path / "in", tmp_path / "out", jobs=1, force=True, **request)
        return answer, (tmp_path / "out").read_bytes()

    return run
