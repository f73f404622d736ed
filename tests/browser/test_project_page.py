import shutil

import pytest
from playwright.sync_api import expect

from app_server import IMAGE, answer, wait_drawn, wait_saved, with_map
from failrank import Project
from failrank.bundle import APP_ROOT


def test_the_page_shows_what_the_model_sees_and_warns_of_swapped_classes(task, start, page):
    project = task.project(classes=["g", "r", "b"])
    assert "swaps g and r" in project.status()["notes"][0]
    page.goto(f"{start('serve', project.path).url}/project")
    expect(page.get_by_text("swaps g and r")).to_have_count(1)
    expect(page.get_by_alt_text("Model's input")).to_have_count(6)
    (kept,) = project.path.glob("cache/model-check-*.json")
    kept.unlink()
    page.reload()
    page.get_by_role("button", name="Check the model", exact=True).click()
    expect(page.get_by_alt_text("Model's input")).to_have_count(6, timeout=90_000)


@pytest.mark.cold
def test_from_an_empty_app_to_a_first_label(tmp_path, images, model_file, start, page):
    (images / "**broken**.png").write_text("no image")
    page.goto(start("serve").url)
    page.get_by_role("link", name="Go to the Project page").click()
    fields = {
        "New project folder": "mine",
        "Image folder": "*lost*",
        "Model": "colour_model.py:load",
        "Encoder": "none",
    }
    for label, text in fields.items():
        page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.get_by_role("button", name="Create the project").click()
    expect(page.get_by_role("alert")).to_have_text("*lost*: no such folder or file")
    assert not (tmp_path / "mine").exists()

    page.get_by_role("textbox", name="Image folder", exact=True).fill("images")
    page.get_by_role("button", name="Create the project").click()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_text("1 file set aside")).to_be_visible()
    expect(page.get_by_text("share its blind spots")).to_be_visible()
    page.get_by_role("link", name="Go to labeling").click()
    item = answer(page, "2")
    wait_saved(page)
    assert Project.open(tmp_path / "mine").labels() == {item: "2"}


def test_import_and_export(tmp_path, start, small, page):
    page.goto(f"{start('serve', small.path).url}/project")
    for name, label, result in (("bad.csv", "eel", "bad.csv has 1 bad row"), ("good.csv", "bee", "1 new, 0 unchanged")):
        (tmp_path / name).write_text(f"item;label\n{small.items[0]};{label}\n")
        page.locator("input[type=file]").set_input_files(tmp_path / name)
        expect(page.locator(".fr-notice").filter(has_text=result)).to_be_visible()
        wait_drawn(page)
    page.get_by_role("button", name="Import 1 label").dblclick(delay=60)
    expect(page.get_by_text("Imported 1 label")).to_be_visible()
    wait_drawn(page)  # Each run replaces the link behind a download button.
    with page.expect_download() as download:
        page.get_by_role("button", name="Download labels.csv").click()
    assert f"{small.items[0]},bee,class" in download.value.path().read_text()
    page.get_by_role("button", name="Undo the last import").click()
    expect(page.get_by_role("button", name="Undo the last import")).to_have_count(0)
    assert small.labels() == {}


def test_a_moved_image_folder_can_be_pointed_to(tmp_path, images, model_file, start, page):
    project = Project.create(tmp_path / "project", images, f"{model_file}:load", encoder="none")
    with_map(project)
    shutil.move(images, tmp_path / "moved")
    page.goto(start("serve", project.path).url)
    expect(page.get_by_role("alert")).to_contain_text("is gone")
    page.get_by_role("link", name="Project").click()
    page.get_by_role("textbox", name="Where are the images now?").fill("moved")
    page.get_by_role("button", name="Use this folder").click()
    expect(page.locator(".fr-facts").first).to_contain_text(str(tmp_path / "moved"))
    assert Project.open(project.path).image("r/0.png").size == (16, 16)


@pytest.mark.cold
def test_plain_streamlit_runs_the_app_and_opens_a_project(start, small, page):
    server = start("streamlit", "run", "app.py", "--server.port={port}", "--server.headless=true", folder=APP_ROOT)
    page.goto(f"{server.url}/map")
    expect(page.get_by_test_id("stTopNavLink").filter(has_text="Map").first).to_have_attribute("aria-current", "page")
    expect(page.get_by_test_id("stSidebar")).to_have_count(0)
    page.get_by_role("link", name="Go to the Project page").click()
    page.get_by_role("tab", name="Open").click()
    page.get_by_role("textbox", name="Project folder", exact=True).fill(str(small.path))
    page.get_by_role("button", name="Open the project").click()
    page.get_by_role("link", name="Go to labeling").click()
    expect(page.locator(IMAGE)).to_have_attribute("data-item", small.queue(1)[0].item)
    item = answer(page, "2")
    wait_saved(page)
    assert small.labels() == {item: "bee"}
    load = "key => document.querySelector('.fr-card').parentElement.failrankCard.pictures.load(key).then(i => i.width)"
    assert page.evaluate(load, f"full:{item}") == 16
    page.get_by_role("link", name="Map").click()
    page.get_by_role("group", name="Label", exact=True).get_by_role("checkbox", name="bee").check()
    expect(page.locator(".fr-explore-count")).to_have_text("1 of 120 images")
    expect(page.locator("img[data-tile]")).to_have_attribute("data-tile", item)


def test_a_project_from_a_top_1_log_is_made_and_grows_without_a_terminal(tmp_path, images, start, page):
    rows = [f"{folder}/{i},{folder},0.9" for folder in "rgb" for i in range(4)]
    (tmp_path / "log.csv").write_text("\n".join(["id,prediction,confidence", *rows[:9]]))
    page.goto(f"{start('serve').url}/project")
    fields = {"New project folder": "mine", "Image folder": "images", "Or class names": "r, g, b, x"}
    for label, text in (fields | {"Or predictions file": "log.csv", "Encoder": "none"}).items():
        page.get_by_role("textbox", name=label, exact=True).fill(text)
    page.get_by_role("button", name="Create the project").click()
    expect(page.get_by_text("3 files set aside")).to_be_visible()
    # The table of those files loads late, and moves the button from under a click.
    expect(page.get_by_test_id("stDataFrame").first).to_be_attached()
    wait_drawn(page)
    (tmp_path / "log.csv").write_text("\n".join(["id,prediction,confidence", *rows]))
    page.get_by_role("button", name="Sync the images").click()
    expect(page.get_by_text("3 added. The pool has 12 images.")).to_be_visible()
    assert Project.open(tmp_path / "mine").classes == ["r", "g", "b", "x"]
