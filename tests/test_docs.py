"""The code in the manual and the notebooks runs, and the manual's links lead somewhere."""

import importlib
import inspect
import multiprocessing
import pathlib
import re
import sys
from concurrent.futures import ProcessPoolExecutor

import nbclient
import nbformat
import pytest

ROOT = pathlib.Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PUBLIC = """wsc_envs wsc_envs.workflows wsc_envs.marketplace wsc_envs.network ipa_envs
agents agents.deep agents.sb3 servicezoo_bench""".split()
LIBRARIES = """gymnasium pettingzoo pydantic pandas matplotlib.figure scipy.optimize networkx
numba.np.arraymath numba.np.linalg numba.np.npyimpl numba.typed""".split()
AS_SCRIPT = """
import runpy, sys
assert "servicezoo_core" not in sys.modules
runpy.run_path("page.py", run_name="__main__")
"""


def short(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("page", [page for page in PAGES if CODE.search(page.read_text())], ids=short)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    """Each in a process of its own, which starts with some libraries loaded, but nothing of ours."""
    (tmp_path / "page.py").write_text("\n".join(CODE.findall(page.read_text())))
    monkeypatch.chdir(tmp_path)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LIBRARIES)
    with ProcessPoolExecutor(1, context) as process:
        process.submit(exec, AS_SCRIPT, {}).result()


@pytest.mark.parametrize("page", PAGES, ids=short)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)# ]*)#?([^) ]*)[ )]", CODE.sub("", page.read_text())):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize(
    ("page", "example"), [("architecture.md", "own_game/my_game.py"), ("suite.md", "my_agent.py")]
)
def test_a_page_shows_its_example_as_it_is(page, example):
    code = (ROOT / "examples" / example).read_text().split('"""\n\n', 1)[1]
    assert code in CODE.findall((ROOT / "docs" / page).read_text())


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_explains_its_arguments_and_has_an_example(module):
    faults = []
    for name in importlib.import_module(module).__all__:
        value = getattr(sys.modules[module], name)
        if inspect.isclass(value) or inspect.isfunction(value):
            text = inspect.getdoc(value) or ""
            arguments = inspect.signature(value).parameters if inspect.isfunction(value) else ()
            arguments = () if "arguments are those" in text else arguments
            faults += [f"{name}({one})" for one in arguments if not re.search(rf"\b{one}\b", text)]
            faults += [name] * (">>>" not in text)
    assert not faults


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=short)
def test_a_notebook_runs_and_shows_something(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # so that the kernel chooses, as it does for a user
    notebook = nbformat.read(path, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {
        kind
        for cell in notebook.cells
        for output in cell.get("outputs", ())
        for kind in output.get("data", ())
    }
    assert {"text/html", "image/png"} <= shown
