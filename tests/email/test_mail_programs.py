"""A plain "Yes" is found whatever the mail program, its language and its encoding."""
# ruff: noqa: RUF001

import base64
import quopri

from tests.email.conftest import ASKED

PLAIN, SHOP = "text/plain; charset=utf-8", "Shop <shop@example.com>"


def test_above_a_block_of_headers(reply):
    values = (SHOP, "4.1.2027 09:00", "Kim Lee", "Hello")
    for rule, names in (
        ("_" * 32, "Da,Inviato,A,Oggetto"),
        ("-----Message d'origine-----", "De\xa0,Envoyé\xa0,À\xa0,Objet\xa0"),
        ("", "Lähettäjä,Lähetetty,Vastaanottaja,Aihe"),
        ("", "*От,*Отправлено,*Кому,*Тема"),
        ("---- 回复的原邮件 ----", "发件人,发送时间,收件人,主题"),
        ("", "보낸 사람,보낸 날짜,받는 사람,제목"),
        ("-----הודעה מקורית-----", "מאת,נשלח,אל,נושא"),
    ):
        block = "\n".join(map("{}: {}".format, names.split(","), values))
        assert reply((PLAIN, f"Yes\n\n{rule}\n{block}\n\n{ASKED}")) == ("yes", "Yes"), names


def test_above_an_attribution_with_or_without_quote_marks(reply):
    for count, line in enumerate(
        (
            "Am Mo., 4. Jan. 2027 um 09:00 Uhr schrieb Shop <\nshop@example.com>:",
            f"Em seg., 4 de jan. de 2027 às 09:00, {SHOP}\nescreveu:",
            f"Il giorno lun 4 gen 2027 alle ore 09:00 {SHOP} ha\nscritto:",
            "On Jan 4, 2027, at 9:00\u202fAM, Shop wrote:",
            "shop@example.com schrieb am 04.01.2027 09:00:",
            f"Quoting {SHOP}:",
            f"Wiadomość napisana przez {SHOP} w dniu 04.01.2027, o godz. 09:00:",
            f"Понедельник, 4 января 2027, 9:00 +03:00 от {SHOP}:",
            f"{SHOP} 于2027年1月4日周一 09:00写道：",
            f"2027년 1월 4일 (월) 오전 9:00, {SHOP}님이 작성:",
            f"\u202bבתאריך יום ב׳, 4 בינו׳ 2027 ב-9:00 מאת \u202a{SHOP}\u202c:\u202c",
        )
    ):
        copy = ASKED if count % 2 else f"> {ASKED}"
        assert reply((PLAIN, f"Yes\n\n{line}\n\n{copy}")) == ("yes", "Yes"), line


def test_above_a_footer_or_a_signature_which_is_kept(reply):
    for below in (
        "Gesendet von Outlook für iOS<https://apps.example/outlook>",
        "Télécharger Outlook pour Android",
        "Von meinem/meiner Galaxy gesendet",
        "-- \nSent from my Android device with K-9 Mail. Please excuse my brevity.",
        "Odesláno z iPhonu",
        "发自我的iPhone",
        "Met vriendelijke groet,\nKim Lee",
        "Pozdrawiam\nKim\nExample",
        "Kind regards\nKim Lee\nCentral Purchasing\nTel: +44 20 7946 0000",
    ):
        assert reply((PLAIN, f"Yes\n\n{below}")) == ("yes", f"Yes\n\n{below}")


def test_in_any_encoding(reply):
    for label, codec, transfer, footer in (
        ("iso-2022-jp", "iso2022_jp", "7bit", "iPhoneから送信"),
        ("gb2312", "gbk", "base64", "從我的iPhone傳送"),
        ("ks_c_5601-1987", "cp949", "8bit", "나의 iPhone에서 보냄"),
        ("koi8-r", "koi8_r", "quoted-printable", "Отправлено с iPhone"),
        ("utf-16", "utf-16", "base64", "Envoyé de mon iPhone"),
    ):
        encode = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
        body = encode.get(transfer, bytes)(f"Yes\n\n{footer}".encode(codec))
        type = f"text/plain; charset={label}\nContent-Transfer-Encoding: {transfer}"
        assert reply((type, body)) == ("yes", f"Yes\n\n{footer}")
