"""One parser for each environment variable.

A parser raises ValueError with a cause that reads on from the variable's name. Causes never
quote a value that may be secret.
"""

import base64
import ipaddress
import json
import re
from email.headerregistry import HeaderRegistry
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

import environ
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from redis import ConnectionPool, RedisError

MIN_SECRET_KEY_LENGTH = 32
# Those that kombu and redis-py both read. kombu crashes on most others.
_REDIS_OPTIONS = {
    "ssl_ca_certs": ".+",
    "ssl_cert_reqs": "required|optional|none",
    "ssl_certfile": ".+",
    "ssl_check_hostname": "(?i)true|false",
    "ssl_keyfile": ".+",
}


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _url(text: str, *schemes: str, needs_host: bool = True) -> SplitResult:
    try:
        url = urlsplit(text)
        url.port  # noqa: B018 (reading it is what validates it)
    except ValueError:
        raise ValueError(
            "has a bad host or port. Percent-encode any of / ? # @ [ ] in a password"
        ) from None
    if url.scheme not in schemes:
        raise ValueError("must start with " + " or ".join(f"{scheme}://" for scheme in schemes))
    if needs_host and not url.hostname:
        raise ValueError("names no host")
    if re.search(r"\s", text):
        raise ValueError("has a space in it")
    return url


def database_url(text: str) -> dict[str, Any]:
    _url(text, "postgres", "postgresql", needs_host=False)
    database: dict[str, Any] = environ.Env.db_url_config(text)
    if not database["NAME"]:
        raise ValueError("names no database, as in postgres://user:password@host/ezflow")
    return database


def _refuse_sentinel(text: str) -> None:
    if "sentinel" in text.partition("://")[0].lower() and "://" in text:
        raise ValueError(
            "is a Redis Sentinel URL, which is not supported. Give the redis:// address of one "
            "server, or of a proxy that follows the master"
        )


def budget_redis_url(text: str) -> str:
    """Check a host project's EZFLOW_REDIS_URL, which only redis-py reads."""
    _refuse_sentinel(text)
    try:
        ConnectionPool.from_url(text.replace("redis+unix:", "unix:", 1)).make_connection()
    except (ValueError, TypeError, RedisError):
        raise ValueError(
            "must be a redis://, rediss:// or unix:// URL, with only options that redis-py takes"
        ) from None
    return text


def redis_url(text: str) -> str:
    _refuse_sentinel(text)
    # Celery's manual writes CERT_REQUIRED, which redis-py refuses.
    text = re.sub(r"(?<=ssl_cert_reqs=)CERT_(\w+)", lambda match: match[1].lower(), text)
    url = _url(text, "redis", "rediss")
    if not re.fullmatch(r"/?\d*", url.path):
        raise ValueError("must end in a database number, as in redis://host:6379/0")
    for name, value in parse_qsl(url.query):
        if url.scheme != "rediss" or name not in _REDIS_OPTIONS:
            raise ValueError(f"takes no options but {', '.join(_REDIS_OPTIONS)}, after rediss://")
        if not re.fullmatch(_REDIS_OPTIONS[name], value):
            raise ValueError(f"has a value that {name} doesn't take")
    return text.replace(";", "%3B")  # kombu would take what follows for a second server.


def email_url(text: str) -> str:
    url = _url(text, "smtp", "smtp+tls", "smtps")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError("must end at the port, as in smtp+tls://user:password@host:587")
    return text


def class_path(text: str) -> str:
    parts = text.split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ValueError("must name a class, as in anymail.backends.postmark.EmailBackend")
    return text


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise ValueError('must be a JSON object, as in {"server_token": "…"}')
    return value


def base_url(text: str) -> str:
    url = _url(text, "https", "http")
    if "@" in url.netloc or not re.fullmatch(r"[\w.~/-]*", url.path, re.ASCII) or {*text} & {*"?#"}:
        raise ValueError("takes only a host and a plain path, as in https://example.com/ezflow")
    return url.geturl().rstrip("/")


def oidc_issuer(text: str) -> str:
    is_local = re.match(r"http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", text)
    _url(text, "http" if is_local else "https")
    if {*text} & {*"?#@"} or "/.well-known/" in text or len(text) > 255:
        raise ValueError("must be the provider's issuer alone, as in https://accounts.google.com")
    return text


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError("must be true or false")
    return text.lower() == "true"


def secret_key(text: str) -> str:
    if len(text) < MIN_SECRET_KEY_LENGTH:
        raise ValueError(
            f"must be at least {MIN_SECRET_KEY_LENGTH} characters long. `ezflow keygen` makes one"
        )
    return text


def encryption_keys(text: str) -> list[str]:
    keys = [key.rstrip("=") + "=" for key in _items(text)]
    for position, key in enumerate(keys or [""], start=1):
        if not re.fullmatch(r"[\w+/-]{43}=", key, re.ASCII):
            raise ValueError(
                f"has a key (number {position}) that is not 32 bytes in URL-safe base64. "
                "`ezflow keygen` makes one"
            )
    return [base64.urlsafe_b64encode(base64.urlsafe_b64decode(key)).decode() for key in keys]


def mail_from(text: str) -> str:
    try:
        header: Any = HeaderRegistry()("From", text)
        valid = len(header.addresses) == 1 and header.addresses[0].domain and not header.defects
    except (ValueError, IndexError):
        valid = False
    if not valid:
        raise ValueError("must be one address, as in EzFlow <approvals@example.com>")
    return text


def mail_rate(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,6}/[smhd]", text, re.ASCII):
        raise ValueError("must be a number of mails per s, m, h or d, such as 14/s or 2000/h")
    return text


def dkim_key(text: str) -> str:
    if "-----BEGIN" in text:
        # An env file has no way to write a line break but as \n.
        pem = text.replace("\\n", "\n").encode()
    else:
        try:
            pem = Path(text).expanduser().read_bytes()
        except OSError as error:
            raise ValueError(
                f"is neither PEM text nor a readable file ({error.strerror})"
            ) from None
    try:
        key = load_pem_private_key(pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("must be an RSA private key in PEM form, with no passphrase")
    return pem.decode()


def dkim_selector(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", text, re.ASCII):
        raise ValueError("must be a DNS label, such as ezflow")
    return text


def networks(text: str) -> list[str]:
    try:
        return [str(ipaddress.ip_network(item, strict=False)) for item in _items(text)]
    except ValueError as error:
        raise ValueError(f"must list CIDRs, such as 10.0.0.0/8: {error}") from None


def modules(text: str) -> list[str]:
    for name in _items(text):
        if not all(part.isidentifier() for part in name.split(".")):
            raise ValueError(f"must list module names, such as shop.steps, and {name!r} is not one")
    return _items(text)


def metrics_token(text: str) -> str:
    if not re.fullmatch(r"[!-~]{16,}", text):
        raise ValueError("must be 16 or more ASCII characters, as from `openssl rand -hex 24`")
    return text


def log_format(text: str) -> str:
    if text.lower() not in ("text", "json"):
        raise ValueError("must be text or json")
    return text.lower()


def thread_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1000):
        raise ValueError("must be a number from 1 to 1000")
    return int(text)


def small_number(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise ValueError("must be a number from 1 to 65535")
    return int(text)
