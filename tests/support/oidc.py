"""An OpenID Connect provider on loopback. It checks the client's secret and PKCE, as real ones do.

`provider.person` holds the claims of whoever logs in next. `provider.id_claims` overrides those of
the ID token alone, and None leaves one out.
"""

import base64
import hashlib
import secrets
import time
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.http import HttpServer, reply

CLIENT_ID, CLIENT_SECRET = "ezflow", "the-clients-secret"


def new_key():
    return ECKey.generate_key("P-256", {"kid": "1"})


class Provider:
    def __init__(self, server):
        self.url, self.requests = server.url, server.requests
        server.default = self._answer
        self.key = self.signing_key = new_key()
        self.person, self.id_claims, self.metadata = {}, {}, {}
        # A careless provider, so that only EzFlow's own checks stop a replay.
        self.is_careless = False
        self.callbacks, self._grants = [], {}

    def logs_in(self, email, subject="1001", verified=True):
        self.person = {"sub": subject, "email": email, "email_verified": verified}

    def _answer(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        match url.path:
            case "/.well-known/openid-configuration":
                names = ("authorization", "token", "userinfo")
                described = {f"{name}_endpoint": f"{self.url}/{name}" for name in names}
                described |= {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
                described["id_token_signing_alg_values_supported"] = ["ES256"]
                return reply(200, described | self.metadata)
            case "/keys":
                return reply(200, {"keys": [self.key.as_dict(private=False)]})
            case "/authorization":
                # A page of its own, so that the way back is a request from another site.
                link = self.authorize(query).replace("&", "&amp;")
                page = f'<title>Provider</title><a href="{link}">Allow</a>'
                return reply(200, page, {"Content-Type": "text/html"})
            case "/token":
                return self._token(request)
            case "/userinfo":
                return reply(200, self.person)
        return reply(204)

    def authorize(self, query):
        """Return the URL to which the browser is sent back."""
        assert (query["client_id"], query["code_challenge_method"]) == (CLIENT_ID, "S256")
        code = secrets.token_hex(8)
        self._grants[code] = query
        back = urlencode({"code": code, "state": query["state"]})
        self.callbacks.append(f"{query['redirect_uri']}?{back}")
        return self.callbacks[-1]

    def _token(self, request):
        form = request.form
        basic = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if request.headers["Authorization"] != f"Basic {basic}":
            return reply(401, {"error": "invalid_client"})
        grant = (self._grants.get if self.is_careless else self._grants.pop)(form.get("code"), None)
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if not grant or not (self.is_careless or grant["code_challenge"] == challenge):
            return reply(400, {"error": "invalid_grant"})
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 3600}
        claims |= {"nonce": grant["nonce"], **self.person, **self.id_claims}
        claims = {name: value for name, value in claims.items() if value is not None}
        token = jwt.encode({"alg": "ES256", "kid": "1"}, claims, self.signing_key)
        return reply(200, {"access_token": "a", "token_type": "Bearer", "id_token": token})


@pytest.fixture
def provider(settings):
    with HttpServer() as server:
        settings.EZFLOW_OIDC_ISSUER = server.url
        settings.EZFLOW_OIDC_CLIENT_ID = CLIENT_ID
        settings.EZFLOW_OIDC_CLIENT_SECRET = CLIENT_SECRET
        yield Provider(server)
