"""kbnctl and the client library, against a real aggregator."""
import csv
import http.server
import io
import json
import os
import shutil
import signal
import threading

import pytest
from harness import BIN, PATIENCE, ROOT, free_port, run, wait_for
from lxml import etree

ODD = 'R&D, "Zürich" <1>'
TRIANGLE = {("a", "b"): 10, ("a", "c"): 8, ("c", "b"): 7}


def report_triangle(aggregator, down=None):
    for broker in "abc":
        links = [{"to": (set(pair) - {broker}).pop(), "rtt_ms": rtt,
                  "state": "down" if pair == down else "up"}
                 for pair, rtt in TRIANGLE.items() if broker in pair]
        aggregator.report(broker, *links, interval_ms=3600000)


def wait_for_next_hop(aggregator, hop):
    wait_for(lambda: aggregator.routes("a").get("b", {}).get("next") == hop, f"a to reach b through {hop}")


def rows_of(done):
    return list(csv.DictReader(io.StringIO(done.stdout)))


def test_names_stay_text_in_every_format(aggregator, tmp_path):
    sheet = tmp_path / "links.csv"
    sheet.write_text('Our links\nTo;From;RTT (ms);State;x_depth\n42;"R&D, ""Zürich"" <1>";17,25;up;3\n'
                     "=1+1;42;;DOWN;\n東京;42;5;;\n", encoding="utf-8-sig", newline="\r\n")
    assert aggregator.kbnctl("import", sheet).stdout == "Imported 3 links of 2 brokers.\n"

    link, = json.loads(aggregator.kbnctl("links", "--from", ODD, "--format", "json").stdout)["links"]
    assert (link["from"], link["to"], link["rtt_ms"], link["x_depth"]) == (ODD, "42", 17.25, 3)
    links = etree.fromstring(aggregator.kbnctl("--format", "xml", "links", "--state", "down").stdout.encode())
    assert links.xpath("link/@to") == ["=1+1"]
    exported = aggregator.kbnctl("links", "--format=csv")
    assert [row["to"] for row in rows_of(exported)] == ["'=1+1", "東京", "42"]
    assert 'to="=1+1" state="down"' in run("kbnctl", "import", "--dry-run", "-", input=exported.stdout).stdout
    header, *lines = aggregator.kbnctl("links").stdout.replace("東京", "wide").splitlines()
    assert [line.index("broker") for line in lines] == [header.index("KIND")] * 3

    assert aggregator.kbnctl("query", "count(//link)").stdout == "3\n"
    slow, = rows_of(aggregator.kbnctl("query", "//link[@rtt_ms > 9]", "--format=csv"))
    assert slow["from"] == ODD
    wait_for(lambda: "東京" in aggregator.routes(ODD), "the routes")
    far = rows_of(aggregator.kbnctl("routes", ODD, "--format=csv"))[-1]
    assert (far["from"], far["to"], far["next"], far["cost"], far["via"]) == (ODD, "東京", "42", "22.25", "42")
    assert len(rows_of(aggregator.kbnctl("routes", "--format=csv"))) == 3
    tables = json.loads(aggregator.kbnctl("routes", "--format=json").stdout)["tables"]
    assert sum(len(table["routes"]) for table in tables) == 3
    assert "=1+1" in wait_for(lambda: aggregator.kbnctl("alerts").stdout.partition("firing")[2], "an alert")
    assert "3, 1 down, 0 unknown" in aggregator.kbnctl("status").stdout
    aggregator.kbnctl("forget", ODD)
    assert rows_of(aggregator.kbnctl("status", "--format=csv"))[0]["links"] == "2"


def test_a_bad_file_is_refused_whole_with_all_its_errors(aggregator):
    text = "from,to,rtt_ms,loss_pct\na,b,1,0\na,c,-1,0\na,d,1,101\na,b,2,0\n"
    errors = aggregator.kbnctl("import", "-", input=text, expect=1).stderr
    assert ":3: rtt_ms: -1 is not" in errors and ":4: loss_pct: 101 is not" in errors
    assert ":5: a -> b is on line 2 too" in errors
    assert not aggregator.get("/api/v1/network").xml.xpath("//link")


