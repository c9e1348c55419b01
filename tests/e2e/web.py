"""What the tests of the API and the portal share: forms, cookies, pages, a proxy and a webhook."""
import contextlib
import http.client
import http.server
import json
import threading
from urllib.parse import urlencode, urlsplit

import lxml.html

from harness import PATIENCE, Answer


def form(**fields):
    """Write from_ and for_ for the fields "from" and "for". A list repeats its field."""
    return urlencode({name.rstrip("_"): value for name, value in fields.items()}, doseq=True)


def submit(aggregator, path, method="POST", token=None, **fields):
    answer = aggregator.request(method, path, form(**fields), token=token)
    assert answer.status in (200, 204), answer.text
    return answer


def make_token(aggregator, name, role, **limits):
    return submit(aggregator, "/api/v1/tokens", name=name, role=role, **limits).xml.get("secret")


def page(aggregator, path, **options):
    answer = aggregator.get(path, **options)
    assert answer.status == 200, answer.text
    assert answer.headers["Content-Type"].startswith("text/html")
    return lxml.html.fromstring(answer.text)


def endpoints(aggregator):
    """The route table, as (method, path, least role)."""
    return [(row.get("method"), row.get("path"), row.get("role")) for row in aggregator.get("/api/v1").xml]


class Visitor:
    """Sends what a browser would, keeps its cookie, and follows no redirect."""

    def __init__(self, aggregator, **headers):
        self.address, self.cookie = aggregator.address, None
        self.headers = {"Accept": "text/html", "Origin": aggregator.url, **headers}

    def open(self, method, path, body=None, headers=()):
        sent = {**self.headers, "Cookie": self.cookie, **dict(headers)}
        connection = http.client.HTTPConnection(self.address, timeout=PATIENCE)
        connection.request(method, path, body, {
            "Connection": "close",
            **{n: v
               for n, v in sent.items() if v}
        })
        return connection.getresponse()

    def request(self, method, path, body=None, headers=()):
        answer = Answer(self.open(method, path, body, headers))
        if "Set-Cookie" in answer.headers:
            self.cookie = answer.headers["Set-Cookie"].split(";")[0]
        return answer

    def sign_in(self, **fields):
        return self.request("POST", "/sign-in", form(**fields))


@contextlib.contextmanager
def proxy(aggregator, prefix, strip, added_headers=()):
    """Shows the aggregator under a prefix, and like nginx by default, replaces the Host header."""
    class Handler(http.server.BaseHTTPRequestHandler):
        def forward(self):
            if not urlsplit(self.path).path.startswith(prefix):
                return self.send_error(404)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
            headers.update(added_headers)
            with contextlib.closing(http.client.HTTPConnection(aggregator.address,
                                                               timeout=PATIENCE)) as upstream:
                upstream.request(self.command, self.path[len(prefix):] if strip else self.path, body, headers)
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() not in ("transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.end_headers()
                with contextlib.suppress(OSError, http.client.HTTPException):
                    while piece := response.read1():
                        self.wfile.write(piece)

        do_GET = do_POST = forward

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}{prefix}"
    finally:
        server.shutdown()
        server.server_close()


class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        (self.server.taken if status == 200 else self.server.refused).append((self.path, message))
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def webhook(host="127.0.0.1", port=0):
    with http.server.HTTPServer((host, port), Hook) as server:
        server.status, server.taken, server.refused = 200, [], []
        server.url = f"http://{host}:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
