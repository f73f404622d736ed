import csv
import shutil
import time

import numpy as np
from playwright.sync_api import expect

from app_server import IMAGE, answer, set_preference, shown, wait_saved, wait_until, with_map
from failrank import Answer, Project
from pools import write_images
from screen_fit import assert_fits
from ticking import LABELS, cell, label_ticked

RECORD_KEYS = """
window.pressed = [];
addEventListener("keydown", (event) => {
  pressed.push([document.querySelector("img[data-item]")?.dataset.item, event.key]);
}, true);
"""
# All that a person, or a screen reader, can read on the card.
READABLE = """() => [...document.querySelectorAll(".fr-card, .fr-card *")]
  .flatMap((node) => [node.textContent, node.title, node.alt, node.ariaLabel]).join()"""


def test_fifty_demo_labels_at_ten_keys_a_second_survive_a_restart(tmp_path, start, page):
    server = start("demo", "demo")
    project = with_map(Project.open(tmp_path / "demo"))
    truth = dict(csv.reader((project.path / "fashion-mnist/truth.csv").read_text().splitlines()))
    key_of = dict(zip(project.classes, "1234567890", strict=True))
    first_queue = [entry.item for entry in project.queue(5000)]
    page.add_init_script(RECORD_KEYS)
    page.goto(server.url)
    expect(page.locator(".fr-next img")).to_have_count(6)
    assert shown(page) == first_queue[0]
    welcome = page.get_by_role("region", name="Welcome")
    expect(welcome.locator("p")).to_have_count(3)
    assert_fits(page, image_share=0.5)

    # Like a person, the test answers only an image that it has seen. benchmarks/labeling.py presses blind.
    item = None
    for _ in range(50):
        due = time.monotonic() + 0.095
        while (seen := page.evaluate(f"document.querySelector('{IMAGE}')?.dataset.item")) in (None, item):
            assert time.monotonic() < due + 30
        item = seen
        page.keyboard.press(key_of[truth[item]])
        time.sleep(max(due - time.monotonic(), 0))
    wait_saved(page)
    pressed = page.evaluate("pressed")
    expected = {item: truth[item] for item, _ in pressed}
    assert len(expected) == 50
    assert project.labels() == expected
    assert len(set(expected) - set(first_queue[:50])) >= 10
    queue = [entry.item for entry in project.queue(20)]
    assert queue != [item for item in first_queue if item not in expected][:20]
    welcome.get_by_role("button", name="Dismiss").dblclick()
    expect(welcome).to_be_hidden()

    server.kill()
    server.start()
    page.goto(server.url)
    expect(page.locator(".fr-counts")).to_contain_text("50 labeled")
    expect(welcome).to_be_hidden()
    assert Project.open(project.path).labels() == expected
    assert shown(page) in (queue[0], *project.audit_queue())


def test_each_key_stores_its_own_answer_and_undo_brings_the_image_back(server, small, page):
    predicted = {entry.item: entry.predicted for entry in small.queue(120)}
    items = [answer(page, key) for key in ("2", "Enter", "s", "n", "b", "4")]
    given = ["bee", predicted[items[1]], Answer.SKIP, Answer.NONE_OF_THESE, Answer.BAD_IMAGE, "dog"]
    wait_saved(page)
    assert small.answers() == dict(zip(items, given, strict=True))
    assert page.locator(IMAGE).count() == 1
    expect(page.get_by_role("region", name="Welcome")).to_be_hidden()
    expect(page.locator(".fr-near img")).to_have_count(4)
    expect(page.locator(".fr-map canvas")).to_be_visible()

    page.reload()
    for key, item in (("z", items[5]), ("Control+z", items[4])):
        answer(page, key)
        assert shown(page) == item
    page.locator(".fr-class-keys").get_by_role("button", name="3 cat").click()
    wait_until(lambda: small.answers() == dict(zip(items, [*given[:4], "cat"], strict=False)))


