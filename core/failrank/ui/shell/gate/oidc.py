"""The exchange with an OpenID provider. Streamlit's own leaves a cookie that the server cannot revoke."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from authlib.common.urls import add_params_to_uri
from authlib.integrations.starlette_client import OAuth
from starlette.requests import Request
from starlette.responses import Response

from failrank.errors import FailrankError, cause_of
from failrank.ui.shell import access

_CLIENT_DEFAULTS = {"scope": "openid email profile", "prompt": "select_account", "code_challenge_method": "S256"}


class Provider:
    """`settings` is the section [auth] of Streamlit's secrets."""

    def __init__(self, settings: Mapping[str, Any], port: int) -> None:
        self._redirect_uri: str = settings["redirect_uri"].replace("{port}", str(port))
        address = urlsplit(self._redirect_uri)
        self.origin = f"{address.scheme}://{address.netloc}"
        self.secret = str(settings["cookie_secret"])
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings["client_id"],
            client_secret=settings["client_secret"],
            server_metadata_url=settings["server_metadata_url"],
            client_kwargs=_CLIENT_DEFAULTS | dict(settings.get("client_kwargs", {})),
        )
        # By address. Some providers sign out only those who show one.
        self._id_tokens: dict[str, str] = {}

    async def begin(self, request: Request) -> Response:
        with _asking():
            response: Response = await self._client.authorize_redirect(request, self._redirect_uri)
        return response

    async def finish(self, request: Request) -> str:
        """The address of whoever the provider has sent back, if they may use this server."""
        with _asking():
            token = await self._client.authorize_access_token(request)
        email = access.name_by_claims(token.get("userinfo") or {})
        self._id_tokens[email] = token["id_token"]
        return email

    async def sign_out_address(self, email: str) -> str | None:
        """Where the provider ends its own session, if it offers that."""
        with _asking():
            endpoint = (await self._client.load_server_metadata()).get("end_session_endpoint")
        query = {"client_id": self._client.client_id, "post_logout_redirect_uri": self._redirect_uri}
        if id_token := self._id_tokens.pop(email, None):
            query["id_token_hint"] = id_token
        return add_params_to_uri(endpoint, query) if endpoint else None


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Authlib, its HTTP client and its JOSE library share no base class.
        logging.getLogger(__name__).warning("The exchange with the OpenID provider failed: %r", cause_of(error))
        raise FailrankError("The exchange with the sign-in provider failed. Try again.") from error