def test_tokens_and_users(aggregator):
    aggregator.report(ODD, {"to": "a", "rtt_ms": 5, "loss_pct": 1})
    aggregator.report("a", {"to": ODD, "rtt_ms": 5})
    token, = aggregator.kbnctl("token", "create", "wall", "--role", "viewer", "--metrics", "loss_pct",
                               "--brokers", json.dumps(ODD, ensure_ascii=False) + ",x").stdout.splitlines()
    viewer = {**os.environ, "KBN_TOKEN": token, "KBN_URL": f"http://127.0.0.1:{free_port()},{aggregator.url}"}
    link, = rows_of(run("kbnctl", "links", "--format=csv", env=viewer))
    assert (link["from"], link["loss_pct"], link["rtt_ms"]) == (ODD, "1", "")
    listed = aggregator.kbnctl("token", "list").stdout
    assert "wall" in listed and "loss_pct" in listed and token not in listed
    aggregator.kbnctl("token", "delete", "wall")
    assert "token" in run("kbnctl", "links", env=viewer, expect=1).stderr
    # An unset shell variable must not make a token for all brokers.
    aggregator.kbnctl("token", "create", "all", "--role", "viewer", "--brokers", "", expect=2)
    aggregator.kbnctl("token", "create", "boss", "--role", "boss", expect=2)

    aggregator.kbnctl("user", "create", "ann", "--role", "operator", input="a long password\n")
    aggregator.kbnctl("user", "password", "ann", input="another & longer one\n")
    assert [row["role"] for row in rows_of(aggregator.kbnctl("user", "list", "--format=csv"))] == ["operator"]
    aggregator.kbnctl("user", "delete", "ann")
    aggregator.kbnctl("user", "delete", "ann", expect=1)


def test_an_operator_drains_pins_and_silences(aggregator):
    report_triangle(aggregator)
    for command in (["drain", "a", "b"], ["pin", "a", "b", "c"]):
        wait_for_next_hop(aggregator, "b")
        aggregator.kbnctl(*command, "--for", "5 min", "--comment", "new cable")
        wait_for_next_hop(aggregator, "c")
        active, = rows_of(aggregator.kbnctl(command[0], "--list", "--format=csv"))
        assert active["comment"] == "new cable"
        aggregator.kbnctl(*command[:3], "--lift")
    wait_for_next_hop(aggregator, "b")
    assert "no such pin" in aggregator.kbnctl("pin", "a", "b", "--lift", expect=1).stderr
    aggregator.kbnctl("silence", "a")
    assert rows_of(aggregator.kbnctl("silence", "--list", "--format=csv"))[0]["from"] == "a"


def test_check_says_how_each_rule_runs_and_all_that_is_wrong(tmp_path):
    found = json.loads(run("kbnctl", "check", ROOT / "examples/mesh.conf", "--format=json").stdout)
    runs = {rule["name"]: rule["runs"] for rule in found["rules"] if rule["origin"] == "file" and rule["why"]}
    assert (found["brokers"], found["links"]) == (4, 9)
    assert runs == {"slow-link": "native", "many-links-down": "snapshot"}
    (tmp_path / "mesh.conf").write_text(
        "[monitor]\nprobe_intervall = 1s\n[rule r]\nwhen = //link[rtt_ms > 1]\n")
    first, second = run("kbnctl", "check", "mesh.conf", cwd=tmp_path, expect=2).stderr.splitlines()
    assert first.startswith("mesh.conf:2: ") and '"probe_interval"' in first
    assert second.startswith("mesh.conf:4: ") and "@rtt_ms" in second


def test_mistakes_are_named(aggregator):
    assert 'did you mean "links"' in run("kbnctl", "lniks", expect=2).stderr
    assert "no format" in aggregator.kbnctl("links", "--format", "yaml", expect=2).stderr
    assert "kbnctl query: " in aggregator.kbnctl("query", "//link[", expect=1).stderr
    assert "nowhere" in aggregator.kbnctl("routes", "nowhere", "--format=json", expect=1).stderr
    without_token = {**os.environ, "KBN_URL": aggregator.url, "KBN_TOKEN": ""}
    assert "KBN_TOKEN" in run("kbnctl", "watch", env=without_token, expect=1).stderr


def test_watch_misses_nothing_across_a_restart(aggregator, spawn):
    report_triangle(aggregator)
    wait_for_next_hop(aggregator, "b")
    watches = [spawn([BIN / "kbnctl", "--url", aggregator.url, "--token-file", aggregator.token_path, "watch",
                      "--broker", "a", "--count", "2", "--format", form]) for form in ("json", "csv", "xml")]
    for watch in watches:
        watch.wait_for_log("following")
        watch.child.send_signal(signal.SIGSTOP)
    aggregator.process.kill()
    aggregator.start()
    report_triangle(aggregator, down=("a", "b"))
    wait_for_next_hop(aggregator, "c")
    for watch in watches:
        watch.child.send_signal(signal.SIGCONT)
        assert watch.child.wait(PATIENCE) == 0
    as_json, as_csv, as_xml = (watch.output() for watch in watches)
    events = {event["event"]: event for event in map(json.loads, as_json.splitlines())}
    assert events["alert"]["state"] == "firing" and events["reroute"]["changes"][0]["next"] == "c"
    assert ("reroute", "c") in [(row["event"], row["next"]) for row in csv.DictReader(io.StringIO(as_csv))]
    assert etree.fromstring(f"<all>{as_xml}</all>").xpath("event/change/@next") == ["c"]