def test_held_keys_typing_and_keys_before_the_next_paint_label_nothing(server, small, page):
    first = shown(page)
    page.keyboard.down("1")
    expect(page.locator(IMAGE)).not_to_have_attribute("data-item", first)
    for _ in range(5):
        page.keyboard.down("1")
    page.keyboard.up("1")
    page.keyboard.type("/12sn")
    page.keyboard.press("Escape")
    second = shown(page)
    page.evaluate(
        "for (const key of '23') document.body.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}))"
    )
    expect(page.locator(".fr-message")).to_contain_text("that key was not used")
    wait_saved(page)
    assert small.answers() == {first: "ant", second: "bee"}

    # Nor does a new ranking replace the image on screen.
    on_screen = shown(page)
    others = [entry.item for entry in small.queue(120) if entry.item != on_screen]
    small.label(dict.fromkeys(others[:60], "cat"))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator(".fr-counts")).to_contain_text("62 labeled")
    assert small.queue(1)[0].item != on_screen
    assert shown(page) == on_screen


def test_answers_given_while_the_server_is_down_survive_a_reload(server, small, page):
    expect(page.locator(".fr-next img")).to_have_count(6)
    server.kill()
    items = [answer(page, key) for key in "123"]
    answer(page, "z")
    expect(page.locator(".fr-saving")).to_have_text("4 not saved yet")
    page.goto("about:blank")
    assert small.labels() == {}
    server.start()
    page.goto(server.url)
    expect(page.locator(".fr-counts")).to_contain_text("2 labeled")
    assert small.labels() == {items[0]: "ant", items[1]: "bee"}
    assert page.evaluate("Object.keys(localStorage).filter((key) => key.includes('outbox'))") == []

    # A tab that stays open catches up when the server returns.
    expect(page.locator(".fr-next img")).to_have_count(6)
    server.kill()
    item = answer(page, "3")
    server.start()
    wait_saved(page)
    assert small.labels() == {items[0]: "ant", items[1]: "bee", item: "cat"}


def test_testrank_trains_while_labeling_goes_on(server, small, page):
    entries = small.queue(40, "random")
    small.label({entry.item: entry.predicted if i % 2 else Answer.NONE_OF_THESE for i, entry in enumerate(entries)})
    page.locator(".fr-bar select").select_option("testrank")
    expect(page.locator(".fr-why")).to_contain_text("TestRank")
    for key in "1234":
        answer(page, key)
    wait_saved(page)
    trained = next(entry.item for entry in small.queue(2, "testrank") if entry.item != shown(page))
    expect(page.locator(".fr-next img").first).to_have_attribute("alt", trained)


def test_history_can_be_searched_corrected_and_undone(server, small, page):
    items = [answer(page, key) for key in "123"]
    wait_saved(page)
    page.get_by_text("History", exact=True).click()
    expect(page.locator(LABELS)).to_have_text(["cat", "bee", "ant"])
    page.reload()  # As after signing in again.
    expect(page.get_by_role("radio", name="History")).to_be_checked()
    expect(page.locator(LABELS)).to_have_text(["cat", "bee", "ant"])
    page.keyboard.press("4")
    page.get_by_role("textbox", name="Search").fill("BEE")
    page.keyboard.press("Enter")
    expect(page.locator(LABELS)).to_have_text(["bee"])
    cell(page, 0).dblclick()
    label_ticked(page, "dog")
    page.get_by_role("button", name="Replace 1 label").dblclick()
    expect(page.get_by_text("No answer matches")).to_be_visible()
    assert small.labels() == dict(zip(items, ["ant", "dog", "cat"], strict=True))
    page.get_by_role("button", name="Undo the last").click()
    expect(page.locator(LABELS)).to_have_text(["bee"])


def test_search_among_many_classes_to_the_end_of_the_pool(tmp_path, start, page):
    markup = "<img src=x onerror=alert(1)> **bold**"
    classes = [f"species {index}" for index in range(1498)] + ["Crème brûlée", markup]
    images = write_images(tmp_path / "images", {f"{i}.png": (i, 0, 0) for i in range(3)})
    project = Project.create(tmp_path / "many", images, probs=np.eye(1500)[[1499] * 3], classes=classes, encoder="none")
    (images / "2.png").unlink()
    set_preference(page, project, "audit-share", 0)
    page.goto(start("serve", with_map(project).path).url)
    expect(page.locator(".fr-prediction button").first).to_contain_text(markup)
    page.keyboard.type("/brulee")
    first = answer(page, "Enter")
    page.keyboard.type("/species 120")
    page.keyboard.press("ArrowDown")
    second = answer(page, "Enter")
    third = shown(page)
    page.keyboard.press("q")
    expect(page.locator(".fr-stage")).to_contain_text("Every image has an answer")
    assert project.labels() == {first: "Crème brûlée", second: "species 1200", third: markup}


