"""The middleware in front of every route and websocket. A new route is guarded without doing anything."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from failrank.errors import FailrankError
from failrank.ui.shell import access
from failrank.ui.shell.gate.sign_in_desk import SignInDesk

_POLICY_VIOLATION = 1008
_RECHECK_SECONDS = 0.5
# A frame or an image tag sends no Origin, so only the browser can keep other sites' pages from using them.
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "frame-ancestors 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    """Checks the Host, the Origin and the sign-in. `base` is the path that the app is served under, or empty."""

    def __init__(self, app: ASGIApp, project: Path | None, port: int, base: str) -> None:
        self._app = app
        self._base = base
        self._desk = None
        if access.is_shared():
            assert project is not None, "sign-in needs a project"
            self._desk = SignInDesk(project, port, base)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message.setdefault("headers", [])
                for name, value in _RESPONSE_HEADERS.items():
                    MutableHeaders(scope=message).append(name, value)
            await send(message)

        await self._app_for(HTTPConnection(scope))(scope, receive, send_with_headers)

    def _app_for(self, connection: HTTPConnection) -> ASGIApp:
        desk = self._desk
        path = connection.scope["path"]
        is_socket = connection.scope["type"] == "websocket"
        ticket = desk.ticket_of(connection) if desk else None
        try:
            access.check_request(connection.headers, ticket.origin if ticket else None)
        except FailrankError as error:
            return WebSocketClose(_POLICY_VIOLATION) if is_socket else PlainTextResponse(str(error), 403)
        if not (is_socket or f"{path}/".startswith(f"{self._base}/")):
            return PlainTextResponse(f"The app is under {self._base}/", 404)
        if desk is None:
            return self._passing_on(None)
        if is_socket:
            if ticket is None:
                return WebSocketClose(_POLICY_VIOLATION)
            return _only_while(lambda: desk.ticket_of(connection) is not None, self._passing_on(ticket.name))
        if desk.is_addressed(connection) or not (ticket or path == f"{self._base}/_stcore/health"):
            return desk.app
        return self._passing_on(ticket.name if ticket else None)

    def _passing_on(self, labeler: str | None) -> ASGIApp:
        async def app(scope: Scope, receive: Receive, send: Send) -> None:
            scope = dict(scope)
            headers = MutableHeaders(scope=scope)
            # Streamlit would check it again, and ask the internet for this machine's address if it is not the Host.
            del headers["origin"]
            headers[access.LABELER_HEADER] = quote(labeler or "")
            await self._app(scope, receive, send)

        return app


def _only_while(is_signed_in: Callable[[], bool], app: ASGIApp) -> ASGIApp:
    """Close the websocket once the sign-in has ended. No message that comes after that reaches the app."""

    async def watched(scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_while_signed_in() -> Message:
            incoming = asyncio.ensure_future(receive())
            try:
                while True:
                    await asyncio.wait([incoming], timeout=_RECHECK_SECONDS)
                    if incoming.done() and incoming.result()["type"] != "websocket.receive":
                        return incoming.result()
                    if not is_signed_in():
                        await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
                        return {"type": "websocket.disconnect", "code": _POLICY_VIOLATION}
                    if incoming.done():
                        return incoming.result()
            finally:
                incoming.cancel()

        await app(scope, receive_while_signed_in, send)

    return watched
