import re
from pathlib import Path

from playwright.sync_api import expect

from app_server import IMAGE, answer, set_preference, shown, tick_only, wait_drawn, wait_saved, wait_until, with_map

TRAINING = {"timeout": 240_000}
# Training waits at its pass N for as long as the file `hold-N` is there.
HELD = """
import itertools, time, torch
def held():
    steps = itertools.count()
    def wait(*_):
        if torch.is_grad_enabled():
            hold = Path(__file__).with_name(f"hold-{next(steps)}")
            while hold.exists():
                time.sleep(0.05)
    (model := load()).register_forward_pre_hook(wait)
    return model
"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def set_steps(page, popover, steps, rate=None):
    page.get_by_role("button", name=popover).last.click()
    for label, value in {"Steps": steps, "Learning rate": rate}.items():
        if value:
            page.get_by_label(label, exact=True).fill(str(value))
            page.get_by_label(label, exact=True).press("Enter")
    page.keyboard.press("Escape")


def test_label_retrain_and_promote_change_the_queue(task, start, page):
    with (task.root / "model.py").open("a") as source:
        source.write(HELD)
    project = with_map(task.project(model=f"{task.root / 'model.py'}:held"))
    (task.root / "hold-30").touch()
    (task.root / "hold-50").touch()
    set_preference(page, project, "audit-credit", 100)  # Or quick keys could outrun the audit's first draw.
    server = start("serve", project.path)
    page.goto(server.url)

    def label(count):
        expect(page.locator(IMAGE)).to_be_visible()
        for _ in range(count):
            answer(page, "123"[project.classes.index(task.truth[shown(page)])])
        wait_saved(page)

    label(10)
    page.get_by_role("link", name="Retrain").click()
    expect(page.get_by_text(re.compile(r"3[6-9] labels to train on"))).to_be_visible()
    set_steps(page, "Settings", 80, rate=0.02)
    button(page, "Retrain").click()
    expect(page.locator(".st-key-live-curve .mark-line path")).to_have_count(3, **TRAINING)
    line = page.locator(".st-key-live-curve .mark-line path").last
    chart = page.locator(".st-key-live-curve svg.marks").last.element_handle()
    drawn = line.get_attribute("d")
    (task.root / "hold-30").unlink()
    expect(line).not_to_have_attribute("d", drawn, **TRAINING)
    assert chart.evaluate("chart => chart.isConnected")  # It took the new points in place, and so did not flicker.
    page.goto("about:blank")
    page.goto(server.url)
    label(3)
    (task.root / "hold-50").unlink()
    wait_until(project.versions, seconds=240)
    before = project.queue(20)

    page.get_by_role("link", name="Retrain").click()
    expect(page.get_by_role("status").filter(has_text="Against version 0")).to_contain_text("better: +")
    expect(page.locator(".st-key-history .textpoint")).to_have_text(["v0", "v1"] * 2)
    (record,) = project.versions()
    page.get_by_role("tab", name="Fixed and broken").click()
    expect(page.get_by_text(f"Fixed: {record['holdout']['gain']['fixed']} images")).to_be_visible()
    expect(page.locator(".fr-picks img")).to_have_count(18)
    wait_drawn(page)  # Each run replaces the link behind a download button.
    with page.expect_download() as download:
        page.get_by_role("button", name="Weights").click()
    assert download.value.path().read_bytes() == Path(record["weights"]).read_bytes()

    button(page, "Promote").click()
    expect(page.get_by_text("Version 1 is in use")).to_be_visible(**TRAINING)
    after = project.queue(20)
    assert len(project.labels()) == 43
    assert 36 <= record["labels"] < 40  # The audit's images are not among them.
    assert {entry.item for entry in before} != {entry.item for entry in after}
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
    page.get_by_text("Selectors", exact=True).click()
    page.get_by_label("Labels a round").fill("10")
    set_steps(page, "Training", 5)
    tick_only(page, "maxp", "random")
    expect(page.get_by_text("This trains 18 times")).to_be_visible()
    button(page, "Simulate").click()
    expect(page.locator(".legendtext")).to_have_text(["maxp", "random"], **TRAINING)
    expect(page.locator(".fr-table tr")).to_have_count(3)
