"""The app's own HTTP routes: pictures, lookups, and the card's answers and queue. They lie behind the guard.

Their addresses are relative to a page's, so they hold under a base path and whatever a proxy does to it.
A picture's address ends in a mark of its content, so a browser may cache it. It is decoded and encoded anew, so it
is what the model sees, and has none of the file's metadata.
"""

import json
import threading
from collections.abc import Callable
from typing import Any, Protocol, cast
from urllib.parse import unquote
from weakref import WeakValueDictionary

from anyio import CapacityLimiter, to_thread
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from failrank.errors import FailrankError
from failrank.images.data_uris import SIDES, media_type
from failrank.ui.shell import access
from failrank.ui.shell.session import server
from failrank.ui.shell.widgets import discreet
from failrank.workflows.label.request import CardRequest, OutboxEvent
from failrank.workspace import Workspace

_PREFIX = "api"
_MAX_BODY_BYTES = 16 * 2**20  # More than a browser can store in its outbox.
_CACHED = "private, max-age=2592000, immutable"
# Each further thread makes an answer wait longer for Python's lock.
_PICTURES_AT_ONCE = CapacityLimiter(6)


class Channel(Protocol):
    @property
    def labeler(self) -> str: ...

    def look_up(self, kind: str, params: dict[str, Any]) -> dict[str, object]: ...


class CardChannel(Channel, Protocol):
    def store(self, outbox: list[OutboxEvent]) -> dict[str, object]: ...

    def reply(self, request: CardRequest) -> dict[str, object] | None: ...


_served = threading.Event()
# A channel lasts as long as the browser's session holds it.
_channels: WeakValueDictionary[str, Channel] = WeakValueDictionary()


def with_routes(app: ASGIApp, base: str) -> ASGIApp:
    """Streamlit would not put them under `base`."""
    own = Router([Mount(f"{base}/{_PREFIX}", Router(ROUTES, redirect_slashes=False))], redirect_slashes=False)
    _served.set()

    async def dispatch(scope: Scope, receive: Receive, send: Send) -> None:
        is_own = scope["type"] == "http" and scope["path"].startswith(f"{base}/{_PREFIX}/")
        await (own if is_own else app)(scope, receive, send)

    return dispatch


def are_served() -> bool:
    """They are not under `streamlit run`."""
    return _served.is_set()


def open_channel(token: str, channel: Channel) -> str:
    """Returns the address that its routes lie under."""
    _channels[token] = channel
    return f"{_PREFIX}/cards/{token}"


def picture_address(workspace: Workspace, row: int, size: str, mark: str) -> str:
    """By row, so it can name no other file, and gives no class folder away."""
    return f"{_PREFIX}/pictures/{workspace.identity}/{row}/{size}?{mark}"


async def _picture(request: Request) -> Response:
    return await to_thread.run_sync(_picture_response, request, limiter=_PICTURES_AT_ONCE)


def _picture_response(request: Request) -> Response:
    project, row, size = (request.path_params[name] for name in ("project", "row", "size"))
    workspace = next((each.newest() for each in server().workspaces.copy().values() if each.identity == project), None)
    number = int(row) if row.isdecimal() and len(row) < 12 else -1
    if workspace is None or size not in SIDES or number not in range(len(workspace.names)):
        return PlainTextResponse("There is no such picture.", 404, {"Cache-Control": "no-store"})
    content, mark = workspace.encoded_picture(number, SIDES[size])
    if mark is None and size == "tile":  # A card that says why would be accepted with the other tiles.
        return PlainTextResponse("The image cannot be read.", 404, {"Cache-Control": "no-store"})
    caching = _CACHED if mark == request.url.query else "no-store"
    return Response(content, 200, {"Cache-Control": caching, "X-Content-Type-Options": "nosniff"}, media_type(content))


def _card_route(name: str, fields: dict[str, type], act: Callable[[CardChannel, Any], object]) -> Route:
    """`fields` are those that the body must have. Every channel has lookups, and only the card's has the rest."""

    async def endpoint(request: Request) -> Response:
        channel = _channels.get(request.path_params["token"])
        signed_in = unquote(request.headers[access.LABELER_HEADER])
        if channel is None or (access.is_shared() and signed_in != channel.labeler):
            return _json({"closed": True}, 410)
        body = await _body(request)
        is_whole = isinstance(body, dict) and all(isinstance(body.get(key), kind) for key, kind in fields.items())
        if not (is_whole and (name == "lookup" or hasattr(channel, "store"))):
            return _json({"error": "The server did not understand this page. Reload it."}, 400)
        try:
            outcome = await run_in_threadpool(act, cast(CardChannel, channel), body)
        except FailrankError as error:
            return _json({"error": discreet(str(error))}, 409)
        # A reply without the mark of the banner makes the card have its page drawn again.
        return _json({}, 409) if outcome is None else _json(outcome, 200)

    return Route(f"/cards/{{token}}/{name}", endpoint, methods=["POST"], name=name)


async def _body(request: Request) -> object:
    """None if it is too long, cut off or not JSON."""
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > _MAX_BODY_BYTES:
                return None
        return json.loads(content)
    except (ValueError, RecursionError, ClientDisconnect):
        return None


def _json(value: object, status: int) -> Response:
    return Response(json.dumps(value), status, {"Cache-Control": "no-store"}, "application/json")


ROUTES = [
    Route("/pictures/{project}/{row}/{size}", _picture),
    _card_route("answers", {"outbox": list}, lambda channel, body: channel.store(body["outbox"])),
    _card_route("queue", {"tab": str, "holding": list, "have": list}, lambda channel, body: channel.reply(body)),
    _card_route(
        "lookup", {"kind": str, "params": dict}, lambda channel, body: channel.look_up(body["kind"], body["params"])
    ),
]
