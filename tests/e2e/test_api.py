"""The HTTP API, as a script or another program uses it."""
import contextlib
import csv
import email.utils
import http.client
import io
import select
import socket
import ssl
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import BIN, PATIENCE, free_port, report, run, wait_for
from web import form, make_token, page, submit

SLOW = "[rule slow]\nwhen = //link[@rtt_ms > 150]\n"


def state_of(aggregator):
    return aggregator.get("/api/v1/network", format="json").json["brokers"], aggregator.alerts()


def test_a_bad_report_names_line_and_cause_and_changes_nothing(start_aggregator):
    aggregator = start_aggregator(SLOW)
    aggregator.report("a", {"to": "b", "rtt_ms": 5})
    before = state_of(aggregator)
    good = '<report broker="a"><link to="b" rtt_ms="900"/></report>\n'
    for bad, cause in [('<report broker="c"><link to="b" rtt_ms="1"', "line 2"),
                       ('<report broker="c"><link to="b" rtt_ms="-1"/></report></reports>', "rtt_ms"),
                       ('<report broker="c"><link to="b" loss_pct="100.1"/></report></reports>', "loss_pct"),
                       ('<report broker="c"><link to="b" rtt_ms="NaN"/></report></reports>', "NaN")]:
        answer = aggregator.post_report(f"<reports>{good}{bad}")
        assert answer.status == 400 and "line 2" in answer.text and cause in answer.text, answer.text
    answer = aggregator.post_report(f'<!DOCTYPE report [<!ENTITY e "x">]>{good}', format="json")
    assert answer.status == 400 and "DOCTYPE" in answer.text and answer.text.startswith('{"status":400')
    assert aggregator.post_report("").status == 400

    too_large = (good + " " * (4 << 20)).encode()
    assert aggregator.post_report(too_large).status == 413
    assert aggregator.post_report(iter([too_large])).status == 413, "in chunks, without a length"
    assert aggregator.post_report(b"", headers={"Content-Length": str(1 << 40)}).status == 413
    assert aggregator.post_report(too_large, token="wrong").status == 401
    assert state_of(aggregator) == before
    assert aggregator.post_report(too_large[:4 << 20]).status == 204


def test_reports_work_as_editors_save_them(aggregator):
    text = '<report broker="Zürich &amp; Co">\r\n<link to="b" rtt_ms="{}"/>\r\n</report>\r\n'
    for number, encoding in enumerate(["utf-8-sig", "utf-16", "utf-16-be", "latin-1"]):
        declared = {"utf-16-be": "UTF-16", "latin-1": "ISO-8859-1"}.get(encoding)
        declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
        answer = aggregator.post_report((declaration + text.format(number)).encode(encoding))
        assert answer.status == 204, encoding
        network = aggregator.get("/api/v1/network").xml
        assert network.xpath("//*[@from='Zürich & Co']/@rtt_ms") == [str(number)]
    undeclared = aggregator.post_report(text.format(9).encode("latin-1"))
    assert undeclared.status == 400 and "UTF-8" in undeclared.text
    unmarked = aggregator.post_report(text.format(9).encode("utf-16-be"))
    assert unmarked.status == 400 and "byte order mark" in unmarked.text


def test_the_longest_query_fits_a_request_line_even_if_all_of_it_is_escaped(aggregator):
    assert aggregator.get("/api/v1/query", xpath=f"string-length('{'é' * 2039}')").xml.text == "2039"


def test_a_wrong_request_says_what_is_wrong(aggregator):
    aggregator.report("a", {"to": "b", "rtt_ms": 5})
    for path, status, words in [("/api/v1/query", 400, "xpath"),
                                ("/api/v1/query?xpath=//link[", 400, "column"),
                                ("/api/v1/routes?from=nobody", 404, "nobody"),
                                ("/api/v1/routes?from=a%00b", 400, "control character"),
                                ("/api/v1/routes?from=%ff", 400, "UTF-8"),
                                ("/api/v1/alerts?format=yaml", 400, "xml or json"),
                                ("/api/v1/history?from=a", 400, "to"),
                                ("/api/v1/history?from=a&to=c", 404, "a -> c"),
                                ("/api/v1/history?from=a&to=b&start=yesterday", 400, "start"),
                                ("/api/v1/reports", 405, "POST"),
                                ("/api/v2/%01%ff<", 404, "nothing")]:
        answer = aggregator.get(path)
        assert answer.status == status, path
        answer.status = 200
        assert answer.xml.tag == "error" and words in answer.xml.get("message"), answer.text


