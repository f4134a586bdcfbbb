"""Rows that stand for different things look different."""

from itertools import product

import pytest

from gpuobj.cli.render.name_labels import shorten_apart
from tests import fixtures
from tests.builders import archives, nvidia
from tests.command import run

FILLER = "ns::Wrapper<ns::Inner<int, long>, ns::Other<char>>, " * 4
TEMPLATES = [
    f"void ns::launch<{FILLER}{element}, {FILLER}ns::{layout}>(int)"
    for element, layout in product(("float", "double"), ("Left", "Right"))
]
GENERATED = [f"gemm_{'Tile_' * 30}MT{size}_{'Tile_' * 30}" for size in (64, 128)]
NEARLY_EQUAL = ["a::" * 40 + "k(int)", "b::" * 40 + "k(int)", "k" * 90, "k" * 91, "k(int)", "k"]


def test_overloads_get_their_parameters_where_other_names_do_not_fit():
    labels = shorten_apart(["over(int*)", "over(float*)", f"long({'int, ' * 20}int)"], 30)
    assert list(labels.values()) == ["over(int*)", "over(float*)", "long"]


def test_long_names_show_where_they_differ():
    assert [text.split(" @")[0] for text in shorten_apart(TEMPLATES, 40).values()] == [
        f"launch...{marks}"
        for marks in ("float, Left", "float, Right", "double, Left", "double, Right")
    ]
    assert [text.split("...")[1].split()[0] for text in shorten_apart(GENERATED, 40).values()] == [
        "MT64",
        "MT128",
    ]


@pytest.mark.parametrize("width", [20, 33, 80])
def test_labels_are_distinct_and_fit(width):
    names = [*TEMPLATES, *GENERATED, *NEARLY_EQUAL]
    labels = set(shorten_apart(names, width).values())
    assert len(labels) == len(names)
    assert max(map(len, labels)) <= width


def test_the_kernel_table_tells_overloads_apart():
    table = run("kernels", fixtures.path("cuda/libvaried.so")).stdout
    assert "overloaded(float*)" in table


def test_the_file_is_named_although_the_rows_shown_are_from_one():
    name = "a_long_module_name.cpython-311-x86_64-linux-gnu.so"
    library = nvidia.library(nvidia.fatbin(nvidia.cubin_entry()))
    wheel = archives.zip_archive({f"a/{name}": library, f"b/{name}": library})
    header, row, legend, _ = run("kernels", "-", "--limit", 1, stdin=wheel).stdout.splitlines()
    assert (header.split()[-1], row.split()[-1]) == ("FILE", "1")
    assert legend.startswith("FILE 1: ")
    assert legend.endswith(f"a/{name}")


def test_a_long_list_of_targets_is_wrapped():
    numbers = (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121)
    fatbin = nvidia.fatbin(*(nvidia.ptx_entry(sm=sm) for sm in numbers))
    wheel = archives.zip_archive({f"{letter * 60}.fatbin": fatbin for letter in "ab"})
    table = run("targets", "-", stdin=wheel).stdout
    assert all(table.count(f"{sm}(ptx)") == 2 for sm in numbers)
    assert max(map(len, table.splitlines())) <= 100
