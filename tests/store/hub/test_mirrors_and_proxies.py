"""The oddities of the servers that may stand between this PC and the hub."""

import contextlib
import gzip
import re
import socket
import socketserver
import ssl
import threading
from datetime import datetime

import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from app.errors import PotluckError
from app.messages.hub import HubCode
from app.store.hub.proxies import ProxyRouter
from tests.support import processes
from tests.support.hub import WEIGHTS, Reply, add_from, first_times, flipping
from tests.support.in_process import potluck_json
from tests.support.nodes import folder_bytes
from tests.support.processes import free_port


def without(*names):
    return lambda request, reply: reply.headers.update(dict.fromkeys(names))


def compressed(request, reply):
    if reply.status in (200, 206):
        reply.body = gzip.compress(reply.body, 1)
        reply.headers |= {"Content-Encoding": "gzip", "Content-Length": len(reply.body)}


def ranges_of_the_compressed_file(hub):
    hub.ranges = False

    def edit(request, reply):
        compressed(request, reply)
        if reply.status == 200 and (wanted := request.headers["Range"]):
            first, _, last = wanted.removeprefix("bytes=").partition("-")
            size, part = len(reply.body), reply.body[int(first) : int(last or 1 << 30) + 1]
            reply.status, reply.body, reply.headers["Content-Length"] = 206, part, len(part)
            reply.headers["Content-Range"] = f"bytes {first}-{int(first) + len(part) - 1}/{size}"

    hub.edit = edit


def no_tree(request):
    return Reply(404) if request.kind == "tree" else None


def weak_etags(request, reply):
    reply.headers |= {name: f"W/{value}" for name, value in reply.headers.items() if name.endswith("ETag")}


PAGE = Reply(200, b"<html>Please wait</html>", {"Content-Type": "text/html"})
ODDITIES = {
    "no redirects": lambda: {"redirects": False},
    "ranges ignored": lambda: {"ranges": False},
    "gzip": lambda: {"edit": compressed},
    "gzip without ranges or a tree": lambda: {
        "edit": compressed,
        "ranges": False,
        "redirects": False,
        "intercept": no_tree,
    },
    "no tree": lambda: {"intercept": no_tree},
    "a page for the tree": lambda: {"intercept": lambda request: PAGE if request.kind == "tree" else None},
    "no HEAD": lambda: {"intercept": lambda r: Reply(405) if r.method == "HEAD" else no_tree(r)},
    "no headers": lambda: {
        "intercept": no_tree,
        "edit": without(
            "Content-Length", "Content-Range", "ETag", "X-Linked-ETag", "X-Linked-Size", "X-Repo-Commit"
        ),
    },
    "only the storage host's ETag": lambda: {"intercept": no_tree, "edit": without("X-Linked-ETag")},
    "weak ETags": lambda: {"intercept": no_tree, "edit": weak_etags, "redirects": False},
    "a page now and then": lambda: {"intercept": first_times(2, PAGE, lambda request: request.kind == "cdn")},
}


@pytest.mark.slow
@pytest.mark.parametrize("oddity", ODDITIES)
def test_a_mirrors_oddity_does_not_change_the_model(hub, node, root, both_ways, oddity):
    vars(hub).update(ODDITIES[oddity]())
    assert add_from(hub, node).root == root


def test_made_up_git_ids_cost_one_more_small_download(hub, node, root, both_ways):
    def edit(request, reply):
        if request.kind == "tree":  # the weights too, as if they were not in LFS
            reply.body = re.sub(rb'"[0-9a-f]{40}"', b'"%b"' % (b"f" * 40), reply.body).replace(b"lfs", b"xyz")

    hub.edit = edit
    assert add_from(hub, node).root == root and hub.sent_bytes < folder_bytes(hub.folder) + 3000


def test_certificates_that_cannot_be_read_are_named(hub, tmp_path):
    variables = hub.variables | {"SSL_CERT_FILE": tmp_path / "absent.pem"}
    assert "Check SSL_CERT_FILE" in processes.failure(tmp_path / "home", "add", "acme/tiny", **variables)


def test_ranges_of_a_compressed_file_are_done_without(hub, node, root, both_ways):
    ranges_of_the_compressed_file(hub)
    assert add_from(hub, node).root == root


def test_a_server_that_ignores_ranges_sends_the_file_once(hub, node, root, both_ways):
    hub.ranges = False
    assert add_from(hub, node).root == root and hub.starts == [0]


@pytest.mark.parametrize("redirects", [True, False])
def test_without_a_tree_the_checksum_comes_from_the_headers(hub, node, root, redirects):
    hub.intercept, hub.redirects, hit = no_tree, redirects, flipping(hub, WEIGHTS, 700_000)
    assert add_from(hub, node).root == root and hit


@pytest.mark.parametrize("ending", ["", "/", "// "])
def test_a_mirror_may_have_a_path_that_its_redirects_and_links_lack(hub, node, root, ending):
    hub.prefix, hub.page_size, elsewhere = "/mirrors/hf", 1, f"http://127.0.0.1:{free_port()}"

    def edit(request, reply):
        if "Link" in reply.headers:  # as if it named the real hub
            reply.headers["Link"] = reply.headers["Link"].replace(hub.address, elsewhere)
        if request.kind == "info":  # so that only the pages name the files
            reply.body = reply.body.replace(b"siblings", b"omitted_")

    hub.edit = edit
    assert add_from(hub, node, HF_ENDPOINT=f"{hub.address}{hub.prefix}{ending}").root == root
    assert hub.count("tree") == 4


