from playwright.sync_api import expect

from app_server import choose, wait_drawn

WORKING = {"timeout": 240_000}


def test_cases_are_generated_reviewed_accepted_and_trained_on(task, start, page):
    project = task.project(labels=2)
    page.goto(f"{start('serve', project.path).url}/stress")
    expect(page.get_by_text("No cases yet")).to_be_visible()
    choose(page, "Method", "DeepXplore")
    expect(page.get_by_text("DeepXplore needs a second model")).to_be_visible()
    expect(page.get_by_role("button", name="Generate")).to_be_disabled()
    choose(page, "Method", "DeepTest")
    expect(page.get_by_text("changes light and geometry")).to_be_visible()
    expect(page.get_by_text("can be trained on: up to 62 of 100")).to_be_visible()
    page.get_by_role("button", name="Generate").click()
    expect(page.get_by_text("DeepTest changed version 0's prediction")).to_be_visible(**WORKING)

    cases = project.cases()
    first, unlabeled = cases[0], next(case for case in cases if not case["label"])
    card = page.locator(f".st-key-case-{first['id']}")
    expect(card.locator(".fr-tile")).to_contain_text([first["before"], first["predicted"], "Difference"])
    card.get_by_role("button", name="Reject").dblclick(delay=100)
    page.get_by_role("button", name="Accept the 11 pending on this page").click()
    expect(page.get_by_text("11 accepted, 1 rejected")).to_be_visible()
    assert [case["decision"] for case in project.cases()[:13]] == ["rejected", *["accepted"] * 11, "pending"]
    card = page.locator(f".st-key-case-{unlabeled['id']}")
    expect(page.get_by_text("because its source has no label. Label the source")).to_be_visible()
    for name in "rg":
        wait_drawn(page)
        card.get_by_role("combobox").click()
        page.get_by_role("option", name=name, exact=True).click()
        expect(card).to_contain_text(f"Label: {name}")
        assert project.labels()[unlabeled["source"]] == name

    page.get_by_role("tab", name="Failure rates").click()
    expect(page.locator(".st-key-rates .legendtext")).to_have_count(9)
    page.get_by_role("tab", name="Variety and distance").click()
    expect(page.get_by_text("median distance from the pool")).to_be_visible()
    record = project.retrain(steps=2)
    assert record["images"]["cases"] == sum(case["source"] in project.labels() for case in cases[1:12]) > 0
    page.get_by_role("link", name="Retrain", exact=True).click()
    expect(page.get_by_text(f"Also {record['cases']} generated cases")).to_be_visible()
    expect(page.get_by_text(f"Version 1 was trained on {record['cases']} generated cases")).to_be_visible()
    expect(page.get_by_text("In the next round:")).to_contain_text("because it has not been reviewed")
    page.get_by_role("tab", name="Robustness").click()
    expect(page.locator(".st-key-robustness .textpoint")).to_have_text(["v0", "v1"])

    # A retrained version has seen labels, so it may vote on picks but not in a replay that is scored by them.
    page.get_by_role("link", name="Compare", exact=True).click()
    page.get_by_role("radio", name="Selectors").click()
    voting = page.get_by_role("checkbox", name="disagreement")
    expect(voting).to_be_enabled()
    page.get_by_text("Replay against the truth").click()
    expect(voting).to_be_disabled()
