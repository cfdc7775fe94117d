"""A DNS server on loopback that stands in for the machine's resolver."""

import socketserver
import threading

import dns.message
import dns.rcode
import dns.resolver
import dns.rrset
import pytest


class _Handler(socketserver.BaseRequestHandler):
    def handle(self):
        packet, sock = self.request
        query = dns.message.from_wire(packet)
        answer = dns.message.make_response(query)
        name = query.question[0].name
        records = self.server.txt.get(name.to_text(omit_final_dot=True))
        if self.server.broken:
            answer.set_rcode(dns.rcode.SERVFAIL)
        elif records is None:
            answer.set_rcode(dns.rcode.NXDOMAIN)
        elif records:
            answer.answer.append(dns.rrset.from_text(name, 60, "IN", "TXT", *records))
        sock.sendto(answer.to_wire(), self.client_address)


@pytest.fixture
def dns_server(monkeypatch):
    """Publish with `dns_server.txt[name] = [record, ...]`, each as a zone file would have it."""
    with socketserver.UDPServer(("127.0.0.1", 0), _Handler) as server:
        server.txt, server.broken = {}, False
        resolver = dns.resolver.Resolver(configure=False)
        resolver.port = server.server_address[1]
        resolver.nameservers = ["127.0.0.1"]
        monkeypatch.setattr(dns.resolver, "default_resolver", resolver)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
