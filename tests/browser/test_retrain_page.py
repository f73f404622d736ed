import re
from pathlib import Path

from playwright.sync_api import expect

from app_server import IMAGE, answer, shown, tick_only, wait_drawn, wait_saved, wait_until, with_map
from failrank import Project

TRAINING = {"timeout": 240_000}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def set_steps(page, popover, steps):
    page.get_by_role("button", name=popover).last.click()
    page.get_by_label("Steps", exact=True).fill(str(steps))
    page.get_by_label("Steps", exact=True).press("Enter")
    page.keyboard.press("Escape")


def test_on_the_demo_label_retrain_and_promote_change_the_queue(tmp_path, start, page):
    server = start("demo", "demo")
    project = with_map(Project.open(tmp_path / "demo"))
    truth = dict(line.split(",") for line in (project.path / "fashion-mnist/truth.csv").read_text().splitlines())
    page.goto(server.url)

    def label(count):
        expect(page.locator(IMAGE)).to_be_visible()
        for _ in range(count):
            answer(page, "1234567890"[project.classes.index(truth[shown(page)])])
        wait_saved(page)

    label(60)
    page.get_by_role("link", name="Retrain").click()
    expect(page.get_by_text(re.compile(r"[45]\d labels to train on"))).to_be_visible()
    button(page, "Retrain").click()
    expect(page.locator(".st-key-live-curve .js-line").first).to_be_attached(**TRAINING)
    page.goto("about:blank")
    page.goto(server.url)
    label(3)
    wait_until(project.versions, seconds=240)
    before = project.queue(20)

    page.get_by_role("link", name="Retrain").click()
    expect(page.get_by_role("status").filter(has_text="Against version 0")).to_contain_text("better: +")
    expect(page.locator(".st-key-history .textpoint")).to_have_text(["v0", "v1"] * 2)
    (record,) = project.versions()
    page.get_by_role("tab", name="Fixed and broken").click()
    expect(page.get_by_text(f"Fixed: {record['holdout']['gain']['fixed']} images")).to_be_visible()
    expect(page.locator(".fr-picks img")).to_have_count(36)
    wait_drawn(page)  # Each run replaces the link behind a download button.
    with page.expect_download() as download:
        page.get_by_role("button", name="Weights").click()
    assert download.value.path().read_bytes() == Path(record["weights"]).read_bytes()

    button(page, "Promote").click()
    expect(page.get_by_text("Version 1 is in use")).to_be_visible(**TRAINING)
    after = project.queue(20)
    assert len(project.labels()) == 63
    assert 40 <= record["labels"] < 55  # The audit's images are not among them.
    assert len({entry.item for entry in before} & {entry.item for entry in after}) < 10
    page.get_by_role("link", name="Label").click()
    page.get_by_label("Audit share").select_option("0")
    expect(page.locator(IMAGE)).to_have_attribute("data-item", after[0].item)
    page.get_by_role("link", name="Retrain").click()
    page.get_by_role("button", name="Roll back to version 0").click()
    expect(page.get_by_text("Version 0, the original model, is in use")).to_be_visible()
    assert project.queue(20) == before


def test_a_holdout_can_be_added_a_round_cancelled_and_a_control_run(task, start, page):
    project = task.project(holdout=None)
    page.goto(f"{start('serve', project.path).url}/retrain")
    expect(page.get_by_text("The gain cannot be measured without an audit")).to_be_visible()
    page.get_by_text("Give a training set or a holdout").click()
    page.get_by_label("Holdout", exact=True).fill(str(task.root / "holdout"))
    page.keyboard.press("Enter")  # The button may still be moving, as the panel opens.
    expect(page.get_by_text("The gain cannot be measured")).to_be_hidden()

    set_steps(page, "Settings", 100_000)
    button(page, "Retrain").click()
    button(page, "Cancel").click()
    expect(page.get_by_text("Cancelled. Nothing was changed.")).to_be_visible()
    set_steps(page, "Settings", 2)
    button(page, "Retrain").click()
    expect(page.get_by_text("Against version 0, too close to call")).to_be_visible(**TRAINING)
    button(page, "Run a control round").click()
    expect(page.get_by_text("Against its control, version 2")).to_be_visible(**TRAINING)
    assert [(each["control"], each["settings"]["steps"]) for each in project.versions()] == [(False, 2), (True, 2)]


def test_simulated_rounds_are_plotted_and_the_goal_switch_changes_the_selector(task, start, page):
    project = with_map(task.project(truth=task.root / "truth.csv"))
    page.goto(start("serve", project.path).url)
    button(page, "Improve the model").click()
    expect(button(page, "Improve the model")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(IMAGE)).to_have_attribute("data-item", project.queue(1, "margin")[0].item)

    page.get_by_role("link", name="Retrain").click()
    page.get_by_text("Selectors for retraining").click()
    page.get_by_label("Labels a round").fill("10")
    set_steps(page, "Training", 5)
    tick_only(page, "maxp", "random")
    expect(page.get_by_text("This trains 18 times")).to_be_visible()
    button(page, "Simulate").click()
    expect(page.locator(".legendtext")).to_have_text(["maxp", "random"], **TRAINING)
    expect(page.locator(".fr-table tr")).to_have_count(3)