def test_a_query_answers_in_forms_that_scripts_can_rely_on(aggregator):
    aggregator.report("a", {"to": "b", "x_bytes": 2192350000}, {"to": "c", "x_bytes": 0.5})
    assert aggregator.get("/api/v1/query", xpath="sum(//@x_bytes)").xml.text == "2192350000.5"
    assert aggregator.get("/api/v1/query", xpath="//link[@x_bytes < 0]", format="json").json["links"] == []


def test_a_slow_query_is_stopped_while_reports_go_on(aggregator):
    aggregator.report("a", *({"to": f"b{i}", "rtt_ms": i} for i in range(200)))
    endless = "count(" + "//link[" * 6 + "@rtt_ms < 0" + "]" * 6 + ")"
    with ThreadPoolExecutor() as pool:
        query = pool.submit(aggregator.get, "/api/v1/query", xpath=endless)
        while not query.done():
            aggregator.report("c", {"to": "a", "rtt_ms": 1})
            select.select([], [], [], 0.1)
    assert query.result().status == 400 and "2 s" in query.result().text
    assert aggregator.get("/api/v1/query", xpath="count(//link)", format="json").json == {"value": 201}


def test_history_in_each_format(aggregator):
    for second, rtt in [(0, 10), (20, 30.5), (70, None)]:
        link = {"to": "b", "name": "vpn", **({"rtt_ms": rtt} if rtt else {"state": "down"})}
        aggregator.report("a", link, time=f"2026-01-01T00:{second // 60:02}:{second % 60:02}Z",
                          backlog="true")
    path = "/api/v1/history?from=a&to=b&name=vpn&start=2026-01-01T01:00:00+01:00&end=2026-01-01T01:00:00Z"
    assert [sample.get("rtt_ms") for sample in aggregator.get(path).xml] == ["10", "30.5", None]
    rows = list(csv.DictReader(io.StringIO(aggregator.get(path + "&format=csv").text)))
    assert [(row["state"], row["rtt_ms"]) for row in rows] == [("up", "10"), ("up", "30.5"), ("down", "")]
    assert aggregator.get(path + "&format=json&step=1m").json["samples"][0] == {
        "time": "2026-01-01T00:00:00.000Z", "name": "vpn", "kind": "broker", "state": "up", "samples": 2,
        "rtt_ms": 20.25, "rtt_ms_min": 10, "rtt_ms_max": 30.5}


def test_history_between_two_ends_tells_parallel_and_client_links_apart(aggregator):
    name = 'a "b", <é>'
    for second in (2, 1):
        aggregator.report("a", {"to": "b", "rtt_ms": second}, {"to": "b", "name": name, "x_depth": second},
                          {"to": "b", "kind": "client", "state": "down"}, {"to": "c", "rtt_ms": 9},
                          time=f"2026-01-01T00:00:0{second}Z")

    def samples(**more):
        """The same in each format."""
        def read(media):
            return aggregator.get("/api/v1/history", from_="a", to="b", end="2026-01-01T00:30:00Z",
                                  format=media, **more)
        xml, *others = [[{key: str(value) for key, value in row.items() if value != ""} for row in rows]
                        for rows in (read("xml").xml, read("json").json["samples"],
                                     csv.DictReader(io.StringIO(read("csv").text)))]
        assert others == [xml, xml]
        return [(row["time"][18], row.get("name"), row.get("kind"), row.get("rtt_ms"), row.get("x_depth"))
                for row in xml]

    everything = samples()
    assert [row[0] for row in everything] == list("111222")
    assert set(everything[3:]) == {("2", None, "broker", "2", None), ("2", name, "broker", None, "2"),
                                   ("2", None, "client", None, None)}
    assert samples(kind="broker") == [("1", None, None, "1", None), ("2", None, None, "2", None)]
    assert samples(name=name) == [row for row in everything if row[1]]


