"""The guard in front of a stand-in for the app. Host and Origin are only headers here: no socket is opened."""

import hashlib
import os
import shutil
import time
from functools import cache
from urllib.parse import parse_qs, unquote, urljoin, urlsplit

import pytest
import requests
import streamlit as st
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from failrank import FailrankError
from failrank.ui.shell import access
from failrank.ui.shell.gate.guard import Guard
from oidc_provider import Provider

PASSWORD = "a long password"
SITE = "http://team.test"
COOKIE = "failrank_signed_ticket_8501"
remembered_scrypt = cache(hashlib.scrypt)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(hashlib, "scrypt", remembered_scrypt)
    monkeypatch.setattr(access, "_WRONG_GUESS_SECONDS", 0)
    monkeypatch.setattr("failrank.ui.shell.gate.guard._RECHECK_SECONDS", 0.01)


@pytest.fixture
def reached():
    """The headers of each request that got through, and each message of a websocket."""
    return []


@pytest.fixture
def serve(tmp_path, monkeypatch, reached):
    """Each call is a restart on the same project."""

    async def page(request):
        reached.append(request.headers)
        return JSONResponse(unquote(request.headers[access.LABELER_HEADER]))

    async def stream(socket):
        reached.append(socket.headers)
        await socket.accept()
        async for text in socket.iter_text():
            reached.append(text)
            await socket.send_text(text)

    def serve(password=PASSWORD, allow="", base="", ticket=None):
        monkeypatch.setenv(access.PASSWORD, "" if allow else password)
        monkeypatch.setenv(access.ALLOWED, allow)
        app = Starlette(routes=[WebSocketRoute("/{any:path}", stream), Route("/{any:path}", page)])
        client = TestClient(Guard(app, tmp_path, 8501, base), SITE, follow_redirects=False)
        if ticket:
            client.headers["cookie"] = f"{COOKIE}={ticket}"
        return client

    return serve


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        monkeypatch.setattr(st, "secrets", {"auth": provider.settings(f"{SITE}/labels")})
        yield provider


def sign_in(client, address="/", name="é.猫", password=PASSWORD, **headers):
    return client.post(address, data={"name": name, "password": password}, headers=headers)


def ticket_from(client):
    return sign_in(client).cookies[COOKIE]


def sign_out(client, address="/"):
    return client.post(address, data={"sign-out": ""})


def is_signed_in(client, base=""):
    return client.get(f"{base}/media/labels.csv").status_code == 200


def connects(client, **headers):
    try:
        with client.websocket_connect("ws://team.test/_stcore/stream", headers=headers):
            return True
    except WebSocketDisconnect:
        return False


def through_provider(client, address="/labels/"):
    way_back = requests.get(sign_in(client, address).headers["location"], allow_redirects=False).headers["location"]
    return client.get(way_back)


@pytest.mark.parametrize(
    ("host", "origin", "admitted"),
    [
        ("127.0.0.1:8501", None, True),
        ("localhost:9000", "http://localhost:9000", True),  # A tunnel from another port
        ("[::1]:8501", "http://[::1]:8501", True),
        ("LOCALHOST", "https://localhost", True),
        ("127.0.0.1:8501", "http://127.0.0.1:3000", False),
        ("127.0.0.1:8501", "http://127.0.0.1", False),
        ("127.0.0.1:8501", "http://other.test", False),
        ("127.0.0.1:8501", "null", False),
        ("127.0.0.1:8501", "", False),
        ("other.test:8501", "http://other.test:8501", False),
        ("localhost.other.test", None, False),
        ("[", None, False),
        ("", None, False),
    ],
)
def test_without_sign_in_only_the_apps_own_pages_on_loopback_get_through(serve, reached, host, origin, admitted):
    client = serve(password="")
    headers = {"host": host} | ({} if origin is None else {"origin": origin})
    assert client.get("/media/labels.csv", headers=headers).status_code == (200 if admitted else 403)
    assert connects(client, **headers) == admitted
    assert len(reached) == (2 if admitted else 0)


