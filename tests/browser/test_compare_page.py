import csv

import pytest
from playwright.sync_api import expect

from app_server import tick_only, wait_drawn
from pools import CLASSES, blind_spot_pool
from warm_start import HOLD


def downloaded(page, name):
    wait_drawn(page)  # Each run replaces the link behind a download button.
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def upload(page, name, rows):
    content = "\n".join(["item,label", *(f"{item},{label}" for item, label in rows)])
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": content.encode()})
    expect(page.get_by_role("button", name=f"Remove {name}")).to_be_visible()


def test_without_truth_the_page_shows_picks_and_says_why_selectors_are_off(start, small, page):
    page.goto(f"{start('serve', small.path).url}/compare")
    expect(page.get_by_role("checkbox", name="bald", include_hidden=True)).to_be_disabled()
    expect(page.get_by_text("Off: needs the model, and this project has only its probabilities.")).to_have_count(5)
    tick_only(page, "maxp", "kcenter")
    page.get_by_role("button", name="Compare").click()
    expect(page.locator(".fr-picks")).to_have_count(2)
    queues = {name: [entry.item for entry in small.queue(50, name)] for name in ("maxp", "kcenter")}
    shown = [image.get_attribute("alt") for image in page.locator(".fr-picks img").all()]
    assert shown == queues["maxp"][:12] + queues["kcenter"][:12]
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    assert int(downloaded(page, "overlap.csv")[0]["kcenter"]) == len(set(queues["maxp"]) & set(queues["kcenter"]))


def test_a_replay_needs_a_truth_can_be_cancelled_and_outlasts_a_reload(tmp_path, start, small, page):
    truth = [(item, CLASSES[c]) for item, c in zip(small.items, blind_spot_pool(120).truth, strict=True)]
    compare = page.get_by_role("button", name="Compare")
    page.goto(f"{start('serve', small.path).url}/compare")
    page.get_by_text("Replay against the truth").click()
    expect(page.get_by_text("Labels to spend")).to_be_visible()
    compare.click()
    expect(page.get_by_role("alert")).to_contain_text("This project has no true labels")
    upload(page, "bad.csv", [(small.items[0], "eel")])
    compare.click()
    expect(page.get_by_role("alert")).to_contain_text("bad.csv: line 2: unknown class 'eel'")

    upload(page, "truth.csv", truth)
    (tmp_path / HOLD).touch()
    compare.click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled.")).to_be_visible()
    (tmp_path / HOLD).unlink()
    tick_only(page, "failrank", "random")
    compare.click()
    expect(page.locator(".legendtext").first).to_be_visible()
    page.reload()
    expect(page.locator(".legendtext")).to_have_text(
        ["failrank", "random", "Ideal", "By chance", "Model right", "Model wrong"]
    )
    (tmp_path / "truth.csv").write_text("\n".join(f"{item},{label}" for item, label in truth), "utf-8")
    expected = small.compare(["failrank", "random"], truth=tmp_path / "truth.csv")["selectors"]
    assert [float(row["atrc"]) for row in downloaded(page, "figures.csv")] == pytest.approx(
        [e["atrc"] for e in expected]
    )
    assert len(downloaded(page, "curves.csv")) == 2 * 120
    assert small.labels() == {}
