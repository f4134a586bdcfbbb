"""The binaries whose size pages are tested."""

import itertools

from tests import fixtures
from tests.builders import nvidia

SCRIPT = "</script><script>window.hacked=1</script>"
MARKUP = '<a href="#x">link</a><img src=x onerror="window.hacked=1">'
FILL_FLOAT, FILL_INT = "void fill<float>(float*)", "void fill<int>(int*)"
KERNELS = [
    nvidia.Kernel(SCRIPT, code_bytes=90_000),
    nvidia.Kernel(MARKUP, code_bytes=80_000),
    nvidia.Kernel("_Z4fillIfEvPT_", code_bytes=70_000),
    nvidia.Kernel("_Z4fillIiEvPT_", code_bytes=60_000),
    *(nvidia.Kernel(f"small_{number:02}", code_bytes=16 * number) for number in range(1, 31)),
]
FATBIN = nvidia.fatbin(
    nvidia.cubin_entry(nvidia.cubin(KERNELS, sm=90), sm=90),
    nvidia.cubin_entry(nvidia.cubin(KERNELS[2:4], sm=80), sm=80),
)
LIBRARIES = {
    "pkg/a/libsame.so": fixtures.EXAMPLE.read_bytes(),
    "pkg/b/libsame.so": fixtures.read("cuda/libreference.so"),
    "pkg/libbuilt.so": nvidia.library(FATBIN),
    "pkg/__init__.py": b"pass\n",
}
# As in Thrust, the instances of a family part at several places of one long name.
TEMPLATES = nvidia.library(
    nvidia.fatbin(
        *(
            nvidia.cubin_entry(
                nvidia.cubin(
                    [
                        nvidia.Kernel(f"_ZN3lib4{family}I4pairI{key}E4lessI{value}ELi{block}EEEvv")
                        for family, key, value, block in itertools.product(
                            ("sort", "scan"), "ifd", "sl", (64, 128)
                        )
                    ],
                    sm=sm,
                ),
                sm=sm,
            )
            for sm in (80, 90)
        )
    )
)
LONG_STEM = "N" * 3000
LONG_RAW, LONG_NAME = f"_Z1kI3000{LONG_STEM}fEvv", f"void k<{LONG_STEM}, float>()"
