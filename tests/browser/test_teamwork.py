import resource
from collections import Counter
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from app_server import IMAGE, answer, choose, shown, wait_drawn, wait_saved, wait_until, with_map
from failrank import Project
from failrank.bundle import APP_ROOT
from failrank.ui.shell.routes import ROUTES
from failrank.workflows.label.leases import LEASE_SECONDS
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
CARD_HAS_NAME = "name => document.querySelector('.fr-card')?.parentElement.failrankCard.reply?.labeler === name"
CARD_IS_STOCKED = """() => {
  const card = document.querySelector(".fr-card").parentElement.failrankCard;
  return card.reply.queue.every((item) => card.pictures.get(`large:${item}`));
}"""
FULL_WIDTH = """async (item) =>
  (await document.querySelector(".fr-card").parentElement.failrankCard.pictures.load(`full:${item}`)).naturalWidth"""
PASSWORD = "a long password"


@pytest.fixture
def join(browser):
    """Opens the app in a browser of its own."""
    contexts = []

    def join(url, name=None):
        size = {"width": 1400, "height": 900}
        contexts.append(browser.new_context(viewport=size, reduced_motion="reduce", ignore_https_errors=True))
        page = contexts[-1].new_page()
        page.goto(url)
        if name:
            page.get_by_role("button", name="Labeler").click()
            page.get_by_label("Your name", exact=True).fill(name)
            page.get_by_role("button", name="Use this name").click()
            page.wait_for_function(CARD_HAS_NAME, arg=name)
            page.keyboard.press("Escape")
        return page

    yield join
    for context in contexts:
        context.close()


def test_three_browsers_label_at_once_with_none_doubled_or_lost(tmp_path, start, join):
    pool, colours = blind_spot_pool(150), np.random.default_rng(0).integers(256, size=(150, 3))
    images = write_images(tmp_path / "images", {f"{row:03}.png": colours[row] for row in range(150)})
    project = Project.create(tmp_path / "team", images, probs=pool.probs, embeddings=pool.embeddings, classes=CLASSES)
    url = start("serve", with_map(project).path).url
    pages = [join(url, "labeler 1"), join(url), join(url)]
    for key, page in zip("123", pages, strict=True):
        page.evaluate(BURST, [key, 40])
    expected = {}
    for name, page in zip(CLASSES, pages, strict=False):
        page.wait_for_function("answered.length === 40", timeout=120_000)
        wait_saved(page)
        expected |= dict.fromkeys(page.evaluate("answered"), name)
    assert (len(expected), project.labels()) == (120, expected)
    assert len(project._workspace.log.history(1000)) == 120
    assert sorted(each["answers"] for each in project.team()["labelers"]) == [40, 80]
    assert project.estimate().audit_labels >= 12

    for page in pages[:2]:
        answer(page, "z")
        wait_saved(page)
    assert Counter(project.labels().values()) == {"ant": 39, "bee": 39, "cat": 40}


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

    def drop_connections():
        """The server stores what it is sent, but its word of that is lost."""
        for end in connections[-1]:
            end.close()
        page.route("**/answers", lambda route: (route.fetch(), route.abort()), times=2)

    burst(drop_connections)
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
    assert len(small._workspace.log.history(100)) == 32


def test_a_second_opinion_makes_a_conflict_and_a_closed_tab_frees_its_images(tmp_path, start, small, join):
    small.team(overlap=1)
    (skipped := tmp_path / "skipped").touch()
    url = start("skipping_clock", "serve", small.path, "--port", "{port}", "--no-browser").url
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
    skipped.write_bytes(bytes(LEASE_SECONDS))
    expect(second.locator(".fr-counts")).not_to_contain_text("other tab")

    second.get_by_text("Team", exact=True).click()
    expect(second.get_by_text("Label: ant (<b>first)")).to_be_visible()
    choose(second, "Settle as", "bee")
    expect(second.get_by_text("Every conflict is settled")).to_be_visible()
    assert small.labels() == {item: "bee"}


def sign_in(page, name, password=PASSWORD):
    page.get_by_label("Your name").fill(name)
    page.get_by_label("Password", exact=True).fill(password)
    page.get_by_role("button", name="Sign in").click()


def sign_out(page):
    page.get_by_role("button", name="Labeler").click()
    page.get_by_role("button", name="Sign out").click()


