"""The limits in docs/limits.md on what daemons are sent: a refusal names the limit, and they go on."""
import contextlib
import http.server
import json
import resource
import socket
import threading
from typing import Callable, NamedTuple

import pytest

from bounds import CAP, HEAVY, KIB, LARGE, MIB, each, naming, padded
from clusters import Member
from harness import BIN, PATIENCE, Aggregator, free_port, report, run, stopwatch, wait_for
from monitors import Monitor, broker
from subscribers import ACTIVE, Subscriber, knowing
from web import Visitor, form

HOUR = 'interval_ms="3600000"'


@pytest.fixture
def capped(spawn):
    return lambda command: spawn(command, prefix=CAP)


@pytest.fixture
def aggregator(capped, tmp_path):
    return Aggregator(capped, tmp_path / "aggregator")


def reports(body):
    return "POST", "/api/v1/reports", body


def batch(content):
    return reports(f"<reports>{content}</reports>")


def post(path, **fields):
    return "POST", path, form(**fields)


def get(path, **fields):
    return "GET", f"{path}?{form(**fields)}", None


def link(attributes):
    return reports(f'<report broker="a"><link to="b" {attributes}/></report>')


def clients(name, count):
    return f'<report broker="{name}" {HOUR}>' + each('<link to="c#" kind="client"/>', count) + "</report>"


def portlet(content, size=0):
    return post("/portlets", name="p", xpath="/*", stylesheet=padded(
        '<x:stylesheet version="1.0" xmlns:x="http://www.w3.org/1999/XSL/Transform">'
        f'<x:template match="/">{content}</x:template>', size, "</x:stylesheet>"))


def demand(**members):
    return "POST", "/api/v1/demand", json.dumps({"version": 1, "broker": "a", **members})


class Limit(NamedTuple):
    name: str
    most: int
    request: Callable  # the method, path and body, for a size or count
    status: int = 400
    words: str = ""  # of the refusal, where that does not have the plain number
    far: int = 0  # tried as well
    exact: bool = True  # whether the request succeeds at the limit


