"""The one reader of email addresses.

An address is stored, compared and sent in its normal form: lower-case ASCII, with an international
domain in punycode. So `Info@Bücher.example` and `info@xn--bcher-kva.example` are one person.
Nothing here looks a name up in DNS.
"""

import re
from contextlib import suppress

from workflows.definition.error_messages import quoted

MAX_ADDRESS_LENGTH = 254
HOST_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"

# No "%", "!" or "=?": mail servers and libraries can turn those into another recipient.
_ATOM = r"(?:[a-z0-9#$&'*+/?^_`{|}~-]|=(?!\?))+"
_NORMAL = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@(?P<domain>{HOST_LABEL}(?:\.{HOST_LABEL})*)")
# Direction marks and zero-width spaces, which come along when an address is copied.
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"


def parse_address(text: str, *, allow_localhost: bool = False) -> str:
    """Return the normal form of one bare address. Raises `ValueError` if it can't be mailed."""
    problem = f"{quoted(text)} is not one email address, written like ops@example.com."
    address = _trimmed(text)
    if len(address) > MAX_ADDRESS_LENGTH:
        raise ValueError(problem)
    if not address.isascii():
        try:
            address = _in_ascii(address)
        except ValueError as error:
            raise ValueError(f"{problem} {error}") from None
        if "xn--" not in address:
            raise ValueError(f"{problem} It has characters that only look like ASCII.")
    match = _NORMAL.fullmatch(address.lower())
    if not (match and ("." in match["domain"] or (allow_localhost and _is_local(match)))):
        raise ValueError(problem)
    return match[0]


def normalize_address(text: str) -> str:
    """Return the form in which to compare any text, valid or not, with a parsed address."""
    address = _trimmed(text)
    if not address.isascii() and len(address) <= MAX_ADDRESS_LENGTH:
        name, at, domain = address.rpartition("@")
        with suppress(ValueError):
            address = f"{name}@{ascii_domain(domain)}" if at else address
    return address.lower()


def spellings(address: str) -> list[str]:
    """List the ways to write an address in lower case: its normal form, then any in Unicode."""
    normal = normalize_address(address)
    name, _, domain = normal.rpartition("@")
    if "xn--" in domain:
        import idna

        with suppress(ValueError):
            return list(dict.fromkeys([normal, f"{name}@{idna.decode(domain)}"]))
    return [normal]


def ascii_domain(domain: str) -> str:
    """Convert a domain to lower-case ASCII by IDNA 2008. Raises `ValueError` if it can't be."""
    return domain.lower() if domain.isascii() else _in_ascii(f"a@{domain}").removeprefix("a@")


def _trimmed(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def _is_local(address: re.Match[str]) -> bool:
    return address["domain"] == "localhost"


def _in_ascii(address: str) -> str:
    """Have email-validator judge and convert an address that has characters outside ASCII."""
    from email_validator import validate_email

    # It refuses names such as `.test` and `.local`, which test and company servers deliver to.
    # Its list of them is global, and so a host project's too. A suffix hides them from it.
    judged = validate_email(
        f"{address}.example",
        allow_smtputf8=False,
        allow_display_name=False,
        allow_quoted_local=False,
        check_deliverability=False,
    )
    return str(judged.ascii_email).removesuffix(".example")
