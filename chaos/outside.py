"""The partner, the mail server and Slack. Each hands what it gets to that Job's story."""

import email
import re
import socket
import threading
from collections import deque
from itertools import count

from benchmarks.limited_servers import TokenBucket
from tests.support.http import HttpServer, drop, reply
from tests.support.slack import Slack
from tests.support.smtp import SmtpServer

_CALLS_A_SECOND_WHEN_THROTTLING = 3


class Partner(HttpServer):
    """`calls` has every request, and a receipt for each one that it acted on.

    It also subscribes to notifications, and `notifications` has those that it took.
    """

    def __init__(self, stories):
        super().__init__()
        self.default, self.failure_kind, self.calls = self._serve, None, []
        self.webhook_url, self.notifications = f"{self.url}/notifications", []
        # What a Python step is told to do once the partner has acted: "crash" or "hang".
        self.step_fault = None
        self.requests, self._bucket = deque(maxlen=0), TokenBucket(_CALLS_A_SECOND_WHEN_THROTTLING)
        self.answering = threading.Event()
        self.answering.set()
        self._stories, self._receipts = stories, count(1)

    def stop(self):
        self.shutdown()
        self.socket.close()

    def start(self):
        self.socket = socket.socket()
        self.server_bind()
        self.server_activate()
        self.__enter__()

    def _serve(self, request):
        failure_kind, is_notification = self.failure_kind, request.path == "/notifications"
        if failure_kind == "throttle" and not (is_notification or self._bucket.take()):
            failure_kind = 429
        status = failure_kind if failure_kind in (429, 503) else 200
        if is_notification:
            answer = self._take_notification(request, status)
        else:
            answer = self._take_call(request, status, will_answer=failure_kind != "drop")
        if status != 200:
            return reply(status)
        self.answering.wait(60)
        return drop if failure_kind == "drop" else reply(200, answer)

    def _take_call(self, request, status, will_answer):
        call, acts = request.json, status == 200
        link = call.pop("link", None)
        answer = {
            "receipt": next(self._receipts) if acts else None,
            "then": self.step_fault if acts and will_answer and "attempt" in call else None,
        }
        key = request.headers["Idempotency-Key"]
        self.calls.append(call | answer | {"path": request.path, "key": key, "status": status})
        if link and acts:
            self._stories[call["case"]].got_links("partner", [link])
        return answer

    def _take_notification(self, request, status):
        if status == 200:
            body = request.json
            about = {name: body["data"].get(name) for name in ("jobId", "decision")}
            self.notifications.append(
                {"id": request.headers["webhook-id"], "type": body["type"], **about}
            )
        return {}


class MailServer(SmtpServer):
    def __init__(self, stories):
        super().__init__(ready_timeout=60)
        self.failure_kind, self.accepted, self._stories = None, 0, stories

    async def handle_DATA(self, server, session, envelope):
        if self.failure_kind == 451:
            return "451 Try again later"
        self.accepted += 1
        self._read(envelope)
        if self.failure_kind == "drop":
            server.transport.abort()
        return "250 OK"

    def _read(self, envelope):
        person, case = envelope.rcpt_tos[0].partition("@")[0].split(".")
        parts = email.message_from_bytes(envelope.content).walk()
        text = b"".join(part.get_payload(decode=True) or b"" for part in parts).decode()
        if pixel := re.search(r'http[^"\s]+/m/o/[\w-]+', text):
            self._stories[case].got_pixel(pixel[0])
        else:
            links = re.findall(r"^(http\S+/r/\S+?)\r?$", text, re.MULTILINE)
            self._stories[case].got_links(person, links)


class Channel(Slack):
    def __init__(self, stories):
        super().__init__()
        self._stories, self._posting = stories, threading.Lock()
        self.requests = deque(maxlen=0)

    def _chat_postmessage(self, fields):
        with self._posting:
            answer = super()._chat_postmessage(fields)
            message = self.messages[-1]
        self._stories[re.search(r"case\d+", message.text)[0]].got_slack_question(message)
        return answer
