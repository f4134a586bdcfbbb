"""Every name that a table prints for a real library finds its kernel again."""

import pytest

import gpuobj
from gpuobj.analysis.listing.lookup import Lookup
from gpuobj.model.name_patterns import name_pattern
from tests.command import run
from tests.corpus import packages

pytestmark = pytest.mark.corpus


@pytest.mark.parametrize("options", [[], ["--gpu=h100", "--block-size=32"]])
def test_nvjpeg(options):
    [library] = packages.libraries("nvjpeg13")
    with gpuobj.open(library) as file:
        objects = (each for each in file.code_objects() if each.target == "sm_90")
        count = sum(len(list(each.kernels())) for each in objects if each.kind == "cubin")
    kernels = gpuobj.inspect(library, analysis="kernels", targets="sm_90").kernels
    lines = run("kernels", library, "--target=sm_90", *options).stdout.splitlines()
    at = next(number for number, line in enumerate(lines) if line.endswith("KERNEL"))
    labels = [line[lines[at].index("KERNEL") :] for line in lines[at + 1 : at + 1 + count]]
    assert count > 100
    for kernel, label in zip(kernels, labels, strict=True):
        lookup = Lookup(label)
        lookup.observe(kernels)
        assert (kernel.name in lookup.names, len(lookup.candidates)) == (True, 1), label
        assert name_pattern(label).matches(kernel.name, kernel.demangled_name)
    assert run("show", library, max(labels, key=len)).status == 0
