"""One incident for one cause: from real monitors to a pair of aggregators, and on to people."""
import json
from urllib.request import urlopen

import pytest

from clusters import start_all
from harness import BIN, ROOT, free_port, wait_for
from monitors import broker
from test_pair import extend, pair, shared_token  # noqa: F401
from web import make_token, page, submit, webhook

HUBS, FACTORIES = ("dc1", "dc2"), ("mill", "mine", "port")
PROVIDER = "".join(f"[link {factory} -> {hub}]\nlabel.provider = acme\n"
                   for factory in FACTORIES for hub in HUBS)
HOUR_MS = 3600000


@pytest.fixture
def hook():
    with webhook() as server:
        yield server


def incidents(aggregator, **query):
    answer = aggregator.get("/api/v1/incidents", format="json", **query)
    assert answer.status == 200, answer.text
    return answer.json["incidents"]


def company(ports=None):
    peers = {"dc1": "dc2", "dc2": "", **{factory: "dc1, dc2" for factory in FACTORIES}}
    return PROVIDER + "".join(broker(name, (ports or {}).get(name, 1), peers=peers[name]) for name in peers)


def report_all(aggregator, link=lambda near, far: {}, silent=(), interval_ms=HOUR_MS):
    for near in {*HUBS, *FACTORIES} - set(silent):
        fars = [far for far in HUBS + (FACTORIES if near in HUBS else ()) if far != near]
        aggregator.report(near, *({"to": far, **(link(near, far) or {"rtt_ms": 10})} for far in fars),
                          interval_ms=interval_ms)


def cut_off(site):
    return lambda near, far: {"state": "down"} if site in (near, far) else {}


def test_a_power_cut_is_one_incident_and_two_calls_from_a_pair(pair, hook, spawn, tmp_path):  # noqa: F811
    ports = {name: free_port() for name in HUBS + FACTORIES}
    extend(pair[0].mesh_path, company(ports) +
           f"[notify]\nwebhook = {hook.url}/\n[portal]\nurl = {pair[0].url}\n"
           "[monitor]\nprobe_listen = 127.0.0.1\nreport_interval = 2s\nbandwidth_interval = off\n"
           # Only an outage is a fault here, however busy the machine is.
           "[rule link-slow]\nwhen = //link[@rtt_ms > 100000]\n")
    start_all(*pair)
    token = shared_token(pair[0], tmp_path)

    def start(name):
        return spawn([BIN / "kbn-monitor", "--config", pair[0].mesh_path, "--broker", name,
                      "--token-file", token, "--data", tmp_path / f"monitor-{name}"])

    def is_calm(member):
        up = member.kbnctl("query", "count(//link[@kind = 'broker' and @state = 'up'])").stdout
        return up == "14\n" and not incidents(member)

    monitors = {name: start(name) for name in ports}
    for member in pair:
        member.await_contacts("up")
        wait_for(lambda: is_calm(member), "all links, and no incident")

    def calls():
        return [message for _, message in hook.taken if message["groupLabels"].get("broker") == "mill"]

    def of_mill(member):
        return [each for each in incidents(member) if "mill" in str(each["alerts"])]

    monitors["mill"].kill()
    opening, = wait_for(calls, "the call")
    assert (opening["status"], opening["groupLabels"]["cause"]) == ("firing", "site")
    assert "acme" not in opening["commonAnnotations"]["summary"]
    for member in pair:
        wait_for(lambda: "broker-silent" in str(of_mill(member)), "the silence to join it")
        incident, = of_mill(member)
        assert (incident["cause"], incident["severity"]) == ("site", "critical")
        assert incident["summary"].startswith("The site mill has been down or cut off since")
        link = opening["commonAnnotations"]["incident_url"].removeprefix(pair[0].url)
        assert incident["summary"] in member.get(link).text

    pair[1].kbnctl("acknowledge", incident["id"][:8], "--comment", "the fuse has blown")
    wait_for(lambda: of_mill(pair[0])[0].get("comment") == "the fuse has blown", "it to reach the peer")
    start("mill")
    for member in pair:
        wait_for(lambda: not incidents(member), "the incident to close")
    wait_for(lambda: calls()[-1]["status"] == "resolved", "the last call")
    # Each calls in order, so once a later incident is told, neither owes a call about this one.
    monitors["port"].kill()
    wait_for(lambda: hook.taken[-1][1]["groupLabels"].get("broker") == "port", "a later incident")
    assert [(each["status"], each["groupKey"]) for each in calls()] == [
        ("firing", opening["groupKey"]), ("resolved", opening["groupKey"])]