def test_a_report_from_a_wrong_clock_is_in_the_last_hour_at_once(aggregator):
    for ahead_s in (-86400, 0, 3600):
        # A Date header drops the fraction, and the report's time keeps it.
        second = int(time.time()) + ahead_s + 1
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S.999Z", time.gmtime(second))
        answer = aggregator.post_report(report(f"a{ahead_s}", {"to": "b"}, time=stamp),
                                        headers={"Date": email.utils.formatdate(second, usegmt=True)})
        assert answer.status == 204
        assert len(aggregator.get("/api/v1/history", from_=f"a{ahead_s}", to="b").xml) == 1, ahead_s


def test_metrics_are_in_base_units_and_pass_promtool(start_aggregator):
    aggregator = start_aggregator(SLOW)
    for _ in range(2):
        aggregator.report('a "1" \\', {
            "to": "b",
            "rtt_ms": 200,
            "loss_pct": 2.5,
            "sent": 10,
            "x_depth": -3
        }, {
            "to": "b",
            "name": "vpn",
            "state": "down"
        }, {
            "to": "app",
            "kind": "client",
            "rtt_ms": 1
        })
    text = aggregator.get("/metrics").text
    ends = 'from="a \\"1\\" \\\\",to="b"'
    for line in [f"kbn_link_rtt_seconds{{{ends}}} 0.2", f"kbn_link_loss_ratio{{{ends}}} 0.025",
                 f"kbn_link_probes_sent_total{{{ends}}} 20", f'kbn_link_up{{{ends},name="vpn"}} 0',
                 f'kbn_link_custom{{{ends},metric="x_depth"}} -3', "kbn_reports_total 2"]:
        assert line in text.splitlines()
    with_clients = aggregator.get("/metrics", clients="true").text
    assert 'to="app"' not in text and 'to="app",kind="client"' in with_clients
    subprocess.run(["promtool", "check", "metrics"], input=with_clients, text=True, check=True)


def test_a_routers_counters_reach_the_api_metrics_and_its_page(aggregator):
    status = ('<router broker="a" interval_ms="60000" accepted="1234" overflowed="2" log_bytes="9">'
              '<link to="b" name="vpn" state="up" forwarded="5678" queued="3"/></router>')
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    assert aggregator.request("POST", "/api/v1/routers", status.replace("1234", "-1")).status == 400
    router, = aggregator.get("/api/v1/routers", format="json").json["routers"]
    assert (router["state"], router["accepted"], router["links"][0]["forwarded"]) == ("up", 1234, 5678)
    text = aggregator.get("/metrics").text
    for line in [
            'kbn_router_up{broker="a"} 1', 'kbn_router_accepted_total{broker="a"} 1234',
            'kbn_router_log_bytes{broker="a"} 9', 'kbn_router_link_queued{from="a",to="b",name="vpn"} 3'
    ]:
        assert line in text.splitlines()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    shown = page(aggregator, "/broker", name="a").text_content()
    assert "1,234" in shown and "5,678" in shown and "overflowed" in shown


def test_the_present_causes_of_a_routers_troubles_are_shown_to_those_who_may_see_it(aggregator):
    status = ('<router broker="a" interval_ms="60000" damaged="1" disk_failing="1">'
              '<trouble name="damaged" cause="a &lt;bit&gt; flipped"/><trouble name="missed" cause="over"/>'
              '<trouble name="disk_failing" cause="it is full"/><trouble name="later" cause="x"/></router>')
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    router, = aggregator.get("/api/v1/routers", format="json").json["routers"]
    assert router["troubles"] == [{"name": "damaged", "cause": "a <bit> flipped"},
                                  {"name": "disk_failing", "cause": "it is full"}]
    assert router["problem"] == "a <bit> flipped. Also: it is full"
    assert {each["rule"]: each["summary"] for each in aggregator.alerts()} == {
        "router-damaged": "the router at a has found its data folder damaged: a <bit> flipped",
        "router-disk-failing": "the router at a cannot write to its disk: it is full"}
    lines = aggregator.get("/metrics").text.splitlines()
    assert {'kbn_router_damaged_total{broker="a"} 1', 'kbn_router_disk_failing{broker="a"} 1'} <= set(lines)
    shown = page(aggregator, "/broker", name="a").text_content()
    assert "damaged: a <bit> flipped" in shown and "disk failing: it is full" in shown
    assert "router_cause" not in shown

    for name, sees in ("a", True), ("b", False):
        token = make_token(aggregator, f"viewer-{name}", "viewer", brokers=name)
        for path in "/api/v1/routers", "/api/v1/network", "/api/v1/alerts":
            assert ("it is full" in aggregator.request("GET", path, token=token).text) == sees


