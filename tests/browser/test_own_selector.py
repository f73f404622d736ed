"""A selector from a separate installed package, in the app and its workers."""

from playwright.sync_api import expect

from app_server import IMAGE, tick_only, with_map
from plugin_packages import install, put_on_path, selector_source
from pools import blind_spot_pool


def test_an_installed_selector_labels_maps_and_compares(tmp_path, monkeypatch, start, small, page):
    site = put_on_path(tmp_path / "site", monkeypatch)
    install(site, "own_package", selector_source("own"))
    install(site, "failing_package", selector_source("failing", "1 / 0"))
    best = [small.items[row] for row in (-blind_spot_pool(120).probs[:, 0]).argsort()[:12]]
    failure = page.get_by_text("the selector failing failed in scores (failing_package.py, line 7): ZeroDivisionError")

    page.goto(start("serve", with_map(small).path).url)
    page.locator(".fr-bar select").select_option("failing")
    expect(failure).to_contain_text("The queue is ordered by failrank instead.")
    page.locator(".fr-bar select").select_option("own")
    expect(page.locator(IMAGE)).to_have_attribute("data-item", best[0])
    expect(page.locator(".fr-why")).to_contain_text("A score of its own.")
    expect(failure).to_be_hidden()

    page.get_by_role("link", name="Map").click()
    page.get_by_label("Sort by").select_option("score")
    page.get_by_label("Score from").select_option("failing")
    expect(page.locator(".fr-grid").locator(failure)).to_be_visible()
    page.get_by_label("Score from").select_option("own")
    expect(page.locator("img[data-tile]").first).to_have_attribute("data-tile", best[0])

    page.get_by_role("link", name="Compare").click()
    expect(page.get_by_test_id("stCheckbox").last).to_have_text("own")
    tick_only(page, "own")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".fr-picks img")).to_have_count(12)
    assert [image.get_attribute("alt") for image in page.locator(".fr-picks img").all()] == best
