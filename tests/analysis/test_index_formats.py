"""Indexes that an earlier release wrote."""

import json
import os
import shutil
from itertools import count
from pathlib import Path

import duckdb
import pytest

from gpuobj.analysis.check.api import check
from gpuobj.analysis.doctor.api import doctor
from gpuobj.analysis.index import tables
from gpuobj.analysis.index.api import build_index, query_index
from gpuobj.analysis.index.layout import FORMAT_VERSION
from gpuobj.analysis.index.tables import columns_of
from gpuobj.analysis.listing.api import list_targets
from gpuobj.model.errors import NotFoundError
from tests import fixtures
from tests.analysis.index_helpers import AMD, CUDA, TABLES, all_rows, copies

STORED = Path(__file__).parents[1] / "stored"
FORMAT_1 = STORED / "index-1"


def manifest_of(index):
    return json.loads((index / "gpuobj-index.json").read_text())


def schemas(index, table):
    with duckdb.connect() as database:
        parts = (database.read_parquet(str(path)) for path in (index / table).iterdir())
        return {repr((part.columns, part.types)) for part in parts}


@pytest.mark.parametrize("index", sorted(STORED.glob("index-*")), ids=lambda path: path.name)
def test_a_stored_index_opens_whole(index):
    manifest = manifest_of(index)
    assert index.name == f"index-{manifest['format_version']}"
    for table in TABLES:
        answer = query_index(index, f"FROM {table}")
        assert answer.columns == list(columns_of(table))
        assert len(answer.rows) == sum(part[table] for part in manifest["parts"]) > 0
        assert {row["path"] for row in answer.rows} == {CUDA, AMD}
    compiled = "SELECT path, target, name FROM kernels WHERE kind <> 'ptx' ORDER BY ALL"
    assert [tuple(row.values()) for row in query_index(index, compiled).rows] == sorted(
        (name, each["target"], each["name"])
        for name in (CUDA, AMD)
        for each in fixtures.kernels(name)
    )
    assert {row.path for row in list_targets(index, count_kernels=True).rows} == {CUDA, AMD}
    assert check(index, gpus="h100").verdicts[0].verdict == "native"


@pytest.mark.parametrize("name", ["index-2", "index-3"])
def test_doctor_answers_from_a_stored_index(name):
    rows = doctor(STORED / name, gpus="h100").gpus[0].packages
    assert [row.files for row in rows if row.code == "native"] == [[CUDA]]


def test_todays_format_has_a_stored_sample(tmp_path):
    sample = STORED / f"index-{FORMAT_VERSION}"
    assert manifest_of(sample)["format_version"] == FORMAT_VERSION
    build_index(copies(tmp_path / "tree", 1), tmp_path / "index")
    for table in TABLES:
        assert schemas(sample, table) == schemas(tmp_path / "index", table)


def test_what_an_older_format_lacks_is_null(monkeypatch):
    def wider(table):
        later = 'STRUCT("later" BIGINT, '
        columns = {name: kind.replace("STRUCT(", later) for name, kind in columns_of(table).items()}
        return columns | {"later": "VARCHAR[]"}

    monkeypatch.setattr(tables, "columns_of", wider)
    sql = "SELECT later, producer.later AS nested, declared.target FROM objects"
    answer = query_index(FORMAT_1, sql + " WHERE kind = 'cubin' AND producer NOT NULL")
    assert {(row["later"], row["nested"]) for row in answer.rows} == {(None, None)}
    assert all(row["target"].startswith("sm_") for row in answer.rows)
    assert "has format 1" in answer.limitations[0]


def test_a_run_that_is_refused_leaves_an_older_format_alone(tmp_path):
    index = shutil.copytree(FORMAT_1, tmp_path / "index")
    with pytest.raises(NotFoundError):
        build_index(tmp_path / "missing", index)
    assert (manifest_of(index), all_rows(index)) == (manifest_of(FORMAT_1), all_rows(FORMAT_1))


def test_indexing_again_upgrades_and_never_mixes_columns(tmp_path, monkeypatch):
    tree, numbers = copies(tmp_path / "tree", 2), count()
    index = shutil.copytree(FORMAT_1, tmp_path / "index")
    monkeypatch.setattr(tables, "columns_of", lambda table: columns_of(table) | {"later": "BIGINT"})
    build_index(tree, tmp_path / "fresh")

    def copy_first(source, target, replace=os.replace):
        shutil.copytree(index, tmp_path / f"moment-{next(numbers)}")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_first)
        assert build_index(tree, index, replace=True).dropped == 2
    assert manifest_of(index)["format_version"] == FORMAT_VERSION
    assert all_rows(index) == all_rows(tmp_path / "fresh")
    moments = sorted(tmp_path.glob("moment-*"))
    assert len(moments) > 5
    for moment in [*moments, index]:
        assert [len(schemas(moment, table)) for table in TABLES] == [1, 1, 1]
        assert "later" in query_index(moment, "FROM kernels").columns
    for moment in moments[::3]:
        build_index(tree, moment, jobs=1, replace=True)
        assert all(schemas(moment, table) == schemas(index, table) for table in TABLES)
