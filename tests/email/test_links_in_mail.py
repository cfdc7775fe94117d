"""Where a link ends in text, and what tracking leaves of an author's HTML."""
# ruff: noqa: RUF001

import re
import time

import pytest

from tests.email.conftest import BUTTONS, MAIL, urls
from tests.events.flows import flow, wait
from waits.channels.email.html_source import with_body_framed, with_links_replaced
from waits.channels.email.text_links import split_at_urls
from workflows.definition.checks import check_definition

PAY = "https://shop.example/pay"
# The link stands between the bars.
SENTENCES = [
    *(
        f"请访问¦{PAY}¦{after}"
        for after in ("，然后付款。", "然后付款", "（见下）", "。", "(见下)", ".谢谢")
    ),
    *(
        f"{a}¦{PAY}¦{b}"
        for a, b in ("“”", "‘’", "„“", "«»", "「」", "【】", "()", "[]", "<>", "{}")
    ),
    *(f"{mark}¦{PAY}¦{mark}." for mark in "\"'*_`"),
    *(f"See ¦{PAY}¦{after}" for after in ("—now", "–now", "…", "...", "?!", ", then", "’s", "👍")),
    *(f"¦{PAY}¦{after}" for after in ("をご覧ください", "에서 결제", "เพื่อชำระ", "، ثم", "؟", "।")),
    *(f"¦{PAY}¦{after}" for after in ("\u00a0!", "\u200b", "\u200f.", "\u3000次", "(see below)")),
    "詳細は¦https://shop.example/¦をご覧ください。",
    "詳細は¦https://shop.example/pay/¦からどうぞ。",
    "请访问¦https://shop.example/¦了解详情",
    "订单¦https://shop.example/order/123¦已发货",
    "请看¦https://zh.example/wiki/北京¦。",
    "See ¦https://zh.example/wiki/北京2008年_(消歧义)¦.",
    "¦https://blog.example/商品紹介/¦",
    "¦https://例え.テスト/a?q=東京&n=1¦、次に",
    "¦https://www.例え.example¦から",
    "Siehe ¦https://bücher.example/größe?für=Jörg¦.",
    "См. ¦https://ru.example/wiki/Москва_(река)¦».",
    "¦https://fa.example/می\u200cروم¦، و",
    "¦https://hi.example/भारत¦।",
    "(¦https://shop.example/a_(b)?x[]=1&y=2,3;z=o'neil#top¦)",
    "[Pay](¦https://shop.example/t/ab_-¦)",
    "¦http://[::1]:8000/a¦, ¦HTTPS://my_host/a...b¦",
    "¦https://a.example¦,¦https://b.example/?next=https://c.example/¦",
    "Links begin with https:// or http://.",
]


@pytest.mark.parametrize("sentence", SENTENCES, ids=range(len(SENTENCES)))
def test_a_link_ends_where_a_reader_would_end_it(sentence):
    assert split_at_urls(sentence.replace("¦", "")) == sentence.split("¦")


NEWSLETTER = """<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0//EN">
<HTML xmlns:v="urn:schemas-microsoft-com:vml"><head><title>a <a href="https://t.example"></title>
<!--[if gte mso 9]><xml><o:PixelsPerInch>96</o:PixelsPerInch></xml><![endif]-->
<style>a[href="https://s.example"] > b {}</style><link href="https://fonts.example/a"></head>
<BODY bgcolor=#fff>&nbsp;&copy; <br/><p>Unclosed<table><td nowrap>
<!-- <a href="https://old.example">old</a> </body> -->
<!--[if mso]><v:roundRect arcsize="10%" href="¦"><v:fill src="https://i.example/a.png" />
<w:anchorlock/><center>Pay</center></v:roundRect><![endif]-->
<!--[if !mso]><!--><A title='a > href="https://x.example"' HREF = '¦'>Pay</A><!--<![endif]-->
<![if !vml]><area data-href="https://d.example" href="¦"><![endif]>
<a href="mailto:a@example.com">1 < 2</a><a name=top href>https://shown.example</a>
</BODY></HTML>"""


def test_tracking_changes_the_links_and_no_other_byte(post):
    post.send(html=NEWSLETTER.replace("¦", f"{PAY}?a=1&amp;b=2&copy=3"))
    sent = post.last.html.replace("\r\n", "\n").rstrip("\n")
    tracked = re.findall(r"http://testserver/m/c/[\w-]+", sent)
    assert [post.visit(url)["Location"] for url in tracked] == [f"{PAY}?a=1&b=2&copy=3"] * 3
    before, ending, after = re.split(r"(<div lang=.*</div>)", sent, flags=re.DOTALL)
    assert re.sub(r"http://testserver/m/c/[\w-]+", "¦", before + after) == NEWSLETTER
    assert (urls(post.last, "u")[0] in ending, after) == (True, "</BODY></HTML>")


def test_untracked_html_leaves_as_it_was_written(post):
    post.send(html=NEWSLETTER.replace("¦", PAY), track=False)
    assert post.last.html.replace("\r\n", "\n").rstrip("\n") == NEWSLETTER.replace("¦", PAY)


@pytest.mark.parametrize(
    "framed",
    [
        "⟦Hi <b>you</b>⟧",
        "<!doctype html><meta charset=utf-8><style>p {}</style>⟦<p>Hi<!-- x -->⟧</html>",
        "⟦<!--[if !mso]><!-->Hi<!--<![endif]-->⟧",
        "<body onload='a>b'>⟦Hi</body><p>More⟧</body>",
        "⟦Hi⟧<!-- never closed",
        '⟦Hi⟧<a href="never closed>',
        "⟦Hi<!-->⟧<style>p {}",
    ],
)
def test_the_notice_and_the_buttons_stand_where_they_are_shown(framed):
    assert with_body_framed(re.sub("[⟦⟧]", "", framed), "⟦", "⟧") == framed


@pytest.mark.parametrize(
    "piece",
    [
        *(
            "http://a(",
            "http://a，",
            "http://中/中",
            "http://.",
            "<a ",
            '<a href="',
            "<!--[if <!--",
        ),
        *("<style>", "</style ", "<meta> ", "<a href=http://a&amp;>"),
    ],
)
def test_big_mails_take_linear_time(piece):
    def cpu_seconds(text):
        began = time.thread_time()
        split_at_urls(text), with_links_replaced(text, str.upper), with_body_framed(text, "", "")
        return time.thread_time() - began

    # Quadratic work would take 1,600 times as long. Other processes don't add to this clock.
    assert cpu_seconds(piece * 8000) < 400 * cpu_seconds(piece * 200) + 0.1


@pytest.mark.parametrize(
    ("mail", "stage", "key", "warns"),
    [
        ({"track": False}, "opened", None, True),
        ({"track": False}, "opened", "{{ steps.mail.correlationId }}", True),
        ({"track": False}, "clicked", None, True),
        ({"track": False, "buttons": BUTTONS}, "clicked", None, False),
        ({"track": False}, "replied", None, False),
        ({"track": "{{ input.track }}"}, "opened", None, False),
        ({}, "opened", None, False),
    ],
)
def test_waiting_for_what_untracked_mail_never_reports_warns(mail, stage, key, warns):
    definition = flow([MAIL | {"text": "Hi"} | mail, wait("w", stage, key)], "mail>w")
    warnings = check_definition(definition).warnings
    assert ["`track: false`" in warning.message for warning in warnings] == [True] * warns
