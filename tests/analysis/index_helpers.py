"""Trees to index, and an index's rows as a program that knows only Parquet sees them."""

import glob
import os
import shutil
from operator import attrgetter
from pathlib import Path

import duckdb
from msgspec.structs import replace

from gpuobj.analysis.index import job
from gpuobj.analysis.index.api import query_index
from gpuobj.analysis.listing.api import list_kernels
from gpuobj.analysis.rows.kernels import KERNEL_FIELDS
from tests import fixtures
from tests.builders import archives
from tests.trees import write

TABLES = ("files", "objects", "kernels")
CUDA, AMD = "cuda/libreference.so", "amd/libvaried.so"


def copies(folder, count):
    return write(folder, {f"lib{n:03}.so": fixtures.read((CUDA, AMD)[n % 2]) for n in range(count)})


def varied_tree(folder):
    """Every fixture, and archives, an image and broken files made of them."""
    shutil.copytree(fixtures.COMPILED, folder)
    cuda, amd = fixtures.read(CUDA), fixtures.read(AMD)
    layers = [archives.tar({"a.so": cuda, "b.so": amd}, "gzip"), archives.tar({".wh.a.so": b""})]
    image = {f"image/{name}": data for name, data in archives.oci_files(layers).items()}
    members = {"demo/a.so": cuda, "demo/__init__.py": b"", "demo/b.so": amd}
    files = {
        "demo-1.0-py3-none-any.whl": archives.zip_archive(members),
        "packed.so.gz": archives.stream(cuda, "gzip"),
        "broken/cut.fatbin": fixtures.read("cuda/stored.fatbin")[:100],
        "broken/cut.so": cuda[:9000],
        "notes.txt": b"no code",
    }
    return write(folder, files | image)


def deadly_job(task):
    """In a worker, this dies on `killer.so` each time, and on `once.so` the first time."""
    names = {Path(source.path).name for each in task.inputs for source in each.sources}
    marker = Path(task.spool, "died")
    if not task.failure and ("killer.so" in names or ("once.so" in names and not marker.exists())):
        marker.touch()
        os._exit(9)
    return job.run_job(task)


def plain_rows(index, table):
    with duckdb.connect() as database:
        pattern = glob.escape(str(index / table)) + "/*.parquet"
        sql = "FROM read_parquet(?, hive_partitioning = false) ORDER BY ALL"
        return database.execute(sql, [pattern]).fetchall()


def all_rows(index):
    return {table: plain_rows(index, table) for table in TABLES}


def column(index, sql):
    answer = query_index(index, sql)
    return [row[answer.columns[0]] for row in answer.rows]


def assert_same_kernels(index, inputs):
    """Indexing runs no disassembler and makes no digests."""
    of_code = ("uses", "stub", "instructions", "code_sha256")
    plain = [name for name in KERNEL_FIELDS if name not in of_code]
    rows = _assert_same_rows(index, inputs, plain, "cubin,ptx,amdgpu")
    if any(row.kind != "amdgpu" for row in rows):
        _assert_same_rows(index, inputs, ["path", "object_id", "name", *of_code[:3]], "cubin,ptx")


def _assert_same_rows(index, inputs, fields, kinds):
    rows = list_kernels(inputs, kinds=kinds, fields=fields).rows
    expected = sorted(map(attrgetter(*fields), rows), key=repr)
    sql = f"SELECT {', '.join(fields)} FROM kernels WHERE kind IN {tuple(kinds.split(','))}"
    found = query_index(index, sql).rows
    assert expected
    assert sorted((tuple(row.values()) for row in found), key=repr) == expected
    return rows


def without_payload_coverage(answer):
    """For `check`, only an index has decoded every image whole."""
    files = [replace(f, coverage=replace(f.coverage, payloads=None)) for f in answer.files]
    return replace(answer, files=files)