def test_a_team_signs_in_and_out_behind_the_documented_nginx(tmp_path, start, nginx, small, join):
    (tmp_path / "password").write_text(f"{PASSWORD}\n")
    flags = ("--password-file", tmp_path / "password", "--base-path", "/labels")
    url = nginx(start("serve", small.path, *flags, folder=APP_ROOT)) + "/labels"
    page = join(f"{url}/project?note=a%26b")
    sign_in(page, "remote labeler", "wrong")
    expect(page.get_by_text("not the password")).to_be_visible()
    sign_in(page, "remote labeler")
    expect(page.get_by_text("Import labels")).to_be_visible()
    assert page.url.startswith(f"{url}/project?") and "note=a%26b" in page.url
    wait_drawn(page)
    assert page.get_by_role("tab").count() == 0
    assert page.get_by_role("textbox").count() == page.locator(".st-key-classes").get_by_role("textbox").count()
    assert str(tmp_path) not in page.locator("body").inner_text()
    (ticket,) = (cookie for cookie in page.context.cookies() if "ticket" in cookie["name"])
    assert (ticket["httpOnly"], ticket["secure"], ticket["path"]) == (True, True, "/labels")
    page.goto(f"{url}/retrain")
    expect(page.get_by_text("for the project's owner")).to_be_visible()
    logo = page.get_by_test_id("stHeaderLogo")
    assert logo.evaluate("image => image.decode().then(() => image.naturalWidth)") > 0

    # This tab's answer cannot reach the server before the other tab signs out.
    page.goto(url)
    expect(page.locator(".fr-next img")).to_have_count(6)
    page.route("**/answers", lambda route: route.abort())
    item = answer(page, "1")
    other = page.context.new_page()
    other.goto(url)
    expect(other.locator(IMAGE)).to_be_visible()
    wait_saved(other)  # A new tab takes over the outbox.
    unsent = answer(page, "2")
    sign_out(other)
    for tab in (other, page):
        expect(tab.get_by_role("button", name="Sign in")).to_be_visible()
    assert small.labels() == {item: "ant"}
    page.context.add_cookies([ticket])
    other.reload()
    sign_in(other, "the next labeler")
    wait_until(lambda: small.labels() == {item: "ant", unsent: "bee"})
    assert [each["name"] for each in small.team()["labelers"]] == ["remote labeler"]


def test_routes_answer_until_the_sign_out_behind_a_rewriting_proxy(start, nginx, small, join, monkeypatch):
    monkeypatch.setenv("FAILRANK_PASSWORD", PASSWORD)
    changes = {"proxy_set_header Host $http_host;": "", ":8501;": ":8501/;"}
    page = join(nginx(start("serve", small.path), changes) + "/labels/")
    answered = []
    page.on("response", lambda response: response.ok and answered.append(response.request))
    for _ in range(2):
        sign_in(page, "remote labeler")
        expect(page.locator(IMAGE)).to_be_visible()
        assert page.evaluate(FULL_WIDTH, answer(page, "1")) == 16
        wait_saved(page)
        sign_out(page)
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    # What each route has just answered, it now refuses.
    paths = {urlsplit(request.url).path.removeprefix("/labels/api"): request for request in answered}
    for route in ROUTES:
        request = next(request for path, request in paths.items() if route.path_regex.match(path))
        options = {"method": request.method, "body": request.post_data, "cache": "no-store"}
        assert page.evaluate("async (call) => (await fetch(...call)).status", [request.url, options]) == 401
    assert len(small.labels()) == 2


def test_oidc_signs_in_at_the_page_that_was_asked_for(tmp_path, start, small, join):
    with Provider() as provider:
        settings = provider.settings("http://127.0.0.1:{port}")
        (tmp_path / ".streamlit").mkdir()
        lines = ["[auth]", *(f'{key} = "{value}"' for key, value in settings.items())]
        (tmp_path / ".streamlit/secrets.toml").write_text("\n".join(lines))
        page = join(start("serve", small.path, "--allow", "@example.org").url + "/?note=1")
        provider.claims = {"email": "user@example.org"}
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(".fr-notice-error")).to_contain_text("verified")
        provider.claims["email_verified"] = True
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator(IMAGE)).to_be_visible()
        answer(page, "1")
        wait_saved(page)
        assert "note=1" in page.url
        assert small.team()["labelers"][0]["name"] == "user@example.org"
        sign_out(page)
        expect(page.get_by_role("button", name="Sign in")).to_be_visible()


def test_a_sync_from_the_page_reaches_an_open_card(server, small, page, join):
    item, root = shown(page), small.path / "images"
    (root / item).rename(root / "renamed.png")
    other = join(f"{server.url}/project")
    expect(other.get_by_test_id("stDataFrame").first).to_be_attached()
    wait_drawn(other)
    other.get_by_role("button", name="Sync the images").click()
    expect(other.get_by_text("1 moved")).to_be_visible()
    expect(page.locator(IMAGE)).to_have_attribute("data-item", "renamed.png")
    answer(page, "1")
    wait_saved(page)
    assert small.labels() == {"renamed.png": "ant"}
