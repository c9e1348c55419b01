"""What the aggregator tells of flows and of transit, and to whom."""
import csv
import io

import pytest

from harness import wait_for
from web import form, make_token, page

MESH = "[router]\ntransit = hub\n" + "".join(
    f"[broker {name}]\nhost = {name}.invalid\nurl = mqtt://{name}.invalid\n{rest}\n" for name, rest in {
        "hub": "",
        "mill": "peers = hub, rival\nlabel.role = factory\nprivate = telemetry/recipes/#",
        "rival": "peers = hub, yard\nlabel.role = factory",
        "yard": "label.role = factory"}.items()) + """
[flow telemetry]
from = mill, rival
to = hub
topics = telemetry/#
except = telemetry/debug/#
add_prefix = site/{from}/
[flow commands]
from = hub
to = role=factory
topics = site/{to}/cmd/#
strip_prefix = site/{to}/
max_age = 30s
"""


@pytest.fixture
def company(start_aggregator):
    aggregator = start_aggregator(MESH)
    for near, delays in {"hub": dict(mill=30, rival=5), "mill": dict(hub=30, rival=5),
                         "rival": dict(hub=5, mill=5, yard=1), "yard": dict(rival=1)}.items():
        aggregator.report(near, *({"to": far, "rtt_ms": ms} for far, ms in delays.items()),
                          interval_ms=600000)
    wait_for(lambda: aggregator.get("/api/v1/why", to="hub", **{"from": "mill"}).xml.xpath("path/@cost"),
             "routes")
    return aggregator


def tell(aggregator, broker, children="", started=1, interval=600000):
    status = f'<router broker="{broker}" started_ms="{started}" interval_ms="{interval}">{children}</router>'
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204


def flow(aggregator, name, **options):
    flows = aggregator.get("/api/v1/flows", format="json", **options).json["flows"]
    return next(each for each in flows if each["name"] == name)


def test_a_flow_has_a_rate_only_while_one_run_of_its_router_reports(company):
    sent = 0

    def send_more():
        nonlocal sent
        sent += 10
        tell(company, "mill", f'<flow name="telemetry" sent="{sent}" sent_bytes="{sent * 100}"/>')
        return flow(company, "telemetry").get("sent_per_s")

    wait_for(send_more, "a rate")
    telemetry = flow(company, "telemetry")
    assert telemetry["sent"] == sent and "received_per_s" not in telemetry
    assert telemetry["sent_bytes_per_s"] == pytest.approx(100 * telemetry["sent_per_s"], rel=0.01)
    assert telemetry["state"] == "unknown" and "hub does not report" in telemetry["trouble"]
    assert f'kbn_flow_sent_total{{broker="mill",flow="telemetry"}} {sent}\n' in company.get("/metrics").text
    row, = csv.DictReader(io.StringIO(company.get("/flows", q="mill -> hub", format="csv").text))
    assert (row["add_prefix"], float(row["sent_per_s"])) == ("site/{from}/", telemetry["sent_per_s"])
    assert "telemetry/debug/#" in page(company, "/broker", name="mill").text_content()

    def restarted():
        tell(company, "mill", '<flow name="telemetry" sent="1000000"/>', started=2, interval=100)
        return flow(company, "telemetry")

    assert "sent_per_s" not in restarted()
    assert wait_for(lambda: "sent_per_s" in (now := restarted()) and now, "a new rate")["sent_per_s"] == 0
    wait_for(lambda: "mill does not report" in flow(company, "telemetry", broker="mill").get("trouble", ""),
             "the silence")
    assert "sent_per_s" not in flow(company, "telemetry")


def test_a_flow_without_a_path_is_down_and_names_only_the_sites_that_an_account_sees(company):
    commands = flow(company, "commands")
    assert commands["state"] == "down"
    assert "No path through sites with transit leads from hub to yard." in commands["trouble"]
    of_hub = flow(company, "commands", token=make_token(company, "hub", "viewer", brokers="hub"))
    assert "from hub to a hidden site." in of_hub["trouble"] and of_hub["destinations"] == []
    of_mill = flow(company, "commands", token=make_token(company, "mill", "viewer", brokers="mill"))
    assert of_mill["state"] != "down" and of_mill["destinations"] == [{"site": "mill"}]


def test_the_portal_says_where_a_message_would_go_and_keeps_the_form_after_an_error(company):
    def ask(**fields):
        rows = company.get(f"/deliveries?{form(**fields)}&format=xml").xml.iter("delivery")
        return {row.get("to"): row.get("why_not") or row.get("arrives_as") for row in rows}

    answers = ask(from_=" Mill", topic="telemetry/x")
    assert answers["hub"] == "site/mill/telemetry/x" and 'rival is not in its "to"' in answers["rival"]
    assert ask(from_="mill", to="hub", topic="telemetry/recipes/1") == {"hub": "the topic is private at mill"}
    for fields, words in (dict(topic="a/#"), "without wildcards"), (dict(to="mil"), 'did you mean "mill"'):
        html = page(company, "/deliveries", **fields)
        assert words in html.text_content() and fields.items() <= dict(html.forms[0].fields).items()
        assert company.get("/deliveries", format="csv", **fields).status in (400, 404)


def test_a_route_and_a_pin_name_the_site_that_lacks_transit(company):
    lines = company.kbnctl("routes", "--why", "mill", "hub").stdout.splitlines()
    assert "mill > rival > hub" in lines[-1] and "rival has no transit in the mesh file" in lines[-1]
    assert "rival has no transit" in page(company, "/map?from=hub&to=yard").text_content()
    for pin, cause in [(dict(to="hub", next="rival"), "rival has no transit in the mesh file"),
                       (dict(to="yard", next="hub"), "crosses a site that has no transit")]:
        answer = company.request("POST", "/api/v1/overrides", form(kind="pin", from_="mill", **pin))
        assert answer.status == 400 and cause in answer.text
