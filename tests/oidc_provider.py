"""An OpenID provider on loopback that signs in whoever `email` names, without asking."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import RSAKey


class Provider(ThreadingHTTPServer):
    email = nonce = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.key = RSAKey.generate_key(2048, {"kid": "only"})
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider, address = self.server, urlsplit(self.path)
        if address.path == "/authorize":
            query = dict(parse_qsl(address.query))
            provider.nonce = query["nonce"]
            self.send_response(302)
            self.send_header("Location", f"{query['redirect_uri']}?{urlencode({'code': 1, 'state': query['state']})}")
            self.end_headers()
        elif address.path == "/keys":
            self.reply({"keys": [provider.key.as_dict(private=False)]})
        else:
            paths = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
            self.reply({"issuer": provider.url} | {name: provider.url + path for name, path in paths.items()})

    def do_POST(self):
        provider, now = self.server, int(time.time())
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"iss": provider.url, "aud": "failrank", "sub": "1", "iat": now, "exp": now + 600}
        claims |= {"nonce": provider.nonce, "email": provider.email, "email_verified": True}
        token = jwt.encode({"alg": "RS256", "kid": "only"}, claims, provider.key)
        self.reply({"access_token": "unused", "token_type": "Bearer", "id_token": token})

    def reply(self, value):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())
