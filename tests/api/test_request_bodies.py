"""The one reader of webhooks' and callbacks' bodies."""

import gzip
import json
import tracemalloc
import zlib
from random import Random
from urllib.parse import urlencode

import pytest
from django.test import RequestFactory

from tests.support.mail import FORM, links_for
from tests.waits.test_callback import ANN, CALLBACK, JSON
from workflows.api.body_parsing import parse_body
from workflows.api.request_bodies import read_body
from workflows.errors import EzFlowError

DATA = {"name": "Jörg"}
TEXT = json.dumps(DATA, ensure_ascii=False)
RAW = TEXT.encode()
XML = '<?xml version="1.0" encoding="ISO-8859-1"?><name>Jörg</name>'
MULTIPART = "multipart/form-data; boundary=b"


def read(body, content_type=JSON, encoding="", limit=1000, **options):
    headers = {"Content-Encoding": encoding}
    request = RequestFactory().generic("POST", "/", body, content_type, headers=headers)
    return parse_body(request, read_body(request, limit), **options)


def part(value):
    return b'--b\r\nContent-Disposition: form-data; name="json"\r\n\r\n' + value + b"\r\n--b--\r\n"


def gzip_bomb(megabytes):
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    more = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    return start + more * (megabytes - 1)


def test_compressed_bodies_are_read():
    for encoding, body in [
        ("gzip", gzip.compress(RAW)),
        ("X-GZIP", gzip.compress(RAW) + b"\r\n"),
        ("gzip", gzip.compress(RAW[:5]) + gzip.compress(RAW[5:])),
        ("deflate", zlib.compress(RAW)),
        ("deflate", zlib.compress(RAW, wbits=-15)),
        ("deflate, gzip", gzip.compress(zlib.compress(RAW))),
        ("identity", RAW),
        ("UTF-8", RAW),
    ]:
        assert read(body, encoding=encoding) == DATA, encoding
    assert read(gzip.compress(b"x" * 1000), "text/plain", "gzip") == "x" * 1000
    large = Random(1).randbytes(2**20).hex() + "0" * 2**21
    for body in (gzip.compress(large.encode(), 0), zlib.compress(large.encode(), 1, -15)):
        assert read(body, "text/plain", "gzip" if body[0] == 31 else "deflate", 2**23) == large


def test_a_body_that_cannot_be_read_is_refused_with_the_cause():
    for arguments, expected in [
        ((gzip.compress(RAW)[:-3], JSON, "gzip"), "400 invalid_encoding"),
        ((RAW, JSON, "gzip"), "400 invalid_encoding"),
        ((gzip.compress(b"") * 100, JSON, "gzip", 10_000), "400 invalid_encoding"),
        ((gzip.compress(b"x" * 1001), JSON, "gzip"), "413 too_large"),
        ((gzip.compress(b"x" * 600) * 2, JSON, "gzip"), "413 too_large"),
        ((gzip.compress(b"[" + b"[]," * 500_000), JSON, "gzip", 2**21), "413 too_large"),
        ((RAW, JSON, "br"), "415 unsupported_encoding"),
        ((RAW, JSON, "gzip, gzip, gzip"), "415 unsupported_encoding"),
        ((TEXT.encode("latin-1"),), "400 invalid_encoding"),
        ((part(b"J\xf6rg"), MULTIPART), "400 invalid_encoding"),
        ((b"a=&" * 40_000, FORM, "", 200_000), "400 invalid_form"),
    ]:
        with pytest.raises(EzFlowError) as raised:
            read(*arguments)
        assert f"{raised.value.status} {raised.value.code}" == expected, arguments[1:]


def test_a_gigabyte_of_zeros_is_never_expanded_past_the_limit():
    bomb, limit = gzip_bomb(1024), 2 * 2**20
    tracemalloc.start()
    try:
        with pytest.raises(EzFlowError, match="Once decompressed"):
            read(bomb, encoding="gzip", limit=limit)
        assert tracemalloc.get_traced_memory()[1] < 10 * limit
    finally:
        tracemalloc.stop()


def test_charsets():
    for body, content_type, expected in [
        (TEXT.encode("latin-1"), f"{JSON}; charset=ISO-8859-1", DATA),
        (RAW, f"{JSON}; charset=ISO-8859-1", DATA),
        (TEXT.encode("utf-16"), JSON, DATA),
        (TEXT.encode("utf-16-be"), f'{JSON}; charset="UTF-16BE"', DATA),
        ("注文①".encode("cp932"), "text/plain; charset=Shift_JIS", "注文①"),
        (b"J\xf6rg", "text/plain; charset=latin-1", "Jörg"),
        (XML.encode("latin-1"), "application/xml", XML),
        (b"name=J%F6rg&charset=windows-1252", FORM, DATA | {"charset": "windows-1252"}),
        (part(b"J\xf6rg"), f"{MULTIPART}; charset=latin1", {"json": "Jörg"}),
    ]:
        assert read(body, content_type) == expected, content_type


def test_json_inside_a_form_field():
    for fields, expected in [
        ({"payload": TEXT}, DATA),
        ({"payload": TEXT, "id": "7"}, {"payload": DATA, "id": "7"}),
        ({"events": f"[{TEXT}]"}, {"events": [DATA]}),
        ({"a": "[1]", "b": "{not json}", "c": "12"}, {"a": "[1]", "b": "{not json}", "c": "12"}),
    ]:
        assert read(urlencode(fields), FORM) == expected
    assert read(part(RAW), MULTIPART) == {"json": DATA}
    assert read(urlencode({"comment": TEXT}), FORM, json_in_fields=False) == {"comment": TEXT}


def test_a_callback_takes_a_compressed_form_with_json_in_it(world, client):
    run = world.start(CALLBACK)
    url, headers = links_for(ANN)[0].url, {"Content-Encoding": "gzip"}
    assert client.post(url, gzip_bomb(20), FORM, headers=headers).status_code == 413
    body = gzip.compress(urlencode({"data": TEXT}).encode())
    assert client.post(url, body, FORM, headers=headers).status_code == 200
    world.work()
    assert run.output("ask")["payload"] == {"data": DATA}