REQUESTS = [
    Limit("bytes of reports", 4 * MIB, lambda n: reports(padded('<report broker="a"/>', n)), 413,
          far=60 * MIB),
    Limit("reports", 20000, lambda n: batch('<report broker="a"/>' * n), far=200000, exact=LARGE),
    Limit("links of a broker", 10000, lambda n: reports(clients("a", n)), far=120000, exact=LARGE),
    Limit("name", 128, lambda n: reports(f'<report broker="{"n" * n}"/>'), far=1000),
    Limit("custom metrics", 16, lambda n: link(each('x_m#="1" ', n)), far=120),
    Limit("custom metric's name", 64, lambda n: link(padded("x_", n, filler="m") + '="1"'), far=40000),
    Limit("custom metric's value", 10 ** 15 - 1, lambda n: link(f'x_m="{n}"'), words="1e15", far=10 ** 400),
    Limit("reason", 256, lambda n: link(f'state="down" reason="{"r" * n}"'), far=1000),
    Limit("attributes", 128, lambda n: link(each('a#="" ', n - 1)), far=300000),
    Limit("nesting", 16,
          lambda n: reports(f'<report broker="a">{"<x>" * (n - 1)}{"</x>" * (n - 1)}</report>'), far=500000),
    Limit("brokers at once", 16384, lambda n: batch(each('<report broker="b#"/>', n)), far=20000,
          exact=False),
    Limit("form", 512 * KIB,
          lambda n: ("POST", "/api/v1/rules", padded("name=r&when=//link&x=", n, filler="x")), 413,
          far=60 * MIB),
    Limit("fields", 4096, lambda n: ("POST", "/api/v1/rules", "name=r&when=//link" + "&x=1" * (n - 2)),
          far=130000),
    Limit("query", 4096, lambda n: get("/api/v1/query", xpath=padded("1", n, "+1")), far=12000),
    Limit("nesting of a query", 32, lambda n: get("/api/v1/query", xpath="(" * n + "1" + ")" * n), far=2000),
    Limit("saved rule", 4096, lambda n: post("/api/v1/rules", name="r", when=padded("//link[", n, "1]")),
          far=500000),
    Limit("long password", 1024, lambda n: post("/api/v1/users", name=n, role="viewer", password="p" * n),
          far=500000),
    Limit("short password", 0, lambda n: post("/api/v1/users", name=n, role="viewer", password="p" * (8 - n)),
          words="8"),
    Limit("days of a silence", 366,
          lambda n: post("/api/v1/overrides", kind="silence", from_="a", for_=f"{n}d"), far=36500),
    Limit("stylesheet", 32 * KIB, lambda n: portlet("x", n), far=500000),
    Limit("portlet's output", 32 * KIB, lambda n: portlet(
        '<x:variable name="v">' + "x" * KIB + "</x:variable>" + '<x:copy-of select="$v"/>' * (n // KIB + 1)),
        far=1000 * KIB, exact=False),
    Limit("bytes of demand", 8 * MIB, lambda n: demand(x="x" * n), 413, exact=False),
    Limit("subscriptions in demand", 10000, lambda n: demand(subscriptions=[{}] * n), 413, far=2000000,
          exact=False),
    Limit("samples in demand", 500, lambda n: demand(samples=[{}] * n), 413, exact=False),
]


def assert_refused(aggregator, what, request, status, words):
    method, path, body = request
    with stopwatch(what):
        answer = aggregator.request(method, path, body)
    assert answer.status == status and naming(words).search(answer.text), answer.text[39:2000]


def assert_taken(aggregator, request):
    answer = aggregator.request(*request)
    assert answer.status < 400, answer.text


def assert_goes_on(aggregator, near="a", far="b"):
    aggregator.report(near)
    aggregator.report(near, {"to": far, "rtt_ms": 7})
    wait_for(lambda: aggregator.routes(near).get(far, {}).get("cost") == 7, "a route")


@pytest.mark.parametrize("limit", REQUESTS, ids=lambda limit: limit.name)
def test_one_more_in_a_request_is_refused(aggregator, limit):
    aggregator.report("a")
    if limit.exact:
        assert_taken(aggregator, limit.request(limit.most))
    for size in [limit.most + 1] + [limit.far] * (LARGE and limit.far > 0):
        assert_refused(aggregator, f"{limit.name}: {size}"[:60], limit.request(size), limit.status,
                       limit.words or limit.most)
    assert_goes_on(aggregator)


def far_ends(number, count):
    links = each(f'<link to="far{number}.#" rtt_ms="1"/>', count)
    return reports(f'<report broker="near{number}" {HOUR}>{links}</report>')


def samples(count):
    return batch('<report broker="a" backlog="true"><link to="b"/></report>' * count)


def ring(count):
    return batch("".join(report(f"r{i}", {"to": f"r{(i + 1) % count}", "rtt_ms": 1}) for i in range(count)))


class Total(NamedTuple):
    name: str
    most: int
    fill: Callable  # the requests that reach it
    more: tuple
    heavy: bool = False


HISTORY = get("/api/v1/history", from_="a", to="b")
TOTALS = [
    Total("brokers", 16384, lambda: [far_ends(0, 10000), far_ends(1, 6382)], far_ends(2, 0)),
    Total("links", 500000, lambda: (reports(clients(f"near{i}", 10000)) for i in range(50)),
          far_ends(50, 1), True),
    Total("links between brokers", 500000,
          lambda: (reports(far_ends(0, 10000)[2].replace("near0", f"near{i}")) for i in range(50)),
          far_ends(50, 1), True),
    Total("links of a broker, in parts", 10000, lambda: [reports(clients("a", 10000))],
          reports('<report broker="a" partial="true"><link to="more"/></report>')),
    Total("routes", 100000, lambda: [ring(317)], get("/api/v1/routes"), True),
    Total("samples", 200000, lambda: [link("")] + [samples(20000)] * 10, HISTORY, True),
    Total("metrics in history", 128, lambda: (link(each(f'x_{i}_#="1" ', 13)) for i in range(10)), HISTORY),
    Total("saved rules", 1000,
          lambda: (post("/api/v1/rules", name=i, when="//link[@x_n]") for i in range(1000)),
          post("/api/v1/rules", name="more", when="//link"), True),
    Total("silences", 1000, lambda: [reports(clients("a", 1001))] + [
        post("/api/v1/overrides", kind="silence", from_="a", to=f"c{i}") for i in range(1000)],
        post("/api/v1/overrides", kind="silence", from_="a"), True),
    Total("portlets", 12,
          lambda: (post("/arrange", portlet="query", xpath=f"//*[{i}]") for i in range(12 - 5)),
          post("/arrange", portlet="query", xpath="/*")),
    Total("custom portlets", 100,
          lambda: (("POST", "/portlets", portlet("x")[2].replace("name=p", f"name={i}")) for i in range(100)),
          portlet("x"), True),
]


@pytest.mark.parametrize("total", [pytest.param(total, id=total.name, marks=[HEAVY] * total.heavy)
                                   for total in TOTALS])
def test_one_more_than_it_holds_is_refused(aggregator, total):
    for request in total.fill():
        assert_taken(aggregator, request)
    assert_refused(aggregator, total.name, total.more, 400, total.most)
    assert_goes_on(aggregator, *(["near0", "far0.0"] if total.most > 10000 else []))


def test_a_report_of_many_far_brokers_is_planned_and_mapped(aggregator):
    with stopwatch("10,000 far brokers, their routes and the map"):
        assert_taken(aggregator, far_ends(0, 10000))
        wait_for(lambda: len(aggregator.routes("near0")) == 10000, "the routes")
        size = len(aggregator.get("/api/v1/map").body)
    assert size < 4 * MIB


def open_request(stack, aggregator, head):
    host, port = aggregator.address.split(":")
    line = stack.enter_context(socket.create_connection((host, int(port)), PATIENCE))
    line.sendall(f"{head}\r\nHost: {host}\r\nAuthorization: Bearer {aggregator.token}\r\n\r\n".encode())
    return line


@pytest.mark.parametrize("head, status", [("GET /?{} HTTP/1.1", b" 414 "),
                                          ("GET / HTTP/1.1\r\nX: {}", b" 431 ")], ids=["line", "headers"])
def test_a_long_head_is_refused(aggregator, head, status):
    with contextlib.ExitStack() as stack, stopwatch("a long head"):
        assert status in open_request(stack, aggregator, head.format("x" * 16 * KIB)).recv(100)
    assert_goes_on(aggregator)


@HEAVY
def test_bodies_beyond_those_that_may_arrive_at_once_are_put_off(aggregator):
    body = padded('<report broker="a"/>', 4 * MIB).encode()
    with contextlib.ExitStack() as stack:
        head = f"POST /api/v1/reports HTTP/1.1\r\nContent-Length: {len(body)}"
        for _ in range(150):
            open_request(stack, aggregator, head).sendall(body[:-1])
        assert_refused(aggregator, "bodies at once", reports(body), 503, "128 MiB")
    assert_goes_on(aggregator)


@HEAVY
def test_one_more_event_stream_is_put_off(aggregator):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        for _ in range(12000):
            assert b" 200 " in open_request(stack, aggregator, "GET /api/v1/events HTTP/1.1").recv(100)
        assert_refused(aggregator, "event streams", get("/api/v1/events"), 503, 12000)
        assert_goes_on(aggregator)


def test_one_more_guess_is_put_off(aggregator):
    visitor = Visitor(aggregator)
    assert {visitor.sign_in(token="guess").status for _ in range(10)} == {401}
    with stopwatch("guesses"):
        answer = visitor.sign_in(token="guess")
    assert answer.status == 429 and int(answer.headers["Retry-After"]) <= 10


def test_one_more_aggregator_for_a_client_is_refused(aggregator):
    def status(count, **options):
        urls = aggregator.url + each(f",{aggregator.url}/#", count - 1)
        return run("kbnctl", "--url", urls, "--token-file", aggregator.token_path, "status", **options)
    status(16)
    with stopwatch("aggregators"):
        assert naming(16).search(status(17, expect=2).stderr)


def test_a_long_message_of_a_peer_is_refused(capped, tmp_path):
    (tmp_path / "peer.key").write_text(key := "a key that both of them hold")
    member = Member(capped, tmp_path, "one", "[aggregator]\npeer_key_file = peer.key\n")
    member.mesh_path.write_text(f"[aggregator]\nurl = {member.url}, http://127.0.0.1:{free_port()}\n")
    member.start()
    with stopwatch("a peer's message"):
        answer = member.request("POST", "/api/v1/peer", padded("{", 8 * MIB + 1, "}"), token=key)
    assert answer.status == 413 and naming(8 * MIB).search(answer.text), answer.text
    assert_goes_on(member)


class Talker(http.server.BaseHTTPRequestHandler):
    """Stands in for a server whose answers are too long: 300 MiB in one line."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if "/events" in self.path else "text/xml")
        self.end_headers()
        with contextlib.suppress(OSError):
            for piece in [b"data: "] + [b"x" * MIB] * 300:
                self.wfile.write(piece)


@pytest.fixture
def talker():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Talker) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("command, words",
                         [pytest.param("status", 256 * MIB, marks=HEAVY), ("watch", "8 MiB")])
def test_a_long_answer_is_refused(capped, talker, tmp_path, command, words):
    (tmp_path / "token").write_text("any")
    with stopwatch(f"an answer to {command}"):
        client = capped([BIN / "kbnctl", "--url", talker, "--token-file", tmp_path / "token", command])
        client.wait_for_log(naming(words))


def test_a_monitor_refuses_a_long_page_and_goes_on(capped, talker, tmp_path):
    mesh = f"[monitor]\nreport_interval = 100ms\ndiscover_nats = {talker}\n" + broker("a", free_port())
    with stopwatch("a page from NATS"):
        monitor = Monitor(capped, tmp_path, "a", mesh)
        monitor.process.wait_for_log(naming(4 * MIB))
    before = len(monitor.reports())
    wait_for(lambda: len(monitor.reports()) > before, "another report")


@pytest.fixture
def mesh(sites, capped):
    made = knowing(sites, "ab")
    made.spawn, made.topics["b"] = capped, "bulk/#"
    for name in "ab":
        made.start_broker(name, "allow_anonymous true\nmax_queued_messages 0")
    return made.start()


def assert_not_subscribed(subscriber, what, name, request, words):
    with stopwatch(what):
        status = subscriber.ask(name, request)
    assert status["state"] == "refused" and naming(words).search(status["error"]), status


def test_a_router_refuses_subscriptions_and_messages_and_goes_on(mesh):
    subscriber, request = Subscriber(mesh, "a"), '{"topic": "plant/#"'
    for what, most, words, make in [
        ("subscription", 64 * KIB, "64 KiB", lambda n: (f"size/{n}", padded(request, n, "}"))),
        ("subscription's name", 256, 256, lambda n: (padded("name/", n, filler="n"), request + "}")),
        ("max_delay", 24 * 3600, "24h", lambda n: (f"delay/{n}", request + f', "max_delay": "{n}s"}}')),
        ("where", 8192, 8192, lambda n: (f"where/{n}", request + f', "where": "{padded("a =", n, "1")}"}}')),
    ]:
        assert subscriber.ask(*make(most))["state"] != "refused"
        assert_not_subscribed(subscriber, what, *make(most + 1), words)
    large = padded(request, 64 * KIB, "}")
    for number in range(2 * MIB // len(large) - 2):
        assert subscriber.ask(f"large/{number}", large)["state"] != "refused"
    assert_not_subscribed(subscriber, "subscriptions' bytes", "large/more", large, "2 MiB")
    subscriber.reaches("large/0", ACTIVE)

    far, near = mesh.client("b", "bulk/#"), mesh.client("a")
    for count, size in enumerate([16 * MIB + 1] + [40 * MIB] * LARGE, 1):
        near.publish("bulk/large", bytes(size - len("bulk/large")))
        with stopwatch(f"message: {size}"):
            wait_for(lambda: "it is over 16 MiB" in mesh.routers["a"].log(), "the refusal")
            near.publish("bulk/small", str(count))
            far.expect(str(count))
    assert {message.topic for message in far.messages} == {"bulk/small"}


@HEAVY
def test_one_more_subscription_is_refused(mesh):
    subscriber = Subscriber(mesh, "a")
    for number in range(10000):
        subscriber.client.paho.publish(f"kbn/subscribe/many/{number}",
                                       f'{{"topic": "plant/#", "where": "n = {number}"}}', 1, retain=True)
    subscriber.reaches("many/9999", ACTIVE)
    assert_not_subscribed(subscriber, "subscriptions", "many/more", {"topic": "plant/#"}, 10000)
