import resource
from collections import Counter

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from app_server import IMAGE, AppServer, answer, choose, shown, wait_drawn, wait_saved, wait_until
from failrank import Project
from failrank.store.folder import ProjectFolder
from oidc_provider import Provider
from pools import CLASSES, blind_spot_pool, write_images

# Presses a key for each new image, ten a second, and notes the images in `window.answered`.
BURST = """([key, count]) => {
  window.answered = [];
  const timer = setInterval(() => {
    const item = document.querySelector("img[data-item]")?.dataset.item;
    if (!item || item === answered.at(-1)) return;
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    if (answered.push(item) === count) clearInterval(timer);
  }, 100);
}"""
# The card is redrawn after the line that shows the name.
CARD_HAS_NAME = "name => document.querySelector('.fr-card')?.parentElement.failrankCard.reply.labeler === name"
CARD_IS_STOCKED = """() => {
  const card = document.querySelector(".fr-card").parentElement.failrankCard;
  return card.reply.queue.every((item) => card.pictures.get(`large:${item}`));
}"""
PASSWORD = "a long password"


@pytest.fixture
def join(browser):
    """Opens the app in a browser of its own."""
    contexts = []

    def join(url, name=None):
        contexts.append(browser.new_context(viewport={"width": 1400, "height": 900}))
        page = contexts[-1].new_page()
        page.goto(url)
        if name:
            page.get_by_role("button", name="Labeler").click()
            page.get_by_label("Your name", exact=True).fill(name)
            page.get_by_role("button", name="Use this name").click()
            expect(page.get_by_test_id("stText").last).to_have_text(name)
            page.wait_for_function(CARD_HAS_NAME, arg=name)
            page.keyboard.press("Escape")
        return page

    yield join
    for context in contexts:
        context.close()


def test_three_browsers_label_at_once_with_none_doubled_or_lost(tmp_path, start, join):
    pool, colours = blind_spot_pool(330), np.random.default_rng(0).integers(256, size=(330, 3))
    images = write_images(tmp_path / "images", {f"{row:03}.png": colours[row] for row in range(330)})
    project = Project.create(tmp_path / "team", images, probs=pool.probs, embeddings=pool.embeddings, classes=CLASSES)
    ProjectFolder(project.path).cache.put("evened128-umap", pool.embeddings[:, :2])
    url = start("serve", project.path).url
    pages = [join(url, "labeler 1"), join(url), join(url)]
    for key, page in zip("123", pages, strict=True):
        page.evaluate(BURST, [key, 100])
    expected = {}
    for name, page in zip(CLASSES, pages, strict=False):
        page.wait_for_function("answered.length === 100", timeout=120_000)
        wait_saved(page)
        expected |= dict.fromkeys(page.evaluate("answered"), name)
    assert (len(expected), project.labels()) == (300, expected)
    assert len(project._workspace.log.history(1000)) == 300
    assert sorted(each["answers"] for each in project.team()["labelers"]) == [100, 200]
    assert project.estimate().audit_labels >= 30

    for page in pages[:2]:
        answer(page, "z")
        wait_saved(page)
    assert Counter(project.labels().values()) == {"ant": 99, "bee": 99, "cat": 100}


def test_a_reload_a_dropped_connection_a_kill_and_a_full_disk_in_mid_burst_lose_nothing(server, small, page):
    expected, connections = {}, []
    page.route_web_socket("**/stream", lambda socket: connections.append((socket, socket.connect_to_server())))

    def burst(trouble):
        page.reload()
        expect(page.locator(".fr-next img")).to_have_count(6)
        page.wait_for_function(CARD_IS_STOCKED)  # The burst goes on without a server, beyond those six.
        page.evaluate(BURST, ["2", 8])
        page.wait_for_function("answered.length >= 3")
        trouble()
        page.wait_for_function("answered.length === 8")
        expected.update(dict.fromkeys(page.evaluate("answered"), "bee"))

    burst(lambda: [end.close() for end in connections[-1]])
    burst(server.kill)
    server.start()
    burst(lambda: None)
    process, unlimited = psutil.Process(server.process.pid), (resource.RLIM_INFINITY,) * 2
    burst(lambda: process.rlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY)))
    expect(page.locator(".fr-message")).to_contain_text("disk is full")
    expect(page.locator(".fr-saving")).to_have_text(f"{32 - len(small.labels())} not saved yet")
    process.rlimit(resource.RLIMIT_FSIZE, unlimited)
    wait_saved(page)
    assert (len(expected), small.labels()) == (32, expected)