def test_receivers_hear_that_a_dead_site_has_only_left_the_file(start_aggregator, hook):
    def mesh(far):
        return broker("hub", 1) + broker(far, 1, peers="hub")

    with webhook() as manager:
        aggregator = start_aggregator(f"[notify]\nwebhook = {hook.url}/\nalertmanager = {manager.url}\n"
                                      + mesh("mill"))
        aggregator.report("hub", {"to": "mill", "state": "down"}, interval_ms=HOUR_MS)
        wait_for(lambda: hook.taken, "the first call")
        aggregator.mesh_path.write_text(aggregator.mesh_path.read_text().replace(mesh("mill"), mesh("other")))
        aggregator.process.reload()
        why = "without a recovery, because the site has left the mesh file"
        wait_for(lambda: any(alert["labels"]["alertname"] == "link-down" and why in str(alert["annotations"])
                             for _, alerts in list(manager.taken) for alert in alerts), "the alert's end")
    last, = wait_for(lambda: [call for _, call in hook.taken if call["status"] == "resolved"], "the end")
    assert why in last["commonAnnotations"]["summary"]
    assert all(why in alert["annotations"]["summary"] for alert in last["alerts"])


def test_loss_on_a_hubs_uplink_is_one_incident_on_the_hub(start_aggregator):
    aggregator = start_aggregator(company() + "[rule link-lossy]\nwhen = //link[@loss_pct > 5]\n")
    report_all(aggregator)
    report_all(aggregator, lambda near, far: {"rtt_ms": 10, "loss_pct": 15} if "dc1" in (near, far) else {})
    wait_for(lambda: "shared-cause" in str(incidents(aggregator)), "the provider's pattern to join")
    incident, = incidents(aggregator)
    assert (incident["cause"], incident["broker"]) == ("site", "dc1")
    assert {alert["id"] for alert in incident["alerts"]} == {alert["id"] for alert in aggregator.alerts()}


def test_an_aggregator_that_hears_nobody_blames_itself(start_aggregator):
    aggregator = start_aggregator(company())
    report_all(aggregator, interval_ms=1000)
    wait_for(lambda: len(aggregator.alerts()) == 5, "all sites to fall silent")
    wait_for(lambda: [len(each["alerts"]) for each in incidents(aggregator)] == [5], "one incident of all")
    incident, = incidents(aggregator)
    assert incident["cause"] == "aggregator"
    assert len(incidents(aggregator, start="2020-01-01T00:00:00Z")) == 1


