"""Every example in the README, the manual and the docstrings runs."""

import doctest
import importlib
import re

import matplotlib
import pytest

import cvxreg as cr
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_DOCTESTS = [
    file for file in sorted((ROOT / "cvxreg").rglob("*.py")) if ">>> " in file.read_text("utf-8")
]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for code in EXAMPLE.findall(page.read_text("utf-8")):
            exec(compile(code, page.name, "exec"), namespace)
    except cr.MissingExtra as missing:
        pytest.skip(str(missing))
    finally:
        importlib.import_module("matplotlib.pyplot").close("all")
    assert namespace["cr"] is cr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("file", WITH_DOCTESTS, ids=lambda file: file.stem)
def test_docstrings(file):
    module = importlib.import_module(".".join(file.relative_to(ROOT).with_suffix("").parts))
    assert doctest.testmod(module, extraglobs={"cr": cr}).failed == 0


def test_public_names_have_docstrings():
    assert [name for name in cr.__all__ if not getattr(cr, name).__doc__] == []