def test_answers_in_flight_are_stored_from_the_next_page(server, small, page):
    page.get_by_role("link", name="Project").click()
    page.get_by_role("link", name="Go to labeling").click()
    expect(page.locator(".fr-next img")).to_have_count(6)
    items = [answer(page, key) for key in "1234"]
    page.go_back()
    expect(page.get_by_test_id("stMetric").filter(has_text="Labeled").first).to_contain_text("4")
    assert small.labels() == dict(zip(items, small.classes, strict=True))


def test_the_selector_its_settings_and_the_hidden_prediction_are_remembered(tmp_path, server, small, page):
    selector = page.locator(".fr-bar select")
    assert selector.locator("option").count() == 6
    selector.select_option("random")
    best = small.queue(2, "random")
    expect(page.locator(IMAGE)).to_have_attribute("data-item", best[0].item)
    assert best[0].item in page.evaluate(READABLE)
    page.keyboard.press("h")
    answer(page, "1")
    wait_saved(page)
    page.get_by_role("button", name="Selector settings").click()
    page.get_by_label("Dropout passes").fill("7")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_function("document.cookie.includes('failrank_options')")
    shutil.rmtree(small.path / "cache")  # It is computed again.
    with_map(small)

    page.reload()
    expect(page.locator(IMAGE)).to_have_attribute("data-item", best[1].item)
    expect(page.locator(".fr-prediction")).to_contain_text("Hidden")
    expect(page.locator(".fr-next img, .fr-recent img")).to_have_count(7)
    assert ".png" not in page.evaluate(READABLE)
    page.keyboard.press("Enter")
    expect(page.locator(".fr-message")).to_contain_text("The prediction is hidden")
    page.get_by_role("button", name="Selector settings").click()
    expect(page.get_by_label("Dropout passes")).to_have_value("7")
    assert small.export_labels(tmp_path / "out.csv") == 1
    assert ",hunted,random," in (tmp_path / "out.csv").read_text()


def test_no_control_keeps_the_keys_or_hands_them_over_wrongly(server, small, page):
    predicted = {entry.item: entry.predicted for entry in small.queue(120)}
    page.keyboard.type("/do")
    page.keyboard.press("Tab")
    expected = {answer(page, "Enter"): "dog"}
    page.keyboard.press("Tab")
    page.locator(".fr-class-keys").get_by_role("button", name="2 bee").focus()
    expected[answer(page, "Enter")] = "bee"
    item = answer(page, "Enter")
    expected[item] = predicted[item]
    page.locator(".fr-bar select").focus()
    expected[answer(page, "3")] = "cat"

    # A name typed while anything is open labels nothing, wherever the focus is.
    on_screen = shown(page)
    for opener, layer in (
        (page.get_by_role("button", name="Labeler"), page.get_by_role("dialog")),
        (page.get_by_test_id("stMainMenuButton"), page.get_by_role("menu")),
        (page.get_by_role("button", name="? Keys"), page.get_by_role("dialog", name="Keys")),
    ):
        opener.click()
        page.keyboard.type("ben1")
        expect(layer).to_be_visible()
        page.evaluate("document.activeElement.blur()")
        page.keyboard.type("ben1")
        page.mouse.click(700, 5)
        expect(layer).to_be_hidden()
    page.locator(".fr-bar select").click()
    page.locator(".fr-bar select:open").dispatch_event("keydown", {"key": "1"})
    page.locator(".fr-counts").click()
    assert shown(page) == on_screen
    expected[answer(page, "4")] = "dog"
    wait_saved(page)
    assert small.answers() == expected