def test_incidents_lead_the_overview_and_the_status_and_are_kept(start_aggregator):
    aggregator = start_aggregator(company() + "[rule link-down]\nrunbook = https://wiki.example/down\n")
    report_all(aggregator)
    report_all(aggregator, cut_off("mill"))
    incident, = incidents(aggregator)
    status = aggregator.kbnctl("status").stdout
    assert status.startswith(f"Incident    {incident['id'][:8]}, critical: The links")
    assert incident["summary"] in aggregator.kbnctl("incidents").stdout
    overview = page(aggregator, "/")
    assert overview.xpath("//main/section/@id")[:2] == ["summary-0", "open-incidents-0"]
    assert overview.xpath("//ol[@class = 'incidents']//a/@href") == [
        f"incident?id={incident['id']}", "https://wiki.example/down"]
    own = page(aggregator, "/incident", id=incident["id"])
    assert len(own.xpath("//section[contains(@class, 'is-charts')]//svg[@class = 'plot']")) == 2
    timeline = own.xpath("string(//section[contains(@class, 'is-timeline')])")
    assert "dc1 to mill is down" in timeline and "mill reaches" in timeline

    seen = {"id": incident["id"], "version": incident["version"]}
    submit(aggregator, "/api/v1/acknowledgements", comment="<b>on my way</b>", **seen)
    twice = aggregator.request("POST", "/api/v1/acknowledgements", **seen)
    assert twice.status == 409 and "the acknowledgement by admin" in twice.text
    assert "<b>on my way</b>" in page(aggregator, "/incident", id=incident["id"]).text_content()

    port = make_token(aggregator, "port", "operator", brokers="port")
    assert incidents(aggregator, token=port) == []
    assert aggregator.get("/incident", id=incident["id"], token=port).status == 404
    part, = incidents(aggregator, token=make_token(aggregator, "dc1", "operator", brokers="dc1"))
    assert (part["cause"], part["from"], part["to"], len(part["alerts"])) == ("link", "dc1", "mill", 1)
    assert "dc2" not in str(part) and "on my way" not in str(part)

    report_all(aggregator)
    wait_for(lambda: not incidents(aggregator), "the incident to close")
    aggregator.report("dc1", partial="true")  # Its answer comes once all before it is on disk.
    aggregator.process.kill()
    aggregator.start()
    closed, = incidents(aggregator, start=incident["since"])
    assert (closed["id"], closed["state"], closed["acknowledged_by"]) == (incident["id"], "closed", "admin")
    assert incidents(aggregator, end="2020-01-01T00:00:00Z") == []
    assert closed["summary"] in aggregator.get("/incidents", format="csv").text


@pytest.fixture
def alertmanager(spawn, hook, tmp_path):
    """Runs Alertmanager with the shipped configuration, and returns its URL."""
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "alertmanager.yml"
    shipped = (ROOT / "packaging/alertmanager.yml").read_text()
    config.write_text(shipped.replace("https://chat.example.org/hooks/abc", hook.url))
    server = spawn(["prometheus-alertmanager", f"--config.file={config}",
                    f"--storage.path={tmp_path / 'am'}", f"--web.listen-address={address}",
                    "--cluster.listen-address="])
    server.wait_for_log("Listening")
    return f"http://{address}"


def test_alertmanager_forgets_what_an_incident_was_before_it_got_worse(start_aggregator, alertmanager):
    aggregator = start_aggregator(company() + f"[notify]\nalertmanager = {alertmanager}\n"
                                  "[rule link-lossy]\nwhen = //link[@loss_pct > 5]\nseverity = warning\n"
                                  "[rule link-down]\nwhen = //link[@state = 'down']\nseverity = critical\n")

    def severities():
        with urlopen(f"{alertmanager}/api/v2/alerts?filter=alertname%3Dkbn-incident") as answer:
            return sorted(alert["labels"]["severity"] for alert in json.load(answer))

    for values, severity in ({"rtt_ms": 10, "loss_pct": 15}, "warning"), ({"state": "down"}, "critical"):
        report_all(aggregator, lambda near, far: values if {near, far} == {"port", "dc2"} else {})
        wait_for(lambda: severity in severities(), f"the incident to be {severity}")
        assert severities() == [severity]


def test_alertmanager_as_shipped_tells_of_each_incident_once(start_aggregator, alertmanager, hook):
    both = [start_aggregator(company() + f"[notify]\nalertmanager = {alertmanager}\n") for _ in range(2)]

    def told():
        return sorted((message["status"], message["groupLabels"]["cause"], len(message["alerts"]))
                      for _, message in hook.taken)

    for aggregator in both:
        report_all(aggregator)
        report_all(aggregator, lambda near, far: cut_off("mill")(near, far) or (
            {"state": "down"} if {near, far} == {"port", "dc2"} else {}))
    wait_for(lambda: len(hook.taken) >= 2, "both incidents")
    assert told() == [("firing", "link", 1), ("firing", "site", 1)]
    assert any(message["commonAnnotations"]["summary"].startswith("The links of the site mill have been down")
               for _, message in hook.taken)
    for aggregator in both:
        report_all(aggregator)
    wait_for(lambda: len(hook.taken) >= 4, "their ends", patience=90)
    assert told()[2:] == [("resolved", "link", 1), ("resolved", "site", 1)]
