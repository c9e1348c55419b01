"""Patterns in the aggregator, from real monitors to the portal."""
import collections
import json
import re
import select
import socket
import threading
import time

import pytest

from harness import ROOT, free_port, run, wait_for
from monitors import QUICK, broker
from web import make_token, page, submit

EXAMPLE = re.search(r"```ini\n(.*?)```", (ROOT / "docs/patterns.md").read_text(), re.DOTALL)[1]
PATTERN = EXAMPLE[EXAMPLE.index("[pattern"):]
QUERY = re.search(r"query = (.*?)\nseverity", PATTERN, re.DOTALL)[1].replace("\\\n", "\n")
PROVIDERS = {"paris": "acme", "oslo": "acme", "rome": "other"}
MESH = ("".join(broker(name, 1) for name in ["dublin", *PROVIDERS])
        + "".join(f"[link dublin -> {to}]\nlabel.provider = {name}\n" for to, name in PROVIDERS.items()))


class Wire(threading.Thread):
    """Passes probes on to a port, and can delay them and drop every third."""

    def __init__(self, far_port):
        super().__init__()
        self.far, self.delay, self.lossy, self.ended = ("127.0.0.1", far_port), 0, False, False
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.start()

    def run(self):
        near, waiting, count = None, collections.deque(), 0
        with self.socket:
            while not self.ended:
                if select.select([self.socket], [], [], 0.002 if waiting else 0.05)[0]:
                    packet, sender = self.socket.recvfrom(65535)
                    if sender == self.far:
                        self.socket.sendto(packet, near)
                    else:
                        near, count = sender, count + 1
                        if not self.lossy or count % 3:
                            waiting.append((time.monotonic() + self.delay, packet))
                while waiting and waiting[0][0] <= time.monotonic():
                    self.socket.sendto(waiting.popleft()[1], self.far)


@pytest.fixture
def wires():
    made = {to: Wire(free_port()) for to in PROVIDERS}
    yield made
    for wire in made.values():
        wire.ended = True
        wire.join()


def holds(aggregator, xpath):
    return aggregator.get("/api/v1/query", xpath=xpath).xml.text == "true"


def test_two_links_of_one_provider_degrade_and_one_alert_names_it(start_aggregator, monitor, wires):
    mesh = (broker("dublin", free_port()) + "".join(broker(to, wire.far[1]) for to, wire in wires.items())
            + "".join(f"[link dublin -> {to}]\nprobe_port = {wire.port}\nlabel.provider = {PROVIDERS[to]}\n"
                      for to, wire in wires.items()) + PATTERN)
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n" + mesh)
    events = aggregator.events()
    for name in PROVIDERS:
        monitor(name, QUICK + mesh)
    monitor("dublin", f"[aggregator]\nurl = {aggregator.url}\n" + QUICK + mesh, "--token-file",
            aggregator.token_path, "--data", aggregator.data.parent / "monitor")
    wait_for(lambda: holds(aggregator, "count(//link[@baseline_rtt_ms < 50 and @loss_pct = 0]) = 3"), "calm")
    for wire in wires.values():
        wire.delay = 0.15
    wait_for(lambda: holds(aggregator, "count(//link[@rtt_ms > 140]) = 3"), "delay")
    wires["paris"].lossy = wires["rome"].lossy = True
    wait_for(lambda: holds(aggregator, "count(//link[@loss_pct > 5]) = 2"), "loss at two providers")
    assert aggregator.alerts() == []

    wires["oslo"].lossy = True
    fired = next(data for kind, _, data in events if kind == "alert")
    assert (fired["rule"], fired["state"], fired["about"]) == ("provider-congested", "firing", "acme")
    assert fired["summary"] == "delay rose, and loss followed, on 2 links of acme"
    assert [alert["id"] for alert in aggregator.alerts()] == [fired["id"]]


def degrade(aggregator):
    for values in [{"rtt_ms": 20}] * 5 + [{"rtt_ms": 45}, {"rtt_ms": 45, "loss_pct": 4}]:
        time.sleep(0.002)  # BEFORE needs two different milliseconds
        aggregator.report("dublin", *({"to": to, **values} for to in PROVIDERS), interval_ms=600000)
    return wait_for(aggregator.alerts, "the pattern's alert")


