"""Talking to the OpenID Connect provider, through Authlib. Import it only when it is needed."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from joserfc.errors import JoseError
from requests import RequestException

from workflows.base_url import public_url

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_MAX_SUBJECT_LENGTH = 255


class ProviderError(Exception):
    """The provider could not be reached, refused, or gave an answer that can't be trusted."""


class Person(NamedTuple):
    subject: str
    # "" unless the provider says that it has verified the address.
    verified_address: str


def redirect_to_provider(request: HttpRequest) -> HttpResponse:
    """Begin a login. Its state, nonce and PKCE verifier are kept in the session."""
    with _logging_failures():
        callback = public_url("/login/sso/callback/")
        response: HttpResponse = _client().authorize_redirect(request, callback)
    return response


def identify(request: HttpRequest) -> Person:
    """Exchange the callback's code, and return who the provider says has logged in."""
    issuer = settings.EZFLOW_OIDC_ISSUER
    required = {
        "iss": {"essential": True, "values": [issuer]},
        "aud": {"essential": True, "values": [settings.EZFLOW_OIDC_CLIENT_ID]},
    }
    with _logging_failures():
        client = _client()
        token = client.authorize_access_token(request, claims_options=required)
        # Authlib checks nothing without an ID token, and "userinfo" would be the provider's own.
        if not token.get("id_token"):
            raise ValueError("The answer has no ID token.")
        claims = token["userinfo"]
        subject = claims["sub"]
        if not (isinstance(subject, str) and 0 < len(subject) <= _MAX_SUBJECT_LENGTH):
            raise ValueError("The ID token has no usable subject.")
        if not _says_if_verified(claims) and "userinfo_endpoint" in client.load_server_metadata():
            # Some providers put the address, or whether it is verified, only there.
            claims = client.userinfo(token=token)
            if claims.get("sub") != subject:
                raise ValueError("The user info is about someone else.")
    # Cognito writes the claim as text. `xms_edov` is Microsoft Entra's name for it.
    verified = claims.get("email_verified", claims.get("xms_edov"))
    address = claims.get("email") if verified is True or verified == "true" else ""
    return Person(subject, address if isinstance(address, str) else "")


def _says_if_verified(claims: Mapping[str, Any]) -> bool:
    return "email" in claims and ("email_verified" in claims or "xms_edov" in claims)


def _client() -> Any:
    """Make a client that has cached nothing, so that it knows the provider's present keys."""
    issuer = settings.EZFLOW_OIDC_ISSUER
    return OAuth().register(
        "sso",
        client_id=settings.EZFLOW_OIDC_CLIENT_ID,
        client_secret=settings.EZFLOW_OIDC_CLIENT_SECRET,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        issuer=issuer,
        client_kwargs={
            "scope": "openid email",
            "code_challenge_method": "S256",
            "default_timeout": _TIMEOUT_SECONDS,
        },
    )


@contextmanager
def _logging_failures() -> Iterator[None]:
    """Turn each failure into a `ProviderError`, and log its cause for the operator."""
    malformed = (ValueError, KeyError, TypeError, AttributeError, RuntimeError)
    try:
        yield
    except (AuthlibBaseError, JoseError, RequestException, *malformed) as error:
        # With %r, since a visitor can write the callback's `error`.
        logger.warning("Single sign-on failed: %s %r", type(error).__name__, str(error)[:300])
        raise ProviderError from None
