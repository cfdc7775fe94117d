"""Mail that comes back, as mail programs and servers write it."""

from email.message import EmailMessage
from email.utils import make_msgid

KIM = "kim@example.org"


def answer(text="Thanks", *, to="shop@example.com", html=None, **headers):
    mail = EmailMessage()
    fixed = {"From": f"Kim <{KIM}>", "To": to, "Subject": "Re: Hello"}
    for name, value in (fixed | {"Message_ID": make_msgid(domain="example.org")} | headers).items():
        mail[name.replace("_", "-")] = value
    mail.set_content(html or text, subtype="html" if html else "plain")
    return mail


def delivery_report(message_id, action, status, *, recipient=KIM, whole=True):
    return f"""\
Return-Path: <>
From: Mail Delivery System <MAILER-DAEMON@mx.example.org>
To: shop@example.com
Subject: Delivery report
MIME-Version: 1.0
Content-Type: multipart/report; report-type=delivery-status; boundary=part

--part
Content-Type: text/plain

Here is what became of your mail.
--part
Content-Type: message/delivery-status

Reporting-MTA: dns; mx.example.org

Final-Recipient: rfc822; {recipient}
Action: {action}
Status: {status}
Diagnostic-Code: smtp; {status} Said the
 other server

--part
Content-Type: {"message/rfc822" if whole else "text/rfc822-headers"}

From: shop@example.com
Message-ID: {message_id}

--part--
""".encode()
