"""Finds a short answer above a signature, unless the lines below it might add a condition."""
# ruff: noqa: RUF001

import re

from waits.channels.email.inbound import phrases
from waits.channels.email.inbound.original import LINK, words_of

_MAX_ANSWER_LENGTH = 100
_MAX_SIGNATURE_LINES = 30
_MAX_LINE_LENGTH = 120

# A phone's footer names a product, and says in some language that it was sent from there.
_PRODUCT = re.compile(
    r"(?:iphon|ipad|ipod|android|outlook|galaxy|samsung|huawei|xiaomi|blackberry|xperia|pixel"
    r"|windows|yahoo|gmail|proton|gmx|web\.de|aol|thunderbird|k-9|airmail|spark|superhuman|ios"
    r"|smartphone|mobile|mobil|phone|tablet|handy|móvil|celular|tel[eé]fon|华为"
    r"|bluemail|telekom|libero|orange|mail\.ru|яндекс)[a-zäöüéа-я]{0,8}"
    r"(?: (?:[a-z]?\d{1,2}[a-z+]?|pro|ultra|plus|mini|note|tab|air)\b){0,3}"
)
_SENT = (
    r"sent|gesendet|envoyé|enviad[oa]|enviat|inviat[oa]|verzonden|verstuurd|skickat|sendt|lähetetty"
    r"|wysłan[eo]|odesláno|odoslané|poslano|küldve|trimis|gönderildi|отправлено|надіслано|στάλθηκε"
    r"|dikirim|gửi|נשלח|أرسلت|أُرسلت|发自|发送|傳送|送信|보냄|ส่งจาก"
)
# Only a mail program advertises itself so. "Get the iPhone" is a person's instruction.
_GET = (
    r"get|herunterladen|beziehen|télécharger|obtenir|obtener|obter|baixar|ottieni|scarica"
    r"|downloaden|hämta|hent|skaff|hanki|pobierz|uzyskaj|získat|получить|скачать|获取|取得|다운로드"
)
_ADVERTISED = re.compile("outlook|bluemail")
_STOCK_SENTENCE = re.compile(
    r"please excuse (my |any )?(brevity|typos)( and typos)?|, an at&t \w+ smartphone"
    r"|bitte entschuldige die kürze"
)
_FILLERS = (
    r"from|my|for|with|via|on|the|a|all|new|app|mail|e?mail|secure|device|verizon|t|4g|5g|lte"
    r"|von|meinem|mit|der|für|gerät|diese|nachricht|wurde|de|mon|depuis|pour|à|partir|courrier"
    r"|desde|mi|para|do|meu|o|da|dal|mio|per|vanaf|mijn|voor|från|min|för|fra|til|minun|z|mojego"
    r"|dla|programu|mého|môjho|pro|pe|meu|la|с|из|моего|мого|з|для|από|το|μου|dari|saya|được|từ"
    r"|của|tôi|מה|שלי|من|الـ|我的|从|從|から|を|の|나의|내|에서|용|版|手机|ของฉัน|az|ról|umdan|dan|imden"
    r"|meiner|appareil|l|application|vanuit|мобильной|почты|ul|omról|des|del|s|mog"
)
_FOOTER_WORD = re.compile(rf"(?P<sent>{_SENT})|(?P<get>{_GET})|{_FILLERS}")
_UNSPACED_WORD = re.compile(
    "|".join(w for w in f"{_SENT}|{_GET}|{_FILLERS}".split("|") if w[0] >= "\u0e00")
)

_PUNCTUATION = str.maketrans(dict.fromkeys(".,/()\u0027\u2019-\u200e\u200f", " "))

_CONTACT = re.compile(r"[\w.+-]+@[\w.-]+|www\.\S+|\b[\w-]+\.(?:com|org|net|io|[a-z]{2})\b")
_PHONE = re.compile(r"\+?\(?\d(?:[ ()./-]{0,2}\d){6,}")
_DATE = re.compile(r"\b\d{1,2}[./]\d{1,2}[./]\d{2,4}\b|\b20\d\d-\d\d-\d\d\b")
_STREET = re.compile(
    r"\b(street|st|road|rd|avenue|ave|lane|drive|way|blvd|suite|floor|box|rue|via|calle)\b"
    r"|(stra(ß|ss)e|str\.|weg|platz|allee|straat|gatan) \d|^([A-Z]-)?\d{5} \w+$"
    r"|(?-i:\b[A-Z]{2} \d{5}\b|\b[A-Z]{1,2}\d{1,2}[A-Z]? \d[A-Z]{2}\b)",
    re.IGNORECASE,
)
_COMPANY = re.compile(
    r"\b(ltd|inc|llc|gmbh|ag|sa|bv|ab|plc|corp|co)\b|^\w+(公司|株式会社|주식회사)$|^(株式会社|주식회사)",
    re.IGNORECASE,
)
_JOB_TITLE = re.compile(
    r"(manager|director|head of|officer|president|engineer|assistant|analyst|consultant|specialist"
    r"|\blead|owner|founder|partner|accountant|controller|buyer|coordinator|department|\bteam"
    r"|\bc[efiot]o|\bvp|leiter(in)?|führer(in)?|direct(eur|rice|ora)|responsable|gerente)\b",
    re.IGNORECASE,
)
# Apart from these and addresses, the words of a name, a title or a street are capitalised.
_SMALL_WORDS = {"of", "and", "the", "at", "for", "de", "du", "la", "van", "von", "der", "und"}
_LABELS = {"tel", "phone", "mobile", "fax", "email", "web"}


