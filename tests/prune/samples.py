"""Inputs for `prune`, large enough for a cut to free whole pages."""

import base64
import hashlib
import json
import posixpath
import random
import zipfile

from tests.builders import amd, archives, elf
from tests.builders import nvidia as nv
from tests.builders.linked import Library

CUDA_TARGETS = ("sm_75", "sm_80", "sm_86", "sm_90", "compute_90")
HIP_TARGETS = ("gfx90a", "gfx942", "gfx1100")
RECORD_BYTES = 600
"""The most that the record of one cut adds to a library."""


def _ballast(label, size):
    """It compresses to about half."""
    return random.Random(label).randbytes(size // 2).hex().encode()


def cuda_entry(label, name="add_one", *, size=6000, **options):
    """For `sm_90a` or `compute_80`. With the name None, it has no kernels."""
    kind, _, target = label.partition("_")
    sm, suffix = int(target.rstrip("af")), target.lstrip("0123456789")
    ballast = _ballast(f"{label} {name}", size)
    if kind == "compute":
        body = nv.REFERENCE_ENTRY.replace("add_one", name) if name else ""
        text = nv.ptx(f"{body}\n// {ballast.decode()}\n", target=f"sm_{target}")
        return nv.ptx_entry(text, sm=sm, suffix=suffix, **options)
    kernels, extra = [nv.Kernel(name)] if name else [], [elf.Section(".nv.global.init", ballast)]
    cubin = nv.cubin(kernels, sm=sm, suffix=suffix, extra_sections=extra, abi=7 if sm < 100 else 8)
    return nv.cubin_entry(cubin, sm=sm, suffix=suffix, **options)


def fatbin(*labels, name="add_one", **options):
    return nv.fatbin(*(cuda_entry(label, name, **options) for label in labels or CUDA_TARGETS))


def bundle(*targets, name="add_one", size=6000, align=4096):
    def code(target):
        version = 6 if "generic" in target else 5
        built = amd.code_object([amd.Kernel(name)], target=target, version=version)
        return built + _ballast(f"{target} {name}", size)

    return amd.bundle({amd.bundle_id(t): code(t) for t in targets or HIP_TARGETS}, align=align)


def library(*fatbins, **options):
    return Library(cuda=fatbins or (fatbin(), fatbin(name="scale")), **options).build()


def record_line(name, data):
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\r\n"


def package(files, licence="MIT"):
    """The files, and the dist-info folder of a package `sample` that lists them."""
    info = "sample-1.0.dist-info"
    files = files | {
        f"{info}/METADATA": (
            f"Metadata-Version: 2.1\nName: sample\nVersion: 1.0\nLicense: {licence}\n".encode()
        ),
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n",
    }
    lines = [record_line(name, data) for name, data in files.items()]
    return files | {f"{info}/RECORD": "".join([*lines, f"{info}/RECORD,,\r\n"]).encode()}


def without_cut_lists(files):
    """The files as if no package had a list of cuts. What the records say of one must be true."""
    lists = [name for name in files if "gpuobj-pruned" in name]
    assert lists
    rest = {name: data for name, data in files.items() if name not in lists}
    for name in (each for each in lists if each.endswith(".json")):
        record = posixpath.join(posixpath.dirname(name), "RECORD")
        line = record_line("/".join(name.split("/")[-2:]), files[name]).encode()
        assert rest[record].splitlines()[-1] == line.rstrip()
        rest[record] = b"".join(rest[record].splitlines(keepends=True)[:-1])
    for name in (each for each in files if each.startswith("conda-meta/sample")):
        if name not in lists:
            rest[name] = _conda_record_of(rest, files, json.loads(files[name]), lists)
    return rest


def _conda_record_of(rest, files, record, lists):
    rows = {row["_path"]: row for row in record["paths_data"]["paths"]}
    for name in (*lists, *(each for each in rows if each.endswith("RECORD"))):
        assert rows[name].items() >= conda_stamp(files[name]).items()
        rows[name] |= conda_stamp(rest.get(name, b""))
    record["paths_data"]["paths"] = [row for name, row in rows.items() if name not in lists]
    for name in lists if "files" in record else ():
        record["files"].remove(name)
    return json.dumps(record, indent=2).encode() + b"\n"


def conda_stamp(data):
    hashes = dict.fromkeys(("sha256", "sha256_in_prefix"), hashlib.sha256(data).hexdigest())
    return {"size_in_bytes": len(data), **hashes}


WHEEL_NAME = "sample-1.0-py3-none-any.whl"


def wheel(files, licence="MIT", method=zipfile.ZIP_DEFLATED):
    return archives.zip_archive(package(files, licence), method)
