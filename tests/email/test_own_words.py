"""A person's own words are never dropped from a reply, and with a condition it chooses nothing."""
# ruff: noqa: RUF001

from tests.email.conftest import ASKED

WROTE = "On Mon, 4 Jan 2027 at 09:00, Shop <shop@example.com> wrote:"
HEADERS = "From: Shop <shop@example.com>\nSent: Monday\nTo: Kim\nSubject: Hello"
PLAIN, HTML, PICTURE = "text/plain", "text/html", ("image/png", "png")
INDENT = '<blockquote style="margin:0 0 0 40px">'
QUOTE = f"<div>{WROTE.replace('<', '&lt;')}</div><blockquote><p>{ASKED}</p></blockquote>"


def parts(subtype, *each):
    body = "".join(f"--{subtype}\nContent-Type: {type}\n\n{text}\n" for type, text in each)
    return f"multipart/{subtype}; boundary={subtype}", f"{body}--{subtype}--\n"


def test_a_condition_is_kept_wherever_it_stands(reply):
    plain = [
        f"Yes\nOnly up to 1500 EUR for this:\n> {ASKED}",
        f"Yes\nOn condition that 1500 arrive by 12:00, as you wrote:\n> {ASKED}",
        f"Yes\nUp to 1500 EUR\n{WROTE}\n> {ASKED}",
        f"Yes\n\n{WROTE}\n> {ASKED}\n\nUp to 1500",
        f"Yes\n\n{WROTE}\n> Shall we\nUp to 1500\n> ship order 7",
        f"Yes\n\n{WROTE}\n" + "> History\n" * 5000 + "Up to 1500",
        "Yes\n\n    up to 1500",
        "Yes\n> 1500 needs the CFO\n> so stay\n> below\n> that",
        "Yes\n\nDate: not before 1 March\nTo: office 1500 only",
        "Yes\n\nFrom: 1 March\nTo: office 1500 only\nSubject: to stock",
        f"Yes\n\nTo: office 1500 only\n{HEADERS}\n\n{ASKED}",
        f"Yes\n\n{HEADERS}\n\n{ASKED} Up to 1500",
        "Yes\n--\nup to 1500",
        "Yes\n-- \nKim\nPS: up to 1500",
        "Yes\n\nKim\nMax 1500 EUR",
        "Yes\nSent from warehouse 1500",
        f"Yes\n\nOn 4 Jan 2027 at 09:00 I told shop@example.com to ask for 1500:\n> {ASKED}",
        f"Yes\n\n5 March 2027 and 1500 at most, write to shop@example.com:\n> {ASKED}",
    ]
    bodies = [
        *((PLAIN, text) for text in plain),
        (HTML, f"<div>Yes</div>{INDENT}up to 1500</blockquote>{QUOTE}"),
        (HTML, f"<div>Yes</div>{QUOTE}{INDENT}<div>up to 1500</div></blockquote>"),
        parts("mixed", (PLAIN, "Yes"), PICTURE, (PLAIN, "up to 1500")),
        parts("mixed", (PLAIN, "Yes"), PICTURE, (HTML, "<p>up to 1500</p>")),
        parts("alternative", (PLAIN, ""), parts("mixed", (HTML, "Yes"), PICTURE, (HTML, "1500"))),
    ]
    for body in bodies:
        action, text = reply(body)
        assert (action, "Yes" in text, "1500" in text) == ("default", True, True), body[1][:200]


def test_history_is_still_left_out(reply):
    bodies = [
        (PLAIN, f"Yes\n> {ASKED}"),
        (PLAIN, f"Yes\n\n> {WROTE}\n>\n> A gateway's banner\n> {ASKED}"),
        (PLAIN, f"Yes\n\n2027/1/4 9:00 Shop <shop@example.com>:\n> {ASKED}"),
        (
            PLAIN,
            "Yes\n\nVon: shop@example.com\nBetreff: Hi\nDatum: 4.1.\nAn: Kim\n\nShall we\nship",
        ),
        lambda mail: f"Yes\n\n________________\n{HEADERS}\n\n{mail.text}",
        lambda mail: f"Yes\n\n{WROTE}\n\n{mail.text}",
        (HTML, f"<div>Yes</div>{QUOTE}"),
        (HTML, f"Yes<p>\u200b</p>{QUOTE}<blockquote>\ufeff<p>{ASKED}</p></blockquote>"),
        parts("alternative", (PLAIN, "Yes"), (HTML, "<p>Yes</p>")),
        parts("mixed", (PLAIN, "Yes"), PICTURE, (PLAIN, f"{WROTE}\n> {ASKED}")),
    ]
    for body in bodies:
        assert reply(body) == ("yes", "Yes"), body


def test_words_that_look_like_a_signature_or_a_footer_choose_nothing(reply):
    for below in (
        "Kim\nDeliver Friday",
        "--\nChanged My Mind",
        "Kim\nHead of Buying\nUse Other Address",
        "Kim\nAbgelehnt",
        "Kim\n不同意，请联系公司",
        "Kim\n👎",
        "Get the new iPhone 15 Pro",
        "Sent from my iPhone\nNo",
    ):
        assert reply((PLAIN, f"Yes\n\n{below}")) == ("default", f"Yes\n\n{below}")


def test_text_that_is_undecodable_cut_or_forwarded_chooses_nothing(reply):
    for body in (
        (PLAIN, b"Yes\n\xb2\xbb\xd0\xd0"),
        (f"{PLAIN}\nContent-Transfer-Encoding: x-unknown", "Yes"),
        (f"{PLAIN}\nContent-Transfer-Encoding: base64", "WW*Vz"),
        ("multipart/mixed", "Yes"),
        (PLAIN, "Yes" + " " * 600_000 + "but only half"),
        (f"{PLAIN}\nSubject: Fwd: Hello", f"Yes\n\n{HEADERS}\n\n{ASKED}"),
    ):
        assert reply(body)[0] == "default", body
