"""Which package a file belongs to, by the lists that installers write."""

import pytest

import gpuobj
from tests.builders import archives
from tests.gpu_code import fatbin, library
from tests.trees import write

SITE = "env/lib/python3.11/site-packages"
CODE = library(fatbin("k", "sm_80"))
FILES = {
    f"{SITE}/alpha/a.so": CODE,
    "env/bin/tool": CODE,
    f"{SITE}/alpha-1.0.dist-info/RECORD": b"alpha/a.so,,\n../../../bin/tool,,\n",
    f"{SITE}/beta/b.so": CODE,
    f"{SITE}/beta-2.0-py3.11.egg-info/installed-files.txt": b"../beta/b.so\n",
    f"{SITE}/gamma/c.so": CODE,
    f"{SITE}/gamma-3.0.dist-info/RECORD": b"gamma/c.so,,%d\n" % len(CODE),
    f"{SITE}/gamma-4.0.dist-info/RECORD": b"gamma/c.so,,7\n",
    f"{SITE}/stray.so": CODE,
}
OWNERS = {
    "a.so": "alpha==1.0",
    "tool": "alpha==1.0",
    "b.so": "beta==2.0",
    "c.so": "gamma==3.0",
    "stray.so": None,
}


@pytest.mark.parametrize("form", ["folder", "tar", "image"])
@pytest.mark.parametrize(
    "ask", [gpuobj.list_targets, gpuobj.list_kernels, gpuobj.check, gpuobj.size]
)
def test_every_command_names_the_same_packages_in_every_form(form, ask, tmp_path):
    if form == "folder":
        source = write(tmp_path, FILES)
    else:
        source = archives.tar(FILES)
        if form == "image":
            source = archives.tar(archives.oci_files([source]))
    files = [file for file in ask(source).files if file.format == "elf"]
    assert {file.path.rpartition("/")[2]: file.package for file in files} == OWNERS
