import importlib.util
import os
import pathlib
import re

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

NOTEBOOKS = sorted((pathlib.Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
MACHINE_PATH = re.compile(r"(?<![\w.])/(home|Users|root|tmp|work|var|opt|usr)/|site-packages|:\\\\")

each_notebook = pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def plots(notebook):
    """The number of pictures under each cell."""
    return [
        sum("image/png" in output.get("data", {}) for output in cell.outputs)
        for cell in code_cells(notebook)
    ]


@each_notebook
def test_is_committed_with_its_plots_and_nothing_of_the_machine(file):
    notebook = nbformat.read(file, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any(plots(notebook))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        output.get("data", {}).pop("image/png", None)
    assert not MACHINE_PATH.search(nbformat.writes(notebook))


@each_notebook
def test_runs_and_draws_its_plots(file, tmp_path):
    notebook = nbformat.read(file, as_version=4)
    for module in notebook.metadata.get("cvxreg", {}).get("needs", []):
        if importlib.util.find_spec(module) is None:
            pytest.skip(f"needs {module}")
    committed = plots(notebook)
    # With no folders of kernels to search, "python3" can only be the running interpreter.
    kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    inline = {**os.environ, "MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    client = NotebookClient(notebook, kernel, timeout=900)
    client.execute(cwd=str(tmp_path), env=inline, cleanup_kc=True)
    assert plots(notebook) == committed
