"""report.html in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from playwright.sync_api import sync_playwright

import pinnbio
from pinnbio.cli import starter
from pinnbio.report import tasks

MARKUP = "<img src=x onerror=alert(1)></script>$\\frac$"


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def opened(browser):
    """Opens a run's page offline, and fails on any error, dialog or request for another file."""
    page, faults = browser.new_context(offline=True, viewport={"width": 420, "height": 800}).new_page(), []
    for kind in ("pageerror", "dialog", "console"):
        page.on(kind, lambda event: faults.append(event))
    page.on("request", lambda request: request.url.endswith("report.html") or faults.append(request.url))

    def open_page(folder):
        page.goto((folder / "report.html").as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield open_page
    assert not faults


def test_the_page_begins_with_the_verdict(command, opened):
    case = Path(__file__).parent / "cases" / "product_only"
    page = opened(command(f"model={case}/model.yaml", f"data={case}/data.csv", "seeds=3", "lodo=time").folder)
    assert page.locator("h2").all_inner_texts() == [
        "Verdict",
        "Estimates",
        "Fits",
        "Profiles",
        "Members and gates",
        "Cross-validation (LODO)",
        "Baselines",
        "Residuals",
        "Equations",
        "Repeating the run",
    ]
    verdict = page.locator("section").first.inner_text()
    assert "The data determine dm and product. The data do not determine ktx and ktl." in verdict
    assert "only ktx*ktl" in verdict


def test_groups_can_be_searched_and_their_names_stay_text(command, opened, decay):
    labels = [MARKUP, *(f"rat {number}" for number in range(30))]
    noise = np.random.default_rng(0).normal(0, 0.01, (len(labels), 9))
    pd.concat(
        decay[1].assign(id=label, y=decay[1]["y"] + own) for label, own in zip(labels, noise, strict=True)
    ).to_csv("t.csv", index=False)
    Path("m.yaml").write_text(yaml.safe_dump(decay[0] | {"name": MARKUP, "time_unit": MARKUP}))
    page = opened(command("model=m.yaml", "data=t.csv", "each=id", "seeds=3", "method=nls").folder)
    assert page.locator("h1").inner_text() == MARKUP
    assert page.locator(".card:visible").count() == 31
    page.fill("#filter", "onerror")
    assert page.locator(".card:visible strong").all_inner_texts() == [f"id {MARKUP}"]


def test_later_figures_say_simulated_and_keep_their_log_axis_to_the_curves():
    folder = Path(starter.__file__).parent
    problem = pinnbio.load_problem(folder / "model.yaml", folder / "data.csv")
    result = pinnbio.fit(problem, pinnbio.Settings(method="nls", intervals="none"))
    figures = tasks.predicted(result, result.predict()) | tasks.designed(result, pd.DataFrame({"time": [1.0]}))
    assert len(figures) == 2
    for figure in figures.values():
        assert figure.get_suptitle().endswith("(simulated data)")
        assert figure.axes[0].get_ylim()[0] > 1e-3