def test_why_a_route_is_as_it_is(aggregator):
    aggregator.report("a", {"to": "b", "rtt_ms": 10}, {"to": "c", "rtt_ms": 50},
                      {"to": "c", "name": "vpn", "state": "down"})
    aggregator.report("b", {"to": "c", "rtt_ms": 10})
    table = aggregator.kbnctl("routes", "--why", "a", "c", "--format", "csv").stdout
    assert [row[:4] for row in csv.reader(io.StringIO(table))][1:] == [
        ["in use", "20", "a > b > c", ""],
        ["runner-up", "50", "a > c", "It costs 30.0 ms more."],
        ["unusable", "", "a > c (vpn)", "It is down."]]
    submit(aggregator, "/api/v1/overrides", kind="pin", from_="a", to="c", next="c")
    paths = aggregator.get("/api/v1/why", from_="a", to="c", format="json").json["paths"]
    assert (paths[0]["standing"], paths[1]["why"]) == ("pinned", "The route is pinned elsewhere.")
    assert aggregator.get("/api/v1/why", from_="nobody", to="c").status == 404
    aggregator.kbnctl("routes", "--why", "a", expect=2)


def test_events_resume_across_a_restart_and_reset_for_a_foreign_id(start_aggregator):
    aggregator = start_aggregator(SLOW)
    aggregator.report("a", {"to": "b", "rtt_ms": 5})
    aggregator.routes("a")
    events = aggregator.events(broker="a")
    aggregator.report("other", {"to": "x", "rtt_ms": 200})
    aggregator.report("a", {"to": "b", "rtt_ms": 200})
    kind, position, alert = next(events)
    assert (kind, alert["state"], alert["from"], alert["to"]) == ("alert", "firing", "a", "b")

    aggregator.report("a")
    aggregator.routes("a")
    assert aggregator.process.stop() == 0, "it stops cleanly with a stream open"
    aggregator.start()
    events = aggregator.events(broker="a", headers={"Last-Event-ID": position})
    assert next(events)[2]["state"] == "resolved"
    assert next(events)[2]["changes"] == [{"to": "b", "old_next": "b", "next": None, "cost": None}]
    for foreign in ["0123456789ab-1", position + "999", "nonsense"]:
        assert next(aggregator.events(headers={"Last-Event-ID": foreign}))[0] == "reset"


def test_the_map_holds_costs_next_hops_and_overrides(aggregator):
    aggregator.report("a", {"to": "b", "rtt_ms": 10}, {"to": "c", "rtt_ms": 50})
    aggregator.report("b", {"to": "c", "rtt_ms": 10})

    def next_hops():
        brokers = aggregator.get("/api/v1/map", format="json").json["brokers"]
        return {broker["id"]: brokers[0]["links"][int(hop)]["to"]
                for broker, hop in zip(brokers, brokers[0]["next_hops"].split()) if hop != "-"}
    assert next_hops() == {"b": "b", "c": "b"}
    drain = submit(aggregator, "/api/v1/overrides", kind="drain", from_="b", for_="10m").xml
    assert next_hops() == {"b": "b", "c": "c"}
    assert aggregator.get("/api/v1/map").xml.xpath("drain/@from") == ["b"]
    assert aggregator.request("DELETE", "/api/v1/overrides", id=drain.get("id")).status == 204
    assert next_hops() == {"b": "b", "c": "b"}
    assert aggregator.request("POST", "/api/v1/overrides", form(kind="drain", from_="b",
                                                                for_="0")).status == 400


