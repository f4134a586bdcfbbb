import pytest

from gpuobj.gpus.drivers import minimum_driver, parse_driver
from gpuobj.gpus.image import Image
from gpuobj.model.errors import RequestError


@pytest.mark.parametrize(
    ("kind", "facts", "need"),
    [
        ("cubin", {"toolkit": "10.2"}, (440, 440, "CUDA 10.2")),
        ("cubin", {"toolkit": "11.8"}, (450, 450, "CUDA 11.8")),
        ("cubin", {"toolkit": "12.9.86", "compression": "lz4"}, (525, 525, "CUDA 12.9")),
        ("cubin", {"toolkit": "12.8", "compression": "zstd"}, (550, 550, "zstd compression")),
        ("cubin", {"toolkit": "13.0", "compression": "zstd"}, (580, 580, "CUDA 13.0")),
        ("cubin", {"toolkit": "14.0"}, (None, 580, "CUDA 14.0")),
        ("cubin", {}, (None, 0, "an unrecorded toolkit")),
        (
            "cubin",
            {"compression": "zstd"},
            (None, 550, "zstd compression and an unrecorded toolkit"),
        ),
        ("ptx", {"ptx_version": "7.8", "toolkit": "11.8"}, (520, 520, "PTX 7.8")),
        ("ptx", {"ptx_version": "8.7"}, (570, 570, "PTX 8.7")),
        ("ptx", {"ptx_version": "9.5"}, (620, 620, "PTX 9.5")),
        ("ptx", {"ptx_version": "9.6"}, (None, 620, "PTX 9.6")),
        ("ptx", {"ptx_version": "4.3"}, (384, 384, "PTX 4.3")),
        ("ptx", {"ptx_version": "x"}, (None, 0, "an unrecorded PTX version")),
        ("amdgpu", {"compression": "zstd"}, None),
    ],
)
def test_minimum_driver(kind, facts, need):
    assert minimum_driver(Image(kind, None, **facts)) == need


@pytest.mark.parametrize("text", ["535", "535.104.05", " R535 ", "535.98"])
def test_parse_driver(text):
    assert parse_driver(text) == 535


@pytest.mark.parametrize("text", ["", "12.2", "latest", "-535", "5350", "535."])
def test_not_a_driver(text):
    with pytest.raises(RequestError, match="not an NVIDIA driver version"):
        parse_driver(text)