@pytest.mark.parametrize("base", ["", "/labels"])
def test_nothing_but_the_health_check_is_reached_without_signing_in(serve, reached, base):
    client = serve(base=base)
    client.headers[access.LABELER_HEADER] = "someone"
    for path in ("/media/a.csv", "/_stcore/metrics", "/_stcore/upload_file/a/b", "/new/route", "/a/_stcore/health"):
        assert {client.request(method, base + path).status_code for method in ("GET", "PUT", "POST")} == {401}
    for path in ("/", "/report", "/picture"):
        assert 'type="password"' in client.get(base + path).text
    assert not connects(client)
    assert reached == []
    assert client.get(f"{base}/_stcore/health").json() == ""


def test_a_path_outside_the_base_says_where_the_app_is(serve):
    for path in ("/", "/labels2/"):
        response = serve(base="/labels").get(path)
        assert (response.status_code, response.text) == (404, "The app is under /labels/")


def test_the_app_learns_the_name_from_the_ticket_alone(serve):
    client = serve()
    sign_in(client)
    response = client.get("/", headers={access.LABELER_HEADER: "someone else"})
    assert response.json() == "é.猫"
    assert response.headers["content-security-policy"] == "frame-ancestors 'self'"
    assert response.headers["cross-origin-resource-policy"] == "same-origin"


@pytest.mark.parametrize("address", ["/", "/report", "/labels", "/map?project=%2Fa%20b&x=1", "//other.test", "/a:b"])
def test_a_sign_in_and_a_sign_out_lead_back_to_the_same_address(serve, address):
    client = serve()
    for step in (sign_in, sign_out):
        location = step(client, SITE + address).headers["location"]
        assert location.startswith("./")
        assert unquote(urljoin(SITE + address, location)) == unquote(SITE + address.replace("//", "/"))


@pytest.mark.parametrize(
    ("name", "password", "message"),
    [
        ("<b>one", "wrong", "not the password"),
        ("one", "", "not the password"),
        (" ", PASSWORD, "Give your name"),
        ("<b>\0", PASSWORD, "must be a name"),
        ("one", "x" * 20_000, "too long"),
    ],
    ids=range(5),
)
def test_a_bad_form_is_shown_again_with_the_reason(serve, name, password, message):
    response = sign_in(serve(), name=name, password=password)
    assert (response.status_code, "set-cookie" in response.headers) == (403, False)
    assert message in response.text and "<b>" not in response.text


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_cookie_is_kept_from_scripts_other_sites_and_other_paths(serve, scheme):
    cookie = sign_in(serve(base="/labels"), "/labels/", origin=f"{scheme}://team.test").headers["set-cookie"]
    expected = {"HttpOnly", f"Max-Age={14 * 86400}", "Path=/labels", "SameSite=lax"}
    assert set(cookie.split("; ")[1:]) == expected | ({"Secure"} if scheme == "https" else set())


@pytest.mark.parametrize("origin", ["http://team.test:3000", "http://other.test", "null"])
def test_another_page_cannot_use_a_browsers_sign_in(serve, origin):
    client = serve()
    assert sign_in(client, origin=origin).status_code == 403
    sign_in(client, origin="null", **{"sec-fetch-site": "same-origin"})  # As under Referrer-Policy: no-referrer
    assert not connects(client, origin=origin)
    assert client.post("/", data={"sign-out": ""}, headers={"origin": origin}).status_code == 403
    assert connects(client, origin=SITE)


def test_behind_a_proxy_that_rewrites_the_host_streamlit_sees_no_origin_to_look_up(serve, reached):
    ticket = sign_in(serve(), origin="https://public.test", **{"sec-fetch-site": "same-origin"}).cookies[COOKIE]
    client = serve(ticket=ticket)
    assert connects(client, origin="https://public.test")
    assert not connects(client, origin="https://public.test:3000")
    assert ["origin" in headers for headers in reached] == [False]


def test_a_sign_out_voids_that_cookie_for_good_and_no_other(serve):
    first, second = ticket_from(serve()), ticket_from(serve())
    assert is_signed_in(serve(ticket=first))
    assert "Max-Age=0" in sign_out(serve(ticket=first)).headers["set-cookie"]
    assert not is_signed_in(serve(ticket=first)) and not connects(serve(ticket=first))
    assert is_signed_in(serve(ticket=second))


def test_a_second_sign_in_leaves_no_cookie_behind_that_a_sign_out_would_miss(serve):
    first = ticket_from(serve())
    second = ticket_from(serve(ticket=first))
    assert (is_signed_in(serve(ticket=first)), is_signed_in(serve(ticket=second))) == (False, True)


