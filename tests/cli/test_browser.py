"""The demo's reports in a real browser."""

import shutil

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="needs playwright")
CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on the PATH")

CUT_OFF_LABELS = """[...document.querySelectorAll("svg text")].filter(text => {
    const [inner, outer] = [text, text.ownerSVGElement].map(each => each.getBoundingClientRect());
    return inner.left < outer.left - 2 || inner.right > outer.right + 2
        || inner.top < outer.top - 2 || inner.bottom > outer.bottom + 2;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(params=["report.html", "supplement.html", "hazard/report.html"])
def page(request, browser, demo):
    """The open report. Whatever a test does with it must raise no error and fetch nothing."""
    address = (demo / request.param).as_uri()
    page = browser.new_page(offline=True, viewport={"width": 1280, "height": 800})
    requests, errors = [], []
    page.on("request", lambda sent: requests.append(sent.url))
    page.on("pageerror", errors.append)
    page.on("console", errors.append)
    page.goto(address)
    yield page
    page.close()
    assert (requests, errors) == ([address], [])


def test_every_link_brings_its_section_into_view(page):
    assert page.locator("nav li a").count() == page.locator("main > section").count() > 2
    for link in page.locator("nav li a").all():
        link.click()
        heading = page.locator(f"[id='{link.get_attribute('href')[1:]}'] > h2")
        assert -1 <= heading.bounding_box()["y"] < 800


def test_no_label_is_cut_off_by_the_edge_of_its_figure(page):
    assert page.locator("svg:visible").count() == page.locator("svg").count() > 2
    assert page.evaluate(CUT_OFF_LABELS) == []


@pytest.mark.parametrize(("media", "width"), [("screen", 360), ("print", 660)])
def test_the_page_fits_a_phone_and_a_sheet_of_paper(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width