def test_the_stock_pattern_names_the_provider_of_links_that_are_down(start_aggregator):
    aggregator = start_aggregator(MESH)
    aggregator.report("dublin", *({"to": to, "state": "down"} for to in PROVIDERS), interval_ms=600000)
    found = wait_for(lambda: [each for each in aggregator.alerts() if each["rule"] != "link-down"], "a cause")
    assert [(alert["rule"], alert["about"]) for alert in found] == [("shared-cause", "acme")]
    assert "dublin <-> oslo" in found[0]["summary"] and "rome" not in found[0]["summary"]


def test_a_patterns_alert_is_shown_silenced_and_kept_like_any_other(start_aggregator):
    aggregator = start_aggregator(MESH + PATTERN)
    alert, = degrade(aggregator)
    assert alert["summary"] in aggregator.get("/alerts").text
    assert "BEFORE [30s]" in page(aggregator, "/rule", name=alert["rule"]).xpath("string(//textarea)")
    assert 'about="acme"} 1' in aggregator.get("/metrics").text
    assert "is a pattern" in aggregator.get("/api/v1/backtest", rule=alert["rule"]).text
    limited = make_token(aggregator, "limited", "viewer", brokers="dublin")
    assert aggregator.alerts(token=limited) == []
    for path in "/api/v1/triples", "/api/v1/triples/background":
        assert aggregator.get(path, token=limited).status == 403
    submit(aggregator, "/api/v1/overrides", kind="silence", rule=alert["rule"])
    aggregator.process.kill()
    aggregator.start()
    after, = aggregator.alerts()
    assert after.pop("silenced_until") and after == alert


def test_silencing_the_alert_of_one_provider_leaves_the_others(start_aggregator):
    bern = broker("bern", 1) + "[link dublin -> bern]\nlabel.provider = other\n"
    aggregator = start_aggregator(MESH + bern)
    down = [{"to": to, "state": "down"} for to in [*PROVIDERS, "bern"]]
    aggregator.report("dublin", *down, interval_ms=600000)

    def silenced():
        return {each["about"]: "silenced_until" in each for each in aggregator.alerts() if "about" in each}
    wait_for(lambda: len(silenced()) == 2, "both providers")
    button, = page(aggregator, "/alerts").xpath("//tr[contains(., 'provider acme')]//a[. = 'Silence']/@href")
    form = page(aggregator, "/" + button).xpath("//form[@class = 'editor']")[0]
    submit(aggregator, "/api/v1/overrides", **{name: form.fields[name] for name in ("kind", "rule", "about")})
    assert silenced() == {"acme": True, "other": False}
    assert "shared-cause on acme" in page(aggregator, "/overrides").text_content()
    aggregator.kbnctl("silence", "--rule", "shared-cause", "--about", "other")
    aggregator.kbnctl("silence", "--rule", "shared-cause", "--about", "acme", "--lift")
    assert silenced() == {"acme": False, "other": True}
    assert "goes with" in aggregator.kbnctl("silence", "--about", "acme", "dublin", expect=1).stderr


def test_the_triples_give_the_same_rows_in_kbnctl_stream(start_aggregator, tmp_path):
    aggregator = start_aggregator(MESH + PATTERN)
    degrade(aggregator)
    (tmp_path / "background.ttl").write_text(aggregator.kbnctl("triples", "--background").stdout)
    (tmp_path / "query.rq").write_text(QUERY)
    captured = run("kbn-bench", "capture", "triples", aggregator.url, "--token-file", aggregator.token_path)
    for stream in aggregator.kbnctl("triples").stdout, captured.stdout:
        answer = run("kbnctl", "stream", tmp_path / "query.rq", "--ontology", tmp_path / "background.ttl",
                     input=stream)
        row, = json.loads(answer.stdout)["rows"]
        assert (row["provider"]["value"], row["links"]["value"], answer.stderr) == ("acme", "2", "")


def test_without_a_pattern_there_is_no_stream(start_aggregator):
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n")
    assert "no pattern runs" in aggregator.kbnctl("triples", expect=1).stderr
