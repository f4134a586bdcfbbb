"""Reads and operates an open size page."""

import re

import pytest

from tests.command import run


def rows_of(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{table} :is(tbody, tfoot) tr").evaluate_all(script)


def printed_rows(*arguments):
    table = run("size", *arguments).stdout.partition("\n\n")[0]
    return [re.split(r"  +", line) for line in table.splitlines()[1:]]


def kernels_in(page):
    return page.locator("#kernels summary").all_text_contents()


def shown_kernels(page):
    script = """all => all.map(name => [...name.childNodes].map(part =>
        part.className === "middle"
            && getComputedStyle(part).fontSize === "0px" ? "…" : part.textContent).join(""))"""
    return page.locator("#kernels summary").evaluate_all(script)


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            return
    pytest.fail(f"Tab does not reach {text}")


def boxes(page, which=".box"):
    labels = page.locator(which).evaluate_all("boxes => boxes.map(box => box.ariaLabel)")
    return [label.rpartition(", ")[0] for label in labels]


def arrive(page, name):
    page.locator("#trail strong", has_text=name).wait_for()


def zoom_into(page, name):
    page.locator(f".outer[aria-label*='{name}']").click(position={"x": 8, "y": 8})
    arrive(page, name)
