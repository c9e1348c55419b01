"""Each role follows every link and sends every form that it is offered, and meets no dead end."""
from urllib.parse import parse_qsl, urlencode, urljoin, urlsplit

import lxml.html
import pytest

from web import Visitor, endpoints, submit

PASSWORD = "a long password"
ROLES = {
    "admin": dict(role="admin"),
    "operator": dict(role="operator"),
    "viewer": dict(role="viewer"),
    "operator of one broker": dict(role="operator", brokers="dublin"),
    "viewer of one broker": dict(role="viewer", brokers="dublin"),
    "viewer of one metric": dict(role="viewer", metrics="jitter_ms"),
}
# What someone would type into a field that must not stay empty.
TYPED = {"name": "new", "from": "dublin", "to": "paris", "when": "//link", "xpath": "//link",
         "password": PASSWORD, "current_password": PASSWORD}
# Addresses that differ only in the values of these lead to the same kind of view.
ANY_VALUE = {"start", "end", "range", "sort", "page", "type", "metric", "month"}


@pytest.fixture
def network(start_aggregator):
    aggregator = start_aggregator("[rule slow]\nwhen = //link[@rtt_ms > 150]\naction = avoid\n"
                                  "[broker dublin]\nhost = 127.0.0.1\n")
    lasting = {"interval_ms": 600000}
    aggregator.report("dublin", {"to": "paris", "rtt_ms": 317, "jitter_ms": 3},
                      {"to": "london", "rtt_ms": 11}, {"to": "london", "name": "lte", "state": "down"},
                      {"to": "sensor", "kind": "client"}, **lasting)
    aggregator.report("london", {"to": "paris", "rtt_ms": 9}, {"to": "dublin", "rtt_ms": 11}, **lasting,
                      service="up", clients=12, cpu_pct=7, x_load=2, service_problem="no login")
    aggregator.report("paris", {"to": "dublin", "rtt_ms": 17}, **lasting)
    status = '<router broker="dublin" interval_ms="3600000" accepted="7"><link to="paris"/></router>'
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    submit(aggregator, "/api/v1/rules", name="mine", when="count(//link) > 1")
    submit(aggregator, "/api/v1/overrides", kind="drain", from_="london")
    submit(aggregator, "/api/v1/overrides", kind="pin", from_="dublin", to="london", next="london")
    submit(aggregator, "/portlets", name="Mine", xpath="//link",
           stylesheet='<p xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">words</p>')
    return aggregator


def kind_of(address):
    parts = urlsplit(address)
    return parts.path, frozenset((name, name not in ANY_VALUE and value)
                                 for name, value in parse_qsl(parts.query) if name not in ("sort", "page"))


def requests_of(html, address):
    """Yields (what it is, method, address, fields) for each button of each form."""
    for form in html.forms:
        fields = form.form_values()
        required = form.xpath(".//*[@required]/@name")
        fields += [(name, "") for name in required if name not in dict(fields)]
        typed = {**TYPED, "next": dict(fields).get("to") or TYPED["to"]}
        if dict(fields).get("from") == TYPED["to"] and not dict(fields).get("to"):
            typed["to"] = typed["next"] = TYPED["from"]
        fields = [(name, value or (typed[name] if name in required else "")) for name, value in fields]
        for button in form.xpath(".//button[not(@disabled)]"):
            target = urljoin(address, button.get("formaction") or form.get("action"))
            pressed = [(button.get("name"), button.get("value"))] if button.get("name") else []
            what = target, button.get("aria-label"), button.text_content()
            yield what, (button.get("formmethod") or form.method).upper(), target, urlencode(fields + pressed)


@pytest.mark.parametrize("role", ROLES)
def test_no_link_or_form_is_offered_in_vain(network, role):
    submit(network, "/api/v1/users", name="walker", password=PASSWORD, **ROLES[role])
    visitor = Visitor(network)
    assert visitor.sign_in(name="walker", password=PASSWORD).status == 303

    def read(address, source):
        answer = visitor.request("GET", address)
        assert answer.status == 200, f"{source} leads to {address}: {answer.text[-600:]}"
        assert answer.headers["Content-Type"].startswith("text/html"), f"{source} leads to raw {address}"
        html = lxml.html.fromstring(answer.text)
        problems = " ".join(html.xpath("//*[@class='problem']/text()"))
        assert "may not" not in problems and "not be shown" not in problems, address
        return html

    waiting, seen, changes = [("/", "the start")], {kind_of("/")}, []
    while waiting:
        address, source = waiting.pop(0)
        html = read(address, source)
        onward = [(urljoin(address, link.get("href")), link.get("download"))
                  for link in html.xpath("//a[@href][not(ancestor::*[@hidden])]")]
        for what, method, target, fields in requests_of(html, address):
            if method == "GET":
                onward.append((f"{target}?{fields}", None))
            else:
                changes.append((address, what))
        for target, download in onward:
            if kind_of(target) in seen:
                continue
            seen.add(kind_of(target))
            if download:
                assert visitor.request("GET", target).status == 200, f"{address} offers {target}"
            else:
                waiting.append((target, address))
    if role == "admin":
        pages = {path for method, path, _ in endpoints(network) if method == "GET"
                 and not path.startswith(("/api/", "/assets/", "/metrics", "/healthz", "/sign-in"))}
        assert pages <= {path for path, _ in seen}

    # What removes something goes last, and the walker's own account last of all.
    changes.sort(key=lambda change: ("DELETE" in change[1][0], "walker" in change[1][0]))
    sent = set()
    for address, wanted in changes:
        # A form is sent once, but that of a silence, drain or pin for each subject that leads to it.
        once = address if address.startswith("/act") else wanted
        if once in sent:
            continue
        sent.add(once)
        for what, method, target, fields in requests_of(read(address, "the first walk"), address):
            if what != wanted or method != "POST":
                continue
            answer = visitor.request("POST", target, fields)
            # A second override of one subject, or a second thing called "new", is asked about or refused.
            assert answer.status in (200, 303, 409) or (answer.status == 400 and any(
                words in answer.text for words in ("already", "cannot hold"))), (
                f"{address} offers {target}?{fields}: {answer.text[-500:]}")
            assert answer.status == 303 or answer.headers["Content-Type"].startswith("text/html")
            if "password" in target or "sign-out" in target:
                assert visitor.sign_in(name="walker", password=PASSWORD).status == 303
            break