@pytest.mark.parametrize(
    "endpoint",
    ["ftp://127.0.0.1", "http://", "http://127.0.0.1:port", "http://[::1", "http://127.0.0.1:99999"],
)
def test_an_endpoint_that_is_no_address_is_named(hub, node, endpoint):
    with pytest.raises(PotluckError) as raised:
        add_from(hub, node, HF_ENDPOINT=endpoint)
    assert raised.value.message.code is HubCode.BAD_ENDPOINT


def test_ubuntus_socks_variable_does_not_spoil_a_working_proxy(hub, root, tmp_path):
    socks = f"socks://127.0.0.1:{free_port()}/"
    variables = hub.variables | {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "http_proxy": f"{hub.address}/",
        "all_proxy": socks,
        "ALL_PROXY": socks,
        "ftp_proxy": "ftp://127.0.0.1:21/",
        "no_proxy": "",
    }
    assert potluck_json(tmp_path / "home", "add", "acme/tiny", **variables)["root"] == root


@pytest.fixture
def socks(hub):
    """A SOCKS5 proxy that connects only to the stand-in. `ports` are those that it was asked for."""

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(3)
            self.request.sendall(b"\5\0")
            server.ports.add(int.from_bytes(self.request.recv(300)[-2:]))
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", httpx2.URL(hub.address).port)) as upstream:
                threading.Thread(target=copy, args=(upstream, self.request), daemon=True).start()
                copy(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.ports = True, set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_socks_proxy_alone_is_used(hub, node, root, socks):
    assert add_from(hub, node, all_proxy=f"socks://127.0.0.1:{socks.server_address[1]}/").root == root
    assert socks.ports == {httpx2.URL(hub.address).port, httpx2.URL(hub.cdn).port}


def test_a_certificate_that_is_not_trusted_is_named(hub, node, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=inspector")
    valid = datetime(2020, 1, 1), datetime(2120, 1, 1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, *valid).sign(key, hashes.SHA256())
    secret = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (file := tmp_path / "server.pem").write_bytes(secret + certificate.public_bytes(Encoding.PEM))
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    with socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(PotluckError) as raised:
            add_from(hub, node, HF_ENDPOINT=f"127.0.0.1:{server.server_address[1]}")  # which means https
        server.shutdown()
    assert raised.value.message.code is HubCode.BAD_CERTIFICATE


def test_a_proxy_that_fails_is_named_without_its_password(hub, node):
    def cause(proxy):
        with pytest.raises(PotluckError) as raised:
            add_from(hub, node, http_proxy=proxy)
        assert "secret" not in str(raised.value)
        return raised.value.message.code

    assert cause(f"http://me:secret@127.0.0.1:{free_port()}") is HubCode.PROXY_FAILED
    assert cause(f"socks4://me:secret@127.0.0.1:{free_port()}") is HubCode.BAD_PROXY
    assert cause("http://me:secret@127.0.0.1:port") is HubCode.BAD_PROXY
    hub.intercept = lambda request: Reply(407)
    assert cause(hub.address.replace("//", "//me:secret@")) is HubCode.PROXY_FAILED


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({"https_proxy": "proxy.test:3128"}, "http://proxy.test:3128"),
        ({"HTTPS_PROXY": ' "http://proxy.test:3128" '}, "http://proxy.test:3128"),
        ({"https_proxy": "http://lower.test", "HTTPS_PROXY": "http://upper.test"}, "http://lower.test"),
        ({"https_proxy": "", "all_proxy": "socks://proxy.test:1080"}, "socks5h://proxy.test:1080"),
        ({"https_proxy": "http://proxy.test", "all_proxy": "socks4://old.test"}, "http://proxy.test"),
        ({"http_proxy": "http://proxy.test"}, None),
    ],
)
def test_the_proxy_is_chosen_as_curl_chooses_it(variables, proxy):
    assert ProxyRouter(variables).proxy_for(httpx2.URL("https://hub.test")) == proxy


@pytest.mark.parametrize(
    ("host", "exempting", "others"),
    [
        (
            "cdn.hub.test",
            [
                "*",
                "a, *",
                "hub.test",
                ".hub.test",
                "*.hub.test",
                "HUB.test:443",
                "a;hub.test",
                "https://hub.test/",
            ],
            ["", "ub.test", "hub.test:80", "<local>,::1,[::1],fe80::/10,127.0.0.0/8", ".", "a.cdn.hub.test"],
        ),
        ("192.0.2.7", ["192.0.2.7", "localhost 192.0.2.0/24", "192.0.2.7:443"], ["192.0.3.0/24", "::/0"]),
        ("[2001:db8::1]", ["2001:db8::1", "[2001:db8::1]", "[2001:db8::1]:443", "2001:db8::/32"], ["::1"]),
    ],
)
def test_no_proxy_is_read_in_all_its_forms(host, exempting, others):
    for entry in [*exempting, *others]:
        router = ProxyRouter({"https_proxy": "proxy.test", "NO_PROXY": entry})
        assert (router.proxy_for(httpx2.URL(f"https://{host}")) is None) == (entry in exempting), entry
