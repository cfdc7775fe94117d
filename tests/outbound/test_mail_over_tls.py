"""Link mail and SEND_EMAIL against a server with real TLS, trusted through SSL_CERT_FILE."""

import ssl
from datetime import UTC, datetime
from ipaddress import ip_address

import pytest
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.approvals.test_approval import LARGE, REFUND
from tests.email.conftest import Post
from tests.support.smtp import SmtpServer
from workflows.outbound.calls import tls_context

pytestmark = pytest.mark.filterwarnings("ignore:.*(login_data|AUTH)")

SCHEMES = {"starttls": "smtp+tls", "tls": "smtps"}


def write_certificate(path, host="127.0.0.1", until=2099):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=mail")
    span = datetime(2001, 1, 1, tzinfo=UTC), datetime(until, 1, 1, tzinfo=UTC)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address(host))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *span)
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, form, serialization.NoEncryption())
    path.write_bytes(private + certificate.public_bytes(pem))
    return path


class Server(SmtpServer):
    """Records, for each login, whether it came under TLS."""

    def __init__(self, security, certificate):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(certificate)
        self.logins = []
        option = "ssl_context" if security == "tls" else "tls_context"
        super().__init__(**{option: context}, authenticator=self._log_in, auth_require_tls=False)

    def _log_in(self, server, *_):
        self.logins.append(server.transport.get_extra_info("ssl_object") is not None)
        return AuthResult(success=True)


@pytest.fixture
def trust(monkeypatch):
    def trust(certificate):
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        tls_context.cache_clear()

    yield trust
    tls_context.cache_clear()


@pytest.fixture(params=SCHEMES)
def security(request):
    return request.param


@pytest.fixture
def send_both(world, settings, allow_loopback, security):
    """Sends a link mail and a SEND_EMAIL, and returns their Jobs."""

    def send_both(server):
        settings.EZFLOW_EMAIL_URL = f"{SCHEMES[security]}://me:pw@127.0.0.1:{server.port}"
        post = Post(world, server)
        post.connect(security=security, username="me", password="pw")
        return world.start(REFUND, LARGE), post.send()

    return send_both


def test_both_kinds_of_mail_leave_encrypted(send_both, security, trust, tmp_path):
    trust(certificate := write_certificate(tmp_path / "server.pem"))
    with Server(security, certificate) as server:
        assert [run.status for run in send_both(server)] == ["WAITING", "COMPLETED"]
    assert (server.logins, len(server.messages)) == ([True, True], 2)
    assert len(server.messages[0].link_urls) == 2


@pytest.mark.parametrize(
    ("flaw", "cause"),
    [({}, "signed"), ({"host": "127.0.0.2"}, "mismatch"), ({"until": 2002}, "expired")],
    ids=["unknown issuer", "another host", "expired"],
)
def test_a_bad_certificate_gets_no_password_and_no_mail(
    send_both, security, trust, tmp_path, flaw, cause
):
    certificate = write_certificate(tmp_path / "server.pem", **flaw)
    trust(certificate if flaw else write_certificate(tmp_path / "other.pem"))
    with Server(security, certificate) as server:
        for run in send_both(server):
            assert "certificate was refused" in run.error["message"]
            assert cause in run.error["message"]
    assert (server.logins, server.attempts) == ([], [])
