import numpy as np
from playwright.sync_api import expect

from app_server import IMAGE, answer, shown, wait_saved
from failrank.store.folder import ProjectFolder
from staged_pool import FIRST, SIZE, StagedPool


def test_labeling_goes_on_while_stages_arrive(tmp_path, monkeypatch, start, page):
    staged = StagedPool(tmp_path)
    project = staged.cut_off(monkeypatch, **staged.model)
    ProjectFolder(project.path).cache.put("evened128-umap", np.random.default_rng(0).random((FIRST, 2)))
    staged.allow(0)
    first, labels = set(project.items), {}
    try:
        page.goto(start("serve", project.path).url)
        expect(page.get_by_text(f"of {SIZE} indexed")).to_be_visible()
        expect(page.get_by_text("Audit images begin once indexing is complete")).to_be_visible()
        expect(page.locator(IMAGE)).to_be_visible()
        page.get_by_role("combobox", name="Audit share").select_option("100")
        labels |= {answer(page, "1"): "r" for _ in range(3)}
        page.get_by_role("combobox", name="Audit share").select_option("0")
        expect(page.locator(IMAGE)).to_be_visible()
        card, on_screen = page.locator(".fr-audit").element_handle(), shown(page)
        place = card.bounding_box()

        staged.allow(150)
        expect(page.get_by_text(f"{96 - len(labels)} left")).to_be_visible(timeout=120_000)
        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_role("button", name="Resume")).to_be_visible()
        assert (shown(page), project.status()["indexing"]["state"], project.audit_queue()) == (on_screen, "paused", [])
        staged.allow(10 * SIZE)
        page.get_by_role("button", name="Resume").click()
        while len(labels) < 60 and project.status()["indexing"]:
            labels[answer(page, "2")] = "g"
            page.wait_for_timeout(200)
        expect(page.get_by_text("Indexing is complete.")).to_be_visible(timeout=120_000)
        labels |= {answer(page, "3"): "b" for _ in range(30)}
        wait_saved(page)
    finally:
        project.pause_indexing()
    assert card.bounding_box() == place  # The same card, where it was.
    assert project.labels() == labels
    assert labels.keys() - first
    expect(page.get_by_text("Audit images begin")).to_have_count(0)
