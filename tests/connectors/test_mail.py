"""`email`, against aiosmtpd."""

import email
import email.policy
import ssl
import sys
import threading
import time
from pathlib import Path

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from bench.servers.process import HOST, PASSWORD, USER, Server
from bench.servers.stores import ROOT
from support import outage

HEAD = {"from": "Shop <orders@shop.example>", "to": "${to}", "subject": "${subject}"}


class Postbox:
    """It greylists `busy`, and does not know `nobody`."""

    has_seen_busy = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 no such user"
        if address.startswith("busy") and not self.has_seen_busy:
            self.has_seen_busy = True
            return "451 try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        Path(f"{time.time_ns()}.eml").write_bytes(
            f"Envelope-To: {' '.join(envelope.rcpt_tos)}\r\n".encode() + envelope.content
        )
        return "250 OK"


def serve(port, security):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("cert.pem", "key.pem")
    options = {
        "starttls": {"tls_context": tls, "require_starttls": True, "auth_required": True},
        "tls": {"ssl_context": tls, "auth_require_tls": False},
        "none": {},
    }

    def authenticate(server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login, login.password) == (USER.encode(), PASSWORD.encode()), handled=False)

    Controller(Postbox(), HOST, port, authenticator=authenticate, ready_timeout=60, **options[security]).start()
    threading.Event().wait()


class Smtp(Server):
    def __init__(self, security):
        super().__init__()
        self.security = security

    def environment(self):
        return {"PYTHONPATH": str(ROOT)}

    def command(self):
        return [sys.executable, __file__, str(self.port), self.security]

    def endpoint(self, port=None):
        login = {
            "user": USER,
            "password": PASSWORD,
        }
        login |= {} if self.security == "none" else {"ca_certificate": self.authority.read_text()}
        return {"type": "smtp", "host": HOST, "port": port or self.port, "security": self.security, **login}

    def mails(self):
        return [
            email.message_from_bytes(it.read_bytes(), policy=email.policy.default)
            for it in sorted(self.folder.glob("*.eml"))
        ]


@pytest.fixture
def server(request, vhost):
    with Smtp(getattr(request, "param", "starttls")) as server:
        vhost.endpoint(server.endpoint())
        yield server


@pytest.mark.parametrize("server", ["starttls", "tls"], indirect=True)
def test_a_mail_arrives_as_written_and_a_message_can_add_no_header(server, vhost):
    assert "takes the login" in vhost.works(server.endpoint())
    assert "535" in vhost.refusal(server.endpoint() | {"password": "wrong"})
    assert "UnknownIssuer" in vhost.refusal(server.endpoint() | {"ca_certificate": None})
    parts = {
        "text": "For ${subject}\n.\nend",
        "html": "<p>${subject}</p>",
        "attachment": "é.bin",
        "bcc": "audit@shop.example",
    }
    vhost.put((b"\0\xff\n\r\n", {"to": "Zoë <a@x.example>, b@x.example", "subject": "<é>\r\nBcc: c@x.example"}))
    vhost.sink("email", **HEAD, **parts).has_sent(1)
    [mail] = server.mails()
    assert (mail["Envelope-To"], mail["Bcc"]) == ("a@x.example b@x.example audit@shop.example", None)
    assert (mail["To"], mail["Subject"]) == ("Zoë <a@x.example>, b@x.example", "<é>  Bcc: c@x.example")
    assert mail.get_body(["plain"]).get_content().splitlines()[-2:] == [".", "end"]
    assert mail.get_body(["html"]).get_content().startswith("<p>&lt;é&gt;")
    assert [(it.get_filename(), it.get_content()) for it in mail.iter_attachments()] == [("é.bin", b"\0\xff\n\r\n")]


def test_a_final_refusal_fails_its_mail_and_a_passing_one_is_tried_again(server, vhost):
    vhost.put(*[(to, {"to": to, "subject": "Hi"}) for to in ("nobody@x.example", "no address", "", "busy@x.example")])
    flow = vhost.sink("email", **HEAD)
    reasons = [headers["failure_reason"] for _, headers in vhost.take(3, "failed")]
    assert "no such user" in reasons[0] and "not a list of addresses" in reasons[1]
    flow.reports("451")
    flow.has_sent(1)
    assert [mail.get_content().strip() for mail in server.mails()] == ["busy@x.example"]


@pytest.mark.parametrize("server", ["none"], indirect=True)
def test_nothing_is_sent_in_the_clear_unless_that_is_asked_for(server, vhost):
    assert "STARTTLS" in vhost.refusal(server.endpoint() | {"security": "starttls"})
    vhost.works({"type": "smtp", "host": HOST, "port": server.port, "security": "none"})


def test_a_server_that_is_killed_in_mid_mail_gets_it_whole_later(server, vhost, relay):
    way, body = relay(server.port), bytes(range(256)) * 2000
    way.after(200_000, server.kill)
    vhost.endpoint(server.endpoint(way.port))
    vhost.put((body, {"to": "a@x.example", "subject": "Large"}))
    flow = vhost.sink("email", attachment="large", **HEAD)
    outage(server, way, flow)
    flow.has_sent(1)
    assert [it.get_content() for mail in server.mails() for it in mail.iter_attachments()] == [body]


if __name__ == "__main__":
    serve(int(sys.argv[1]), sys.argv[2])