def follow_routes(spawn, urls, token_path):
    example = spawn([BIN.parent / "examples/follow-routes", ",".join(urls), token_path, "a"])
    wait_for(lambda: example.output() == "b: next b, 10 ms\nc: next c, 8 ms\n", "the first table")
    return example


def test_the_library_keeps_its_table_through_a_restart(aggregator, spawn, tmp_path):
    report_triangle(aggregator)
    wait_for_next_hop(aggregator, "b")
    (tmp_path / "a.token").write_text(
        aggregator.kbnctl("token", "create", "a", "--role", "broker", "--brokers", "a").stdout)
    example = follow_routes(spawn, [aggregator.url], tmp_path / "a.token")
    aggregator.process.kill()
    example.wait_for_log("keeping the last routes")
    aggregator.start()
    example.wait_for_log("(?s)following.*following")
    report_triangle(aggregator, down=("a", "b"))
    wait_for(lambda: example.output().splitlines()[2:] == ["b: next c, 15 ms"], "the detour alone")
    aggregator.report("a")
    wait_for(lambda: example.output().endswith("b: unreachable\nc: unreachable\n"), "the routes to go")
    assert example.stop() == 0


def test_the_library_moves_to_the_other_aggregator(start_aggregator, spawn):
    first, second = start_aggregator(), start_aggregator()
    # The second takes over the first one's store, and so its token.
    first.process.stop(), second.process.stop()
    shutil.rmtree(second.data)
    shutil.copytree(first.data, second.data)
    for aggregator, down, hop in ((first, None, "b"), (second, ("a", "b"), "c")):
        aggregator.start()
        report_triangle(aggregator, down)
        wait_for_next_hop(aggregator, hop)
    example = follow_routes(spawn, [first.url, second.url], first.token_path)
    first.process.kill()
    wait_for(lambda: example.output().endswith("b: next c, 15 ms\n"), "the second aggregator's table")
    assert example.stop() == 0


class YesMan(http.server.BaseHTTPRequestHandler):
    """Answers 200 to anything, with the type that the path starts with."""

    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.send_header("Content-Type", "/".join(self.path.split("/")[1:3]))
        self.end_headers()
        self.wfile.write(b"<html><body>Welcome</body></html>")

    do_GET = do_POST = do_DELETE = answer


@pytest.mark.parametrize("kind", ["text/html", "application/xhtml+xml"])
def test_a_server_that_is_no_aggregator_is_not_believed(spawn, kind):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), YesMan) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{kind}"
        for command in "import -", "drain a", "token delete a", "links", "alerts --format json":
            done = run("kbnctl", "--url", url, *command.split(), input="from,to,rtt_ms\na,b,1\n", expect=1)
            assert "check the URL" in done.stderr and not done.stdout
        watch = spawn([BIN / "kbnctl", "--url", url, "watch"])
        watch.wait_for_log("check the URL")
        assert "following" not in watch.log()
        server.shutdown()


def test_the_environment_names_a_proxy_for_all_hosts_but_loopback(aggregator):
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def refuse(self):
            asked.append(f"{self.command} {self.path}")
            self.send_error(502)

        do_GET = do_CONNECT = refuse

    def status(url, expect, **variables):
        inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        asked.clear()
        run("kbnctl", "--url", url, "--token-file", aggregator.token_path, "status", expect=expect,
            env={**inherited, **variables})
        return "".join(asked)

    # libcurl takes every name under "localhost" for this host, and asks no resolver.
    named = aggregator.address.replace("127.0.0.1", "ops.localhost")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        proxy = f"http://127.0.0.1:{server.server_port}"
        assert status(f"http://{named}", 1, http_proxy=proxy).startswith(f"GET http://{named}/")
        assert status(f"https://{named}", 1, https_proxy=proxy).startswith(f"CONNECT {named}")
        assert status(f"http://{named}", 1, all_proxy=proxy).startswith("GET ")
        assert status(f"http://{named}", 0, http_proxy=proxy, no_proxy="ops.localhost") == ""
        assert status(aggregator.url, 0, http_proxy=proxy) == ""
        server.shutdown()


def test_each_url_that_fails_is_named_with_its_cause(aggregator):
    absent, wrong = f"http://127.0.0.1:{free_port()}", f"https://{aggregator.address}"
    complaint = run("kbnctl", "--url", f"{absent},{wrong}", "status", expect=1).stderr
    assert f"{absent}: Failed to connect" in complaint and "write http://" in complaint
