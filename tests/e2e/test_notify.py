"""Alerts and incidents reach Alertmanager and webhooks, and Prometheus reads our metrics."""
import json
import urllib.parse
import urllib.request

import pytest

from harness import free_port, wait_for
from web import webhook

RULE = ("[rule slow]\nwhen = //link[@rtt_ms > 100]\nsummary = {@to} takes {@rtt_ms} ms\n"
        "label.team = network\nrunbook = https://wiki.example/slow\n"
        "[broker a]\nhost = 127.0.0.1\nlabel.on-call = night\n[portal]\nurl = https://ops.example/net\n")
ODD = 'Zürich & "<x>"'


def fetch(url):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=10) as answer:
            return json.load(answer)
    except OSError:
        return None


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


def told(hook, path):
    return [(alert["labels"].get("to"), alert["status"])
            for to, message in hook.taken if to == path for alert in message["alerts"]]


def shape(message):
    return set(message), set(message["alerts"][0])


def test_alertmanager_gets_alerts_again_after_its_restart_and_webhooks_have_its_form(
        start_aggregator, spawn, hook, tmp_path):
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "alertmanager.yml"
    config.write_text("route: {receiver: all, group_wait: 0s}\n"
                      f"receivers: [{{name: all, webhook_configs: [{{url: '{hook.url}/theirs'}}]}}]\n")
    command = ["prometheus-alertmanager", f"--config.file={config}", f"--storage.path={tmp_path / 'am'}",
               f"--web.listen-address={address}", "--cluster.listen-address="]

    def active():
        return {
            alert["labels"]["alertname"]: alert
            for alert in fetch(f"http://{address}/api/v2/alerts") or []}

    alertmanager = spawn(command)
    aggregator = start_aggregator(RULE + f"[notify]\nalertmanager = http://{address}/\nresend_interval = 2s\n"
                                  f"webhook = {hook.url}/ours/?key=1\nwatchdog = {hook.url}/alive\n")
    aggregator.report("a", {"to": ODD, "rtt_ms": 150})
    wait_for(lambda: set(active()) == {"slow", "kbn-incident", "kbn-watchdog"}, "all three")
    alertmanager.kill()
    spawn(command)
    alert = wait_for(lambda: active().get("slow"), "the alert again")
    assert alert["labels"] == {
        "alertname": "slow",
        "severity": "warning",
        "job": "kbn",
        "from": "a",
        "to": ODD,
        "kind": "broker",
        "team": "network",
        "on_call": "night"}
    assert alert["annotations"]["runbook_url"] == "https://wiki.example/slow"
    assert alert["annotations"]["summary"] == f"{ODD} takes 150 ms"
    assert alert["generatorURL"] == f"https://ops.example/net/link?from=a&to={urllib.parse.quote(ODD)}"
    wait_for(lambda: told(hook, "/theirs") and told(hook, "/alive"),
             "Alertmanager's webhook, and the watchdog")
    aggregator.report("a", {"to": ODD, "rtt_ms": 50})
    wait_for(lambda: len(told(hook, "/ours/?key=1")) == 2 and set(active()) == {"kbn-watchdog"}, "the end")
    assert told(hook, "/ours/?key=1") == [(ODD, "firing"), (ODD, "resolved")]
    assert shape(dict(hook.taken)["/ours/?key=1"]) == shape(dict(hook.taken)["/theirs"])


def test_retries_outlive_sigkill_and_a_silence_only_postpones(start_aggregator, hook):
    def report(b, quiet):
        aggregator.report("a", {"to": "b", "rtt_ms": b}, {"to": "quiet", "rtt_ms": quiet},
                          {"to": "c", "rtt_ms": 1}, interval_ms=600000)

    hook.status = 503
    aggregator = start_aggregator(RULE + "[aggregator]\nstock_rules = off\n"
                                  f"[notify]\nwebhook = {hook.url}/\n")
    form = {"kind": "silence", "from": "a", "to": "quiet", "for": "1h"}
    report(50, 50)
    assert aggregator.request("POST", "/api/v1/overrides", urllib.parse.urlencode(form)).status == 200
    report(150, 50)
    report(50, 50)
    report(50, 150)
    wait_for(lambda: len(hook.refused) > 1, "a retry")
    aggregator.process.kill()
    hook.status = 200
    aggregator.start()
    wait_for(lambda: len(told(hook, "/")) >= 2, "the start and the end")
    assert told(hook, "/") == [("b", "firing"), ("b", "resolved")]
    aggregator.request("DELETE", "/api/v1/overrides", id=aggregator.get("/api/v1/overrides").xml[0].get("id"))
    wait_for(lambda: told(hook, "/")[2:] == [("quiet", "firing")], "what fired under the silence")
    assert aggregator.request("POST", "/api/v1/overrides", urllib.parse.urlencode(form)).status == 200
    report(50, 50)
    wait_for(lambda: told(hook, "/")[3:] == [("quiet", "resolved")], "the end of what it had been told")


def test_prometheus_scrapes_links_in_base_units(aggregator, spawn, tmp_path):
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [{
        "job_name": "kbn", "scrape_interval": "1s", "static_configs": [{"targets": [aggregator.address]}],
        "authorization": {"credentials_file": str(aggregator.token_path)}}]}))
    aggregator.report("a", {"to": ODD, "rtt_ms": 17.214}, {"to": "10.0.0.9", "kind": "client", "rtt_ms": 1})
    spawn(["prometheus", f"--config.file={config}", f"--storage.tsdb.path={tmp_path / 'tsdb'}",
           f"--web.listen-address={address}"])
    url = f"http://{address}/api/v1/query?query=kbn_link_rtt_seconds"
    series = wait_for(lambda: (fetch(url) or {}).get("data", {}).get("result"), "a scrape")
    assert [(one["metric"]["to"], float(one["value"][1])) for one in series] == [(ODD, 0.017214)]
