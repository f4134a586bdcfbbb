"""Archives and container images, written by the standard library wherever it can.

`files` is a dict, or a list of pairs where a name repeats, from a path to bytes, a link or FOLDER.
"""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import struct
import tarfile
import zipfile
import zlib
from typing import NamedTuple

from tests.builders.common import as_bytes, given, pad, zstd

FOLDER = None
STREAM_CODECS = {
    "gzip": lambda data: gzip.compress(data, mtime=0),
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": bz2.compress,
    "zstd": zstd.compress,
}
ZIP_METHODS = {"none": 0, "deflate": 8, "bzip2": 12, "zstd": 93, "xz": 95}
OCI = "application/vnd.oci.image."


class Symlink(NamedTuple):
    target: str


class Hardlink(NamedTuple):
    target: str


def _pairs(files):
    return files.items() if isinstance(files, dict) else files


def stream(data, codec):
    return data if codec == "none" else STREAM_CODECS[codec](data)


def tar(files, codec="none", *, format=tarfile.PAX_FORMAT):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w", format=format) as archive:
        for name, content in _pairs(files):
            info = tarfile.TarInfo(name)
            if content is FOLDER:
                info.type = tarfile.DIRTYPE
            elif isinstance(content, Symlink | Hardlink):
                info.type = tarfile.SYMTYPE if isinstance(content, Symlink) else tarfile.LNKTYPE
                info.linkname = content.target
            else:
                info.size = len(content)
            archive.addfile(info, io.BytesIO(content) if info.size else None)
    return stream(output.getvalue(), codec)


def zip_archive(files, method=zipfile.ZIP_DEFLATED, *, comment=b""):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        archive.comment = comment
        for name, content in _pairs(files):
            info = zipfile.ZipInfo(name + "/" if content is FOLDER else name)
            if isinstance(content, Symlink):
                info.create_system, info.external_attr = 3, 0o120777 << 16
                content = content.target
            archive.writestr(info, content or b"", method)
    return output.getvalue()


def raw_zip(name, data, codec, *, stored=None, size=None, flags=0, copies=1):
    """One member as `zipfile` cannot write it: any codec, a false size, or listed many times."""
    name = as_bytes(name)
    if stored is None:
        stored = zlib.compress(data, wbits=-15) if codec == "deflate" else stream(data, codec)
    method = 98 if codec == "ppmd" else ZIP_METHODS[codec]
    sizes = len(stored), given(size, len(data)), len(name), 0
    shared = struct.pack("<HHH4xIIIHH", 20, flags, method, zlib.crc32(data), *sizes)
    body = b"PK\3\4" + shared + name + stored
    directory = (b"PK\1\2\x14\0" + shared + bytes(14) + name) * copies
    end = struct.pack("<4s4xHHII2x", b"PK\5\6", copies, copies, len(directory), len(body))
    return body + directory + end


def ar(files):
    """The plainest ar archive, as in a .deb: names of up to 16 bytes and no symbol table."""
    members = (
        f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(data):<10}`\n".encode() + pad(data, 2)
        for name, data in _pairs(files)
    )
    return b"!<arch>\n" + b"".join(members)


def deb(files, codec="xz"):
    suffix = {"none": "", "gzip": ".gz", "xz": ".xz", "bzip2": ".bz2", "zstd": ".zst"}[codec]
    return ar(
        {
            "debian-binary": b"2.0\n",
            "control.tar.gz": tar({"./control": b"Package: sample\n"}, "gzip"),
            f"data.tar{suffix}": tar({f"./{name}": data for name, data in files.items()}, codec),
        }
    )


def conda(files):
    """The .conda format. The older one is `tar(files, "bzip2")`."""
    parts = {
        "metadata.json": b'{"conda_pkg_format_version": 2}',
        "pkg-sample.tar.zst": tar(files, "zstd"),
        "info-sample.tar.zst": tar({"info/index.json": b"{}"}, "zstd"),
    }
    return zip_archive(parts, zipfile.ZIP_STORED)


def blob_path(data):
    return "blobs/sha256/" + hashlib.sha256(data).hexdigest()


class OciLayout:
    """Collects blobs. Each method stores one and returns its descriptor."""

    def __init__(self):
        self.blobs = {}

    def blob(self, data, media_type):
        self.blobs[blob_path(data)] = data
        digest = "sha256:" + hashlib.sha256(data).hexdigest()
        return {"mediaType": media_type, "digest": digest, "size": len(data)}

    def image(self, layers, media_type=OCI + "layer.v1.tar", *, platform=None):
        """`layers` are the bytes of each, from the bottom up; `platform` is as `linux/arm/v7`."""
        keys = (
            dict(zip(("os", "architecture", "variant"), platform.split("/"), strict=False))
            if platform
            else {}
        )
        manifest = {
            "schemaVersion": 2,
            "config": self.blob(json.dumps(keys).encode(), OCI + "config.v1+json"),
            "layers": [self.blob(layer, media_type) for layer in layers],
        }
        descriptor = self.blob(json.dumps(manifest).encode(), OCI + "manifest.v1+json")
        return descriptor | ({"platform": keys} if keys else {})

    def index(self, manifests):
        return self.blob(_index(manifests), OCI + "index.v1+json")

    def files(self, manifests):
        marker = b'{"imageLayoutVersion": "1.0.0"}'
        return self.blobs | {"index.json": _index(manifests), "oci-layout": marker}


def _index(manifests):
    return json.dumps({"schemaVersion": 2, "manifests": manifests}).encode()


def _saved_manifest(stacks):
    images = [{"Config": "config.json", "RepoTags": None, "Layers": paths} for paths in stacks]
    return {"manifest.json": json.dumps(images).encode()}


def oci_files(*images):
    """The files of an OCI layout. Each image is a list of layers' bytes, from the bottom up."""
    layout = OciLayout()
    return layout.files([layout.image(layers) for layers in images])


def docker_files(*images):
    """What `docker save` writes from version 25 on."""
    stacks = [[blob_path(layer) for layer in layers] for layers in images]
    return oci_files(*images) | _saved_manifest(stacks)


def old_docker_files(*images):
    """What it wrote before: a folder for each layer, with a symlink where one repeats."""
    files, first_paths, stacks = {"config.json": b"{}"}, {}, []
    for layers in images:
        stacks.append([])
        for layer in layers:
            path = f"{len(files):064x}/layer.tar"
            first = first_paths.setdefault(layer, path)
            files[path] = layer if first == path else Symlink(f"../{first}")
            stacks[-1].append(path)
    return files | _saved_manifest(stacks)


def makeself(payload):
    """A shell script that unpacks what follows its last line."""
    return b'#!/bin/sh\nskip=4\ntail -n +$skip "$0" | tar x; exit\n' + payload
