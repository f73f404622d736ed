import numpy as np
import torch
from playwright.sync_api import expect

from app_server import choose
from failrank.store.folder import ProjectFolder
from failrank.workflows.certify.results import cached_certificates


def test_an_image_is_certified_and_its_bracket_shown(task, start, page):
    project = task.project()
    project.audit(5)
    page.goto(f"{start('serve', project.path).url}/certify")
    expect(page.get_by_text("Nothing is certified yet")).to_be_visible()
    choose(page, "Images", "Chosen by picture")
    tile = page.locator("img[data-tile]").nth(1)
    name = tile.get_attribute("data-tile")
    expect(page.locator(".fr-grid-all")).to_have_text("Tick all 145")
    tile.click()
    expect(page.locator(".fr-grid-count")).to_have_text("1 ticked")
    page.get_by_role("button", name="Certify").click()
    expect(page.locator(".fr-bracket")).to_be_visible(timeout=240_000)

    (entry,) = cached_certificates(ProjectFolder(project.path))["images"]
    assert (entry["item"], 0 < entry["radius"] < entry["attack"]) == (name, True)
    expect(page.locator(".fr-ends b")).to_have_text([f"{255 * entry[key]:.3g}/255" for key in ("radius", "attack")])
    expect(page.locator(".fr-tile")).to_contain_text([entry["predicted"], entry["attacked"], "Difference"])
    images = torch.tensor(np.array([np.load(entry[key]) for key in ("input", "counterexample")]))
    before, after = task.module()(images).argmax(dim=1)
    assert before != after
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the counterexample").click()
    assert np.array_equal(np.load(download.value.path()), images[1])
    page.get_by_role("tab", name="Accuracy under attack").click()
    expect(page.locator(".st-key-certified .legendtext").first).to_have_text("Version 0, certified")
