"""Signing in and out over HTTP.

The form is shown at the address that was asked for and is posted there, and redirects are relative. So the path and
query survive a sign-in, whatever a proxy has done to them.
"""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, quote

import streamlit as st
from jinja2 import Template
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from failrank.bundle import ASSETS
from failrank.errors import FailrankError
from failrank.records import MAX_NAME_LENGTH
from failrank.ui.shell import access
from failrank.ui.shell.address_book import address_of, state_folder
from failrank.ui.shell.components import web_source
from failrank.ui.shell.gate.tickets import LIFETIME_SECONDS, Ticket, Tickets

_CALLBACK = "/oauth2callback"
_MAX_FORM_BYTES = 16_384
_PROVIDER_SECONDS = 3600


class SignInDesk:
    """`base` is the path that the app is served under, with no slash at its end."""

    def __init__(self, project: Path, port: int, base: str) -> None:
        self._base = base
        self._cookie = f"failrank_signed_ticket_{port}"  # Browsers share cookies among a host's ports.
        self._form = Template(web_source("sign_in.html"), autoescape=True)
        self._logo = quote((ASSETS / "logo.svg").read_text(encoding="utf-8"))
        self._guessing = asyncio.Lock()  # Or waiting guesses would take up every thread.
        self._provider = None
        self.app: ASGIApp = self._respond
        if access.uses_oidc():
            from failrank.ui.shell.gate.oidc import Provider

            self._provider = Provider(st.secrets["auth"], port)
            self.app = SessionMiddleware(
                self._respond,
                self._provider.secret,
                f"failrank_oidc_{port}",
                max_age=_PROVIDER_SECONDS,
                path=base or "/",
                https_only=self._provider.origin.startswith("https:"),
            )
        secret = b"oidc " + self._provider.secret.encode() if self._provider else access.password()
        self._tickets = Tickets(_tickets_folder(project), secret)

    def ticket_of(self, connection: HTTPConnection) -> Ticket | None:
        ticket = self._tickets.read(connection.cookies.get(self._cookie, ""))
        return ticket if ticket and (not self._provider or access.is_allowed(ticket.name)) else None

    def is_addressed(self, connection: HTTPConnection) -> bool:
        """Whether this request is a step in signing in or out. Nothing else in the app posts an HTML form."""
        return _is_form(connection) or self._is_callback(connection)

    async def _respond(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        fields: dict[str, str] = {}
        try:
            if _is_form(request):
                fields = await _fields(request)
                response = await (self._sign_out(request) if "sign-out" in fields else self._sign_in(request, fields))
            elif self._is_callback(request):
                response = await self._come_back(request)
            else:
                # A page's address shows the form as it would the page. Files and routes lie deeper.
                response = self._show_form(401 if "/" in self._route(request)[1:] else 200)
        except FailrankError as error:
            response = self._show_form(403, str(error), fields.get("name", ""))
        response.headers["Cache-Control"] = "no-store"
        await response(scope, receive, send)

    async def _sign_in(self, request: Request, fields: dict[str, str]) -> Response:
        if self._provider:
            if not self._is_callback(request):  # There it is a second try, for the same page.
                request.session["page"] = _relative(self._route(request).removeprefix("/"), request)
            return await self._provider.begin(request)
        async with self._guessing:
            name = await asyncio.to_thread(access.name_by_password, fields.get("name", ""), fields.get("password", ""))
        # Any site's sandboxed page has the origin "null".
        origin = request.headers.get("origin", "")
        return self._admit(request, name, origin if "://" in origin else None, _same_address(request))

    async def _come_back(self, request: Request) -> Response:
        if not (self._provider and request.query_params.keys() & {"code", "error"}):  # From its sign-out.
            return RedirectResponse("./", 303)
        email = await self._provider.finish(request)
        return self._admit(request, email, self._provider.origin, request.session.pop("page", "./"))

    def _admit(self, request: Request, name: str, origin: str | None, address: str) -> Response:
        ticket = self._tickets.issue(name, origin)
        if replaced := self.ticket_of(request):  # No sign-out could reach it.
            self._tickets.revoke(replaced)
        response = RedirectResponse(address, 303)
        secure = (origin or request.scope["scheme"]).startswith("https")
        path = self._base or "/"
        response.set_cookie(self._cookie, ticket.text, LIFETIME_SECONDS, path=path, secure=secure, httponly=True)
        return response

    async def _sign_out(self, request: Request) -> Response:
        address = None
        if ticket := self.ticket_of(request):
            self._tickets.revoke(ticket)
            with suppress(FailrankError):
                address = self._provider and await self._provider.sign_out_address(ticket.name)
        response = RedirectResponse(address or _same_address(request), 303)
        response.delete_cookie(self._cookie, path=self._base or "/", httponly=True)
        return response

    def _show_form(self, status: int, error: str = "", name: str = "") -> Response:
        page = self._form.render(
            by_password=not self._provider, error=error, name=name, max_length=MAX_NAME_LENGTH, logo=self._logo
        )
        return HTMLResponse(page, status, {"X-Failrank-Sign-In": "needed"})  # cookie.js looks for the header.

    def _route(self, connection: HTTPConnection) -> str:
        return str(connection.scope["path"]).removeprefix(self._base)

    def _is_callback(self, connection: HTTPConnection) -> bool:
        return self._route(connection) == _CALLBACK


def _tickets_folder(project: Path) -> Path:
    if project.exists() and not os.access(project, os.W_OK):
        return state_folder() / "sign-ins" / address_of(project.resolve())
    return project / ".sign-ins"


def _is_form(connection: HTTPConnection) -> bool:
    is_post = connection.scope.get("method") == "POST"
    return is_post and connection.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")


async def _fields(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_FORM_BYTES:
            raise FailrankError("The name or the password is too long.")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


def _same_address(request: Request) -> str:
    return _relative(request.scope["path"].rpartition("/")[2], request)


def _relative(path: str, request: Request) -> str:
    """With the request's query. Beginning with a dot, it cannot lead to another site."""
    query = request.scope["query_string"].decode("latin-1")
    return f"./{quote(path)}?{query}".removesuffix("?")