def above_signature(text: str, sender: str) -> str | None:
    """Return the first line, if all that follows it is a signature. `sender` is the From header."""
    answer, *below = [line for line in map(str.strip, text.splitlines()) if line] or [""]
    if not 0 < len(below) <= _MAX_SIGNATURE_LINES or len(answer) > _MAX_ANSWER_LENGTH:
        return None
    below = [LINK.sub("", line).replace("<>", "").strip() or line for line in below]
    if any(len(line) > _MAX_LINE_LENGTH for line in below):
        return None
    below = [line for line in below if not (phrases.is_farewell(line) or _is_footer(line))]
    name = set(words_of(sender.rpartition("@")[0]))
    # Contact details count only below a separator or the sender's name.
    if below and below[0] != "--" and not _is_name(below[0], name):
        return None
    details = [line for line in below if line != "--" and not _is_name(line, name)]
    # "Deliver Friday" looks like a firm's name, so the last line must be more plainly a detail.
    if details and not _is_surely_a_detail(details[-1], sender):
        return None
    return answer if all(map(_is_contact_detail, details)) else None


def _is_surely_a_detail(line: str, sender: str) -> bool:
    """Say whether the line has a number, an address, a job title, or a name from `sender`."""
    marks = (LINK, _CONTACT, _PHONE, _STREET, _COMPANY, _JOB_TITLE)
    words = {word for word in words_of(line) if len(word) > 1}
    return any(mark.search(line) for mark in marks) or set() < words <= set(words_of(sender))


def _is_name(line: str, name: set[str]) -> bool:
    """Say whether the line is the sender's name, perhaps after "Thanks,"."""
    farewell, comma, rest = line.partition(",")
    words = set(words_of(rest if comma and phrases.is_farewell(farewell) else line))
    return set() < words <= name and not line.endswith("?")


def _is_footer(line: str) -> bool:
    """Recognise "Sent from my iPhone". Every word must be one that such footers have."""
    line = _STOCK_SENTENCE.sub(" ", line.casefold())
    if line == "yahoo mail: search, organize, conquer":
        return True
    rest, products = _PRODUCT.subn(" ", line)
    if not products:
        return bool(re.fullmatch(r"sent from my [\w-]+\.?", line)) and not phrases.has_doubt(line)
    words = _UNSPACED_WORD.sub(r" \g<0> ", rest).translate(_PUNCTUATION).split()
    found = [_FOOTER_WORD.fullmatch(word) for word in words]
    verbs = ("sent", "get") if _ADVERTISED.search(line) else ("sent",)
    return all(found) and any(each and each.lastgroup in verbs for each in found)


def _is_contact_detail(line: str) -> bool:
    """Recognise a job title, a firm, an address or a number. None of them is a sentence."""
    if LINK.fullmatch(line.strip("<>")):
        return True
    rest = _CONTACT.sub(" ", line)
    if phrases.has_doubt(rest) or _DATE.search(rest) or re.search("[!。\uff01\u2026]", rest):
        return False
    rest = _PHONE.sub(" ", rest)
    words = [word for word in re.findall(r"[^\W\d_]{2,}", rest) if word not in _SMALL_WORDS]
    if any(word.islower() and word not in _LABELS for word in words):
        return False
    if re.search(r"\d", rest):
        return bool(_STREET.search(line))
    if _COMPANY.search(line):
        return True
    # Capitals show that it is no prose only where the script has them, and not all words do.
    is_caseless = any(word.upper() == word.lower() for word in words)
    is_shouted = len(words) > 1 and all(map(str.isupper, words))
    has_emoji = any(not word.isalnum() for word in words_of(rest))
    return not (is_caseless or is_shouted or has_emoji or rest.endswith("."))
