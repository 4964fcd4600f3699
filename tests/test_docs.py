"""The examples, code samples, links and parameter lists of the documentation."""

import inspect
import re
import runpy
import shlex

import pytest
from doc_pages import DOC_PAGES, REPOSITORY_ROOT, read_page, read_reference_page

import boostcore
from boostcore.cli import main

EXAMPLES_DIRECTORY = REPOSITORY_ROOT / "examples"
PYTHON_SAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
SHELL_SAMPLE = re.compile(r"```sh\n(.*?)```", re.DOTALL)
RELATIVE_LINK = re.compile(r"]\((?!http)([^)#]*)#?(.*?)\)")
ALL_PAGES = [REPOSITORY_ROOT / "README.md", *DOC_PAGES]
PAGES_WITH_SAMPLES = [page for page in ALL_PAGES if PYTHON_SAMPLE.search(read_page(page))]
ESTIMATOR_FAMILIES = [
    "GradientBoosting",
    "AdaBoost",
    "DecisionTree",
    "RandomForest",
    "ExtraTrees",
    "Bagging",
    "Stacking",
]


def format_page_path(page):
    return page.relative_to(REPOSITORY_ROOT).as_posix()


def test_quickstart_example_is_accurate(capsys):
    runpy.run_path(str(EXAMPLES_DIRECTORY / "quickstart.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.93


def test_optuna_example_prunes_trials(capsys):
    runpy.run_path(str(EXAMPLES_DIRECTORY / "optuna_pruning.py"))
    assert int(capsys.readouterr().out.split()[-1]) > 0


def test_decision_surface_example_ensembles_outperform_single_tree(capsys, tmp_path, monkeypatch):
    script = EXAMPLES_DIRECTORY / "decision_surfaces.py"
    monkeypatch.setattr("sys.argv", [script.name, str(tmp_path / "face.png")])
    runpy.run_path(str(script))
    lines = capsys.readouterr().out.splitlines()
    tree_score, *ensemble_scores = (float(line.split()[-1]) for line in lines)
    assert min(ensemble_scores) > tree_score > 0.85
    assert (tmp_path / "face.png").stat().st_size > 10_000


def test_command_line_samples_succeed(tmp_path, monkeypatch, capfd):
    """The page's first Python sample writes the input files of its shell commands."""
    (text,) = (read_page(page) for page in DOC_PAGES if page.stem == "command-line")
    monkeypatch.chdir(tmp_path)
    exec(PYTHON_SAMPLE.search(text)[1], {})
    commands = "".join(SHELL_SAMPLE.findall(text)).splitlines()
    assert len(commands) > 3
    for program, *args in map(shlex.split, commands):
        assert (program, main(args)) == ("boostcore", 0)


def test_relative_links_resolve():
    for page in ALL_PAGES:
        for path, anchor in RELATIVE_LINK.findall(read_page(page)):
            target = page.parent / path if path else page
            assert target.exists(), (format_page_path(page), path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", read_page(target), re.MULTILINE)
                slugs = [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]
                assert anchor in slugs, (format_page_path(page), anchor)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
@pytest.mark.parametrize("page", PAGES_WITH_SAMPLES, ids=format_page_path)
def test_python_samples_run_and_print(page, capsys, tmp_path, monkeypatch):
    source = "\n".join(PYTHON_SAMPLE.findall(read_page(page)))
    monkeypatch.chdir(tmp_path)
    exec(source, {"__name__": "__main__"})
    assert capsys.readouterr().out


@pytest.mark.parametrize("family", ESTIMATOR_FAMILIES)
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_every_param_is_documented(family, task):
    estimator_class = getattr(boostcore, family + task)
    param_names = inspect.signature(estimator_class).parameters
    text = read_reference_page(param_names)
    for name in param_names:
        assert name in estimator_class.__doc__
        assert f"`{name}`" in text
