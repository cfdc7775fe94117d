"""The load: a few keep-alive HTTP clients, light enough to leave the cores to the servers."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias
from urllib.parse import urlsplit

CLIENTS = 8

# A path, and the JSON to POST to it.
Post: TypeAlias = tuple[str, Any]

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def encode(posts: Sequence[Post], key: str) -> list[bytes]:
    """Build the raw requests, so that doing so is not timed."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    return [
        encode_request("POST", path, json.dumps(data).encode(), headers) for path, data in posts
    ]


def encode_request(
    method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
) -> bytes:
    fields = {"Host": "127.0.0.1", "Content-Length": str(len(body)), **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{method} {target} HTTP/1.1\r\n{lines}\r\n".encode() + body


def encode_link(url: str) -> bytes:
    """Build the POST that a press of the button on a link's page sends."""
    link = urlsplit(url)
    target = f"{link.path}?{link.query}".removesuffix("?")
    return encode_request("POST", target, headers={"Host": link.netloc})


def send(requests: Sequence[bytes], ports: Sequence[int]) -> None:
    """Send the requests from all clients, each awaiting its answer. Any error ends the run."""

    async def everyone() -> None:
        queue = iter(requests)
        clients = range(min(CLIENTS, len(requests)))
        await asyncio.gather(*(_client(queue, ports[n % len(ports)]) for n in clients))

    asyncio.run(everyone())


async def _client(queue: Iterator[bytes], port: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for request in queue:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if head[9:10] != b"2" or length is None:
            raise SystemExit(f"Refused: {head!r} {await reader.read(1000)!r}")
        await reader.readexactly(int(length[1]))
    writer.close()
