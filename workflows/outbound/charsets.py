"""Finds the codec for the name of a charset, as a request or an answer gives it."""

import webencodings

# What is sent under these names is the wider charset, and browsers read it so.
_SUPERSETS = {"shift_jis": "cp932", "gbk": "gb18030"}


def codec_for(label: str) -> str | None:
    # The web's own list: Python's has codecs that are no charsets, some of them quadratic.
    if not label.isascii():
        return None
    # The list has "latin1" but not "latin-1".
    encoding = webencodings.lookup(label) or webencodings.lookup(label.replace("-", ""))
    if encoding is None or encoding.name in ("replacement", "x-user-defined"):
        return None
    return _SUPERSETS.get(encoding.name) or str(encoding.codec_info.name)
