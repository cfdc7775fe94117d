"""The one reader of phone numbers. A number is stored, compared and sent in E.164: `+4915…`."""

import re
import unicodedata

from workflows.definition.error_messages import quoted

_MAX_WRITTEN_LENGTH = 100
# Without a "+", this many digits are too often a national number whose area code could pass for a
# country's: 646 555 0123 is in New York, and +64 6 555 0123 in New Zealand.
_MAX_NATIONAL_DIGITS = 10
# Mexico has dropped the 1 from its mobile numbers, but WhatsApp still names accounts with it.
_OLD_MEXICAN_MOBILE = re.compile(r"521[0-9]{10}")


def dialled_digits(text: str) -> str | None:
    """Reduce a written number to ASCII digits, after a "+" if it has one or starts with 00.

    Returns None if the text has more in it than digits, punctuation and direction marks.
    """
    if len(text) > _MAX_WRITTEN_LENGTH:
        return None
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    plain = unicodedata.normalize("NFKC", visible).strip().removeprefix("tel:")
    kept = (char for char in plain.replace("(0)", "") if unicodedata.category(char) != "Pd")
    match = re.fullmatch(r"(\+?)(\d+)", re.sub(r"[\s()./\u2212\u30fc]", "", "".join(kept)))
    if not match:
        return None
    digits = "".join(str(unicodedata.decimal(char)) for char in match[2])
    return f"+{digits[2:]}" if digits.startswith("00") else match[1] + digits


def parse_phone_number(text: str) -> str:
    """Return a number in E.164. Raises `ValueError` unless its country is beyond doubt."""
    import phonenumbers

    dialled = dialled_digits(text) or ""
    digits = dialled.removeprefix("+")
    if _OLD_MEXICAN_MOBILE.fullmatch(digits):
        return f"+{digits}"
    try:
        number = phonenumbers.parse(f"+{digits}")
    except phonenumbers.NumberParseException:
        is_good = False
    else:
        if dialled.startswith("+"):
            # Only its length is judged, since new ranges open faster than the library lists them.
            verdict = phonenumbers.is_possible_number_with_reason(number)
            is_good = verdict == phonenumbers.ValidationResult.IS_POSSIBLE
        else:
            is_good = len(digits) > _MAX_NATIONAL_DIGITS and phonenumbers.is_valid_number(number)
    if not is_good:
        raise ValueError(
            f"{quoted(text)} is not a phone number with its country code. "
            'Write it as text that starts with "+", like "+12025550142".'
        )
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