def test_a_ticket_ends_with_time_the_password_or_the_folder(serve, tmp_path, monkeypatch):
    ticket, now = ticket_from(serve()), time.time()
    for other in (ticket[:-1], f"A{ticket}", "..", "1.41.00"):
        assert not is_signed_in(serve(ticket=other))
    assert not is_signed_in(serve("another password", ticket=ticket))
    for days, holds in ((13.9, True), (14.1, False)):
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda days=days: now + days * 86400)
            assert is_signed_in(serve(ticket=ticket)) == holds
    shutil.rmtree(tmp_path / ".sign-ins")
    assert not is_signed_in(serve(ticket=ticket))


def test_a_read_only_project_admits_its_readers(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    assert is_signed_in(serve(ticket=ticket_from(serve())))
    assert not (tmp_path / ".sign-ins").exists()


def test_a_folder_that_cannot_be_written_is_reported_without_its_path(serve, tmp_path):
    (tmp_path / ".sign-ins").touch()
    response = sign_in(serve())
    assert "cannot store the sign-in" in response.text and str(tmp_path) not in response.text


@pytest.mark.parametrize("idle", [True, False])
def test_a_sign_out_closes_the_open_sockets(serve, reached, monkeypatch, idle):
    monkeypatch.setattr("failrank.ui.shell.gate.guard._RECHECK_SECONDS", 0.01 if idle else 60)
    client = serve(ticket=ticket_from(serve()))
    with client.websocket_connect("/_stcore/stream") as socket:
        socket.send_text("before")
        assert socket.receive_text() == "before"
        sign_out(client)
        if not idle:
            socket.send_text("after")
        with pytest.raises(WebSocketDisconnect):
            socket.receive_text()
    assert reached[1:] == ["before"]


@pytest.mark.parametrize(
    "claims",
    [
        {},
        {"email_verified": None},
        {"email_verified": False},
        {"email_verified": "false"},
        {"email_verified": 0},
        {"email_verified": False, "xms_edov": True},
        {"email_verified": True, "email": "user@example.com"},
        {"email_verified": True, "email": None},
    ],
)
def test_only_an_allowed_address_that_is_said_to_be_verified_is_a_name(monkeypatch, claims):
    monkeypatch.setenv(access.ALLOWED, "@example.org")
    address = {"email": "User@example.org"}
    for verified in ({"email_verified": True}, {"email_verified": "true"}, {"xms_edov": True}):
        assert access.name_by_claims(address | verified) == "user@example.org"
    with pytest.raises(FailrankError):
        access.name_by_claims(address | claims)


@pytest.mark.parametrize("claims", [{}, {"email_verified": True, "nonce": "of another sign-in"}])
def test_oidc_gives_no_ticket_for_a_token_that_is_refused(serve, provider, claims):
    provider.claims = {"email": "user@example.org"} | claims
    client = serve(allow="@example.org", base="/labels")
    assert through_provider(client).status_code == 403
    assert not is_signed_in(client, "/labels")


def test_oidc_keeps_the_address_and_its_sign_out_is_for_good(serve, provider):
    client = serve(allow="@example.org", base="/labels")
    back = through_provider(client, "/labels/map?project=a%26b")
    assert urljoin(str(back.url), back.headers["location"]) == f"{SITE}/labels/map?project=a%26b"
    assert client.get("/labels/").json() == "user@example.org"
    assert client.get(back.url).status_code == 403  # The provider's answer works once.
    ticket = back.cookies[COOKIE]
    assert is_signed_in(serve(allow="user@example.org", ticket=ticket))
    assert not is_signed_in(serve(allow="other@example.org", ticket=ticket))
    serve(allow="@example.org")
    onward = urlsplit(sign_out(client, "/labels/").headers["location"])
    assert (onward.path, "id_token_hint" in parse_qs(onward.query)) == ("/logout", True)
    assert not is_signed_in(serve(allow="@example.org", ticket=ticket))


def test_a_provider_that_is_down_stops_a_sign_in_but_no_sign_out(serve, provider):
    ticket = through_provider(serve(allow="@example.org", base="/labels")).cookies[COOKIE]
    provider.__exit__()
    client = serve(allow="@example.org", ticket=ticket)
    assert "Try again" in sign_in(client).text
    assert sign_out(client).status_code == 303
    assert not is_signed_in(client)