def test_clients_may_leave_at_any_moment_and_the_aggregator_may_stop(aggregator):
    aggregator.report("a", {"to": "b", "rtt_ms": 1})
    host, port = aggregator.address.split(":")
    body = report("a", {"to": "b", "rtt_ms": 2})
    headers = f"HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {aggregator.token}\r\n"
    requests = [f"POST /api/v1/reports {headers}Content-Length: {len(body)}\r\n\r\n{body}"] + [
        f"{start} {headers}\r\n"
        for start in ["GET /", "GET /api/v1/events", "HEAD /api/v1/events", "GET /link?from=a&to=b",
                      "GET /api/v1/query?xpath=/", "GET /rule?draft=on&when=//link[1]", "GET *"]]

    def send(text):
        connection = socket.create_connection((host, int(port)))
        connection.sendall(text.encode())
        return connection
    for request in requests:
        for length in (20, len(request) - 3, len(request)):
            send(request[:length]).close()
    with send(requests[0] * 3) as pipelined, pipelined.makefile("rb") as answers:
        assert [answers.readline() for _ in range(9)].count(b"HTTP/1.1 204 No Content\r\n") == 3
    waiting = [send(request) for request in requests * 3]
    assert aggregator.process.stop() == 0
    for connection in waiting:
        connection.close()


def test_slow_senders_and_stalled_readers_are_dropped(start_aggregator):
    aggregator = start_aggregator(SLOW)
    host, port = aggregator.address.split(":")
    credentials = f"Host: {host}\r\nAuthorization: Bearer {aggregator.token}\r\n"

    def connect(request):
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect((host, int(port)))
        connection.sendall(request.encode())
        return connection

    def streams():
        return "kbn_event_streams 1\n" in aggregator.get("/metrics").text

    stalled = connect(f"GET /api/v1/events HTTP/1.1\r\n{credentials}\r\n")
    wait_for(streams, "the stream to open")
    slow = [connect("POST /api/v1/reports HTTP/1.1\r\nX-Slow: "),
            connect(f"POST /api/v1/reports HTTP/1.1\r\n{credentials}Content-Length: 9999\r\n\r\n")]
    aggregator.report("a", *({"to": f"c{i}", "kind": "client", "rtt_ms": 200} for i in range(900)))

    def all_dropped():
        for connection in select.select(slow, [], [], 0.5)[0]:
            slow.remove(connection)
            connection.close()
        for connection in slow:
            with contextlib.suppress(ConnectionError):
                connection.sendall(b"x")
        return not slow
    wait_for(all_dropped, "the senders to be dropped")
    wait_for(lambda: select.select([], [], [], 1) and not streams(), "the reader to be dropped")
    stalled.close()
    aggregator.report("a")


def test_https_with_a_renewed_certificate_and_the_first_token(spawn, tmp_path):
    def make_certificate():
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kbn "
                       "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem".split(),
                       cwd=tmp_path, check=True, capture_output=True)
        return ssl.create_default_context(cafile=tmp_path / "certificate.pem")

    def post(trust, path, body, **headers):
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=PATIENCE)
        connection.request("POST", path, body, headers)
        return connection.getresponse()

    trust, local, port = make_certificate(), tmp_path / "local.conf", free_port()
    command = ["--local", local, "--listen", f"127.0.0.1:{port}"]
    local.write_text("[aggregator]\ntls_certificate = certificate.pem\ntls_key = key.pem\n")
    process = spawn([BIN / "kbn-aggregator", *command], cwd=tmp_path)
    process.wait_for_log(f"listening on https://127.0.0.1:{port}")
    assert "in use" in run("kbn-aggregator", *command, "--data", tmp_path / "other", expect=1).stderr
    token_path = tmp_path / "kbn-data" / "admin.token"
    assert stat.S_IMODE(token_path.stat().st_mode) == 0o600
    token = token_path.read_text().strip()
    large = report("a", *({"to": f"b{i}", "kind": "client"} for i in range(5000)))
    assert post(trust, "/api/v1/reports", large, Authorization=f"Bearer {token}").status == 204

    (tmp_path / "key.pem").write_text("")
    process.reload()
    process.wait_for_log("cannot serve HTTPS.*still serving")
    assert post(trust, "/sign-in", form(token=token)).headers["Set-Cookie"].endswith("; Secure")
    trust = make_certificate()
    process.reload()
    process.wait_for_log("(?s)reloaded.*reloaded")
    assert post(trust, "/sign-in", form(token=token)).status == 303