def test_a_second_opinion_makes_a_conflict_and_a_closed_tab_frees_its_images(start, small, join):
    small.team(overlap=1)
    url = start("serve", small.path).url
    first = join(url, "<b>first")
    item = answer(first, "1")
    wait_saved(first)
    second = join(url, "second")
    expect(second.locator(f".fr-next img[alt='{item}']")).to_be_visible()
    answer(first, "z")
    wait_saved(first)
    assert answer(first, "1") == item
    wait_saved(first)
    while shown(second) != item:
        expect(second.locator(f".fr-next img[alt='{item}']")).to_be_visible()
        answer(second, "s")
    answer(second, "2")
    wait_saved(second)
    assert small.labels() == {item: "ant"}
    expect(second.locator(".fr-counts")).to_contain_text("1 other tab")
    first.close()
    expect(second.locator(".fr-counts")).not_to_contain_text("other tab")

    second.get_by_text("Team", exact=True).click()
    expect(second.get_by_text("Label: ant (<b>first)")).to_be_visible()
    choose(second, "Settle as", "bee")
    expect(second.get_by_text("Every conflict is settled")).to_be_visible()
    assert small.labels() == {item: "bee"}


def test_a_password_guards_every_page_and_the_servers_files(tmp_path, start, small, page):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    server = start("serve", small.path, "--password-file", tmp_path / "password")
    for path in ("/map", "/compare", "/retrain", "/report", "", "/project"):
        page.goto(server.url + path)
        expect(page.get_by_role("button", name="Sign in")).to_be_visible()
        assert "small" not in page.locator("body").inner_text()
    for password in ("wrong", PASSWORD):
        page.get_by_label("Your name").fill("remote labeler")
        page.get_by_label("Password", exact=True).fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_text("not the password" if password == "wrong" else "Import labels")).to_be_visible()
    wait_drawn(page)
    assert page.get_by_role("textbox").count() == page.get_by_role("tab").count() == 0
    assert str(tmp_path) not in page.locator("body").inner_text()
    wait_until(lambda: any("ticket" in cookie["name"] for cookie in page.context.cookies()))
    page.goto(f"{server.url}/retrain")
    expect(page.get_by_text("for the project's owner")).to_be_visible()
    page.goto(server.url)
    answer(page, "1")
    wait_saved(page)
    assert small.team()["labelers"][0]["name"] == "remote labeler"
    other = page.context.new_page()
    other.goto(server.url)
    other.get_by_role("button", name="Labeler").click()
    other.get_by_role("button", name="Sign out").click()
    for tab in (other, page):
        expect(tab.get_by_role("button", name="Sign in")).to_be_visible()
    wait_until(lambda: not any("ticket" in cookie["name"] for cookie in page.context.cookies()))


def test_oidc_admits_only_those_allowed(tmp_path, small, join):
    provider = Provider()
    server = AppServer(
        ["failrank", "serve", small.path, "--port", "{port}", "--no-browser", "--allow", "@example.org"], tmp_path
    )
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/secrets.toml").write_text(
        f'[auth]\nredirect_uri = "{server.url}/oauth2callback"\ncookie_secret = "{"s" * 40}"\nclient_id = "failrank"\n'
        f'client_secret = "secret"\nserver_metadata_url = "{provider.url}/about"\n'
    )
    server.start()
    try:
        for provider.email, sees in (("user@example.com", ".fr-notice-error"), ("user@example.org", IMAGE)):
            page = join(f"{server.url}/report")
            page.get_by_role("button", name="Sign in").click()
            expect(page.locator(sees)).to_be_visible()
        answer(page, "1")
        wait_saved(page)
        assert small.team()["labelers"][0]["name"] == "user@example.org"
    finally:
        server.kill()
        provider.shutdown()


def test_a_sync_from_the_page_reaches_an_open_card(server, small, page, join):
    item, root = shown(page), small.path / "images"
    (root / item).rename(root / "renamed.png")
    other = join(f"{server.url}/project")
    other.get_by_role("button", name="Sync the images").click()
    expect(other.get_by_text("1 moved")).to_be_visible()
    expect(page.locator(IMAGE)).to_have_attribute("data-item", "renamed.png")
    answer(page, "1")
    wait_saved(page)
    assert small.labels() == {"renamed.png": "ant"}
