"""The page in a real browser."""

import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from evenhand.core.blocks import Section
from evenhand.core.report import Report
from tests.report.examples import awkward_charts, full_report

MARKUP = "<img src=x> $1-$2"


@pytest.fixture(scope="module")
def browser(missing):
    program = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if program is None:
        missing("no Chromium is on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Open a report with JavaScript off. The page may ask for nothing but itself."""
    context = browser.new_context(java_script_enabled=False, offline=True)
    page, file, requests, complaints = context.new_page(), tmp_path / "report.html", [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))

    def open_report(report):
        report.save(file)
        page.goto(file.as_uri())
        return page

    yield open_report
    context.close()
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]
    assert complaints == []


def test_the_page_reads_on_any_window(visit):
    page = visit(full_report(MARKUP))
    assert page.get_by_role("heading", level=1).inner_text() == f"Audit of {MARKUP}"
    assert page.locator("script").count() == 0
    assert page.get_by_role("img", name=re.compile("^Chart: ")).count() == 4
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [32] * 3
    page.get_by_text("The numbers").first.click()
    assert page.get_by_role("cell", name="+20.0 (+16.0 to +24.0)").is_visible()
    for window in (1200, 360):
        page.set_viewport_size({"width": window, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= window


def test_print_shows_the_findings_that_the_screen_folds_away(visit):
    page = visit(full_report())
    folded = page.locator("details.lesser li").first
    assert not folded.is_visible()
    page.emulate_media(media="print")
    assert folded.is_visible()
    assert 2 <= len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="A4"))) <= 8


def test_no_label_leaves_its_chart(visit):
    page = visit(Report(title="T", sections=[Section(title="S", blocks=awkward_charts())]))
    cut_off = page.evaluate(
        """[...document.querySelectorAll("svg text")].filter(text => {
            const own = text.getBoundingClientRect();
            const chart = text.closest("svg").getBoundingClientRect();
            return own.left < chart.left - 2 || own.right > chart.right + 2
                || own.top < chart.top - 2 || own.bottom > chart.bottom + 2;
        }).map(text => text.textContent)"""
    )
    assert page.locator("svg").count() > len(awkward_charts()), "200 rows come in panels"
    assert cut_off == []
