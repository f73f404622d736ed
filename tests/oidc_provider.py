"""An OpenID provider on loopback that signs in whoever `claims` names, without asking."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey


class Provider(ThreadingHTTPServer):
    nonce = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.claims = {"email": "user@example.org", "email_verified": True}
        self.key = RSAKey.generate_key(2048, {"kid": "only"})
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def settings(self, app_url):
        """Streamlit's section [auth]."""
        return {
            "redirect_uri": f"{app_url}/oauth2callback",
            "cookie_secret": "s" * 40,
            "client_id": "failrank",
            "client_secret": "secret",
            "server_metadata_url": f"{self.url}/about",
        }

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        query = dict(parse_qsl(address.query))
        if address.path == "/authorize":
            provider.nonce = query["nonce"]
            self.redirect(f"{query['redirect_uri']}?{urlencode({'code': 1, 'state': query['state']})}")
        elif address.path == "/logout":
            self.redirect(query["post_logout_redirect_uri"])
        elif address.path == "/keys":
            self.reply({"keys": [provider.key.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            paths["end_session_endpoint"] = "/logout"
            self.reply({"issuer": provider.url} | {name: provider.url + path for name, path in paths.items()})

    def do_POST(self):
        provider, now = self.server, int(time.time())
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"iss": provider.url, "aud": "failrank", "sub": "1", "iat": now, "exp": now + 600}
        claims |= {"nonce": provider.nonce} | provider.claims
        token = jwt.encode({"alg": "RS256", "kid": "only"}, claims, provider.key)
        self.reply({"access_token": "unused", "token_type": "Bearer", "id_token": token})

    def redirect(self, address):
        self.send_response(302)
        self.send_header("Location", address)
        self.end_headers()

    def reply(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())
