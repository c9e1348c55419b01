"""Who may do what, and what each may learn."""
import re
from urllib.parse import urlencode

import lxml.html
import pytest

from harness import BIN, Aggregator, read_events, report, wait_for
from web import Visitor, endpoints, form, make_token, page, submit

# Whatever a limited reader must not learn holds "secret", or the digits 76543.
MESH = """
[router]
transit = none
[flow up]
from = mine, secret-site
to = neighbour
topics = up/#
[flow secret-flow]
from = secret-site
to = neighbour
topics = secret/#
[broker secret-site]
host = secret.invalid
url = mqtt://secret.invalid
topics = secret-wish/#
[broker mine]
host = 127.0.0.1
url = mqtt://127.0.0.1:1
peers = neighbour
[broker neighbour]
host = 127.0.0.1
url = mqtt://127.0.0.1:2
label.region = secret-region
[rule secret-rule]
when = //link[@from = 'secret-one' and @loss_pct > 5]
summary = {@from} loses {@loss_pct}
[rule secret-lossy]
when = //link[@loss_pct > 50]
[rule slow]
when = //link[@rtt_ms > 10]
"""
SECRET_NUMBER = r"76,?543|76\.5"
ALLOWED = {
    "anyone": {None, "broker", "viewer", "operator", "admin"},
    "any": {"broker", "viewer", "operator", "admin"},
    "broker": {"broker", "admin"},
    "viewer": {"viewer", "operator", "admin"},
    "operator": {"operator", "admin"},
    "admin": {"admin"},
    "peer": set(),
}
# Everything that a route might take, so that a new one is tried with it too.
QUESTIONS = [{}, {
    "from": "mine",
    "to": "neighbour"
}, {
    "name": "mine"
}, {
    "name": "slow"
}, {
    "from": "mine"
}, {
    "to": "mine"
}, {
    "around": "mine"
}, {
    "kind": "client",
    "clients": "true"
}, {
    "xpath": "/"
}, {
    "xpath": "//@*"
}, {
    "draft": "on",
    "when": "//link[@rtt_ms > 0]",
    "summary": "{@rtt_ms} {@loss_pct} {@x_depth} {../@region}"
}, {
    "metric": "loss_pct"
}, {
    "metric": "cost"
}, {
    "sort": "-loss_pct"
}, {
    "from": "mine",
    "to": "neighbour",
    "step": "1s"
}, ]


@pytest.fixture
def network(start_aggregator):
    aggregator = start_aggregator(MESH)
    aggregator.start_of_events = first_position(aggregator)
    aggregator.report("mine", {"to": "neighbour", "rtt_ms": 12, "loss_pct": 0})
    aggregator.report("neighbour", {"to": "mine", "rtt_ms": 13}, {"to": "secret-client", "kind": "client"})
    aggregator.report("secret-one", {"to": "mine", "rtt_ms": 14, "loss_pct": 76.543, "x_depth": 76543},
                      {"to": "secret-two", "state": "down", "jitter_ms": 76543})
    status = '<router broker="secret-one" interval_ms="3600000" accepted="76543">' \
        '<link to="mine" resent="76543"/></router>'
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    status = '<router broker="mine" interval_ms="3600000" denied="1"><flow name="up" sent="1"/>' \
        '<flow name="topics of secret-site" sent="76543"/><flow name="secret-unknown" sent="1"/>' \
        '<trouble name="denied" cause="secret-site has sent a message on secret/x"/></router>'
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    submit(aggregator, "/api/v1/overrides", kind="silence", from_="secret-one", rule="secret-rule")
    submit(
        aggregator, "/portlets", name="All", xpath="//link",
        stylesheet='<p xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">'
        '<xsl:for-each select="//@*"><xsl:value-of select="concat(., \' \')"/></xsl:for-each></p>')
    return aggregator


def first_position(aggregator):
    with aggregator.open("GET", "/api/v1/events") as stream:
        return next(line for line in stream if line.startswith(b"id: "))[4:].strip().decode()


def all_events(aggregator, token):
    """Up to a last one that everybody sees."""
    submit(aggregator, "/api/v1/overrides", kind="drain", from_="mine", comment="the end")
    told = []
    for _, _, event in aggregator.events(token=token, actions="true",
                                         headers={"Last-Event-ID": aggregator.start_of_events}):
        told.append(str(event))
        if "the end" in told[-1]:
            return " ".join(told)


def without_chance(text):
    """Takes out ids, times and coordinates, in which any digits occur."""
    names = r"d|x\d?|y\d?|cx|cy|duration_ms|firing_ms|up_s|unknown_s|unknown_pct|lasted|lasted_s"
    return re.sub(rf'[0-9a-f-]{{12,}}|T[\d:.]+Z| ({names})="[^"]*"|\b\d+:', "", text)


def everything_shown(aggregator, token):
    """Yields each answer of each route that reads."""
    submit(aggregator, "/arrange", token=token, portlet="custom", title="All")
    submit(aggregator, "/arrange", token=token, portlet="query", xpath="//link")
    submit(aggregator, "/arrange", token=token, portlet="chart", from_="mine", to="neighbour",
           metric="loss_pct")
    for method, path, role in endpoints(aggregator):
        if method != "GET" or role in ("anyone", "admin"):
            continue
        targets = [f"{path}?{urlencode(question)}" for question in QUESTIONS]
        seen = set()
        for target in targets if path != "/api/v1/events" else [path]:
            texts = [all_events(aggregator, token)] if target == path else [
                aggregator.get(target + media, token=token).text
                for media in ("", "&format=xml", "&format=csv")
            ]
            for text in texts:
                text = without_chance(text)
                if text not in seen:
                    seen.add(text)
                    yield target, text


def test_each_route_admits_its_roles_and_no_others(network):
    tokens = {None: "", **{role: make_token(network, f"a {role}", role) for role in ALLOWED["any"]}}
    table = endpoints(network)
    assert {path for _, path, least in table if least == "anyone" and not path.startswith("/assets/")} == {
        "/healthz", "/sign-in"}
    assert {path for method, path, least in table if method != "GET" and "viewer" in ALLOWED[least]} == {
        "/sign-in", "/sign-out", "/arrange", "/api/v1/users/password"}
    assert {path for _, path, least in table if least in ("any", "broker")} == {
        "/api/v1", "/api/v1/reports", "/api/v1/routes", "/api/v1/map", "/api/v1/routers", "/api/v1/demand",
        "/api/v1/events", "/sign-out"}
    for method, path, least in table:
        for role, token in tokens.items():
            with network.open(method, path, None if method == "GET" else b"", token=token) as answer:
                if role in ALLOWED[least]:
                    assert answer.status in (200, 400), (method, path, role)
                else:
                    assert answer.status == (403 if role else 401), (method, path, role)


def test_a_routers_troubles_name_no_other_site_to_a_limited_account(start_aggregator):
    aggregator = start_aggregator(MESH + "".join(
        f"[rule own-{name}]\nwhen = //broker[@router_trouble]\nsummary = {{@router_{name}}}\n"
        for name in ("problem", "cause_cut_off", "cause_single_paths")))
    aggregator.start_of_events = first_position(aggregator)
    aggregator.report("mine", {"to": "neighbour", "rtt_ms": 12})
    names = "unreachable", "overflowed", "refused", "malformed", "echoes", "single_paths"
    causes = {"broker_down": "a wrong password", "disk_failing": "it is full",
              **{name: f"{name} at secret-site" for name in names}}
    status = '<router broker="mine" interval_ms="3600000" {}>{}</router>'.format(
        " ".join(f'{name}="1"' for name in causes),
        "".join(f'<trouble name="{name}" cause="{cause}"/>' for name, cause in causes.items()))
    assert aggregator.request("POST", "/api/v1/routers", status).status == 204
    token = make_token(aggregator, "limited", "operator", brokers="mine")
    for path in "/api/v1/alerts", "/api/v1/routers":
        assert all(f"{name} at secret-site" in aggregator.get(path).text for name in names)
    shown = [aggregator.get(path, token=token).text for path in (
        "/", "/alerts", "/broker?name=mine", "/api/v1/alerts", "/api/v1/routers", "/api/v1/query?xpath=/")]
    for text in [*shown, all_events(aggregator, token)]:
        assert "secret" not in text
    assert "a wrong password" in shown[2] and "cannot write to its disk: it is full" in shown[3]
    for name in "problem", "cause_cut_off", "cause_overflow":
        guess = f"//broker[contains(@router_{name}, 'secret')]"
        assert page(aggregator, "/console", xpath=guess).xpath("//tbody/tr")
        assert not page(aggregator, "/console", xpath=guess, token=token).xpath("//tbody/tr")


def test_an_operator_of_one_broker_learns_nothing_of_the_others(network):
    token = make_token(network, "limited", "operator", brokers="mine")
    for target, text in everything_shown(network, token):
        assert not re.search("secret|" + SECRET_NUMBER, text), f"{target}\n{text}"
    assert "secret-one" in page(network,
                                "/").text_content(), "what was rendered for one is not shown to another"
    assert "secret" not in page(network, "/", token=token).text_content()
    assert network.get("/api/v1/query", xpath="count(//broker | //link)", token=token).xml.text == "2"
    status = network.get("/api/v1/status", token=token).xml
    assert [status.get(name)
            for name in ("brokers", "links", "links_down", "alerts_firing")] == ["1", "1", "0", "2"]
    guess = "//broker[contains(@router_cause_denied, 'sent')]"
    assert page(network, "/console", xpath=guess).xpath("//tbody/tr")
    assert not page(network, "/console", xpath=guess, token=token).xpath("//tbody/tr")
    assert "secret-site has sent" in network.get("/api/v1/alerts").text
    assert network.get("/api/v1/flows", token=token).xml.xpath("flow/@name") == ["up"]

    def answer_about(broker, method, path):
        fields = form(from_=broker, to="mine", around=broker, kind="drain" if method == "POST" else "",
                      name=broker if path == "/broker" else "")
        answer = network.request(method, f"{path}?{fields}&format=xml", token=token)
        return answer.status, without_chance(answer.text.replace(broker, "NAME"))
    for method, path, _ in endpoints(network):
        if path not in ("/", "/api/v1/events"):  # the first takes no names, and the second never ends
            for hidden in ("neighbour", "secret-one"):
                missing = answer_about("no-such-broker", method, path)
                answer = answer_about(hidden, method, path)
                assert answer == (missing[0], missing[1].replace(hidden, "NAME")), (method, path)

    def answer_naming(word, method, path):
        fields = form(kind="silence", from_="mine", rule=word, name=word) if "-" in word else form(
            draft="on", when=f"//broker[@{word}]", xpath=f"//broker[@{word}]")
        answer = network.request(method, f"{path}?{fields}&format=xml", token=token)
        return answer.status, without_chance(answer.text.replace(word, "NAME"))
    for method, path, _ in endpoints(network):
        if path not in ("/", "/api/v1/events"):
            for hidden, missing in [("secret-rule", "absent-rule"), ("region", "planet")]:
                assert answer_naming(hidden, method, path) == answer_naming(missing, method, path), path


def test_a_viewer_of_one_metric_learns_nothing_of_the_others(network):
    network.report("mine", {"to": "neighbour", "rtt_ms": 12, "loss_pct": 76.543, "x_depth": 76543})
    token = make_token(network, "limited", "viewer", metrics="rtt_ms")
    assert "secret-lossy" in network.get("/api/v1/alerts").text
    hidden_names = r'secret-(rule|lossy)|\b(cost|loss_pct|x_depth)="|_cost_|_loss_'
    for target, text in everything_shown(network, token):
        assert not re.search(f"{SECRET_NUMBER}|{hidden_names}", text), f"{target}\n{text}"
    assert network.get("/api/v1/query", xpath="count(//@loss_pct | //@cost)", token=token).xml.text == "0"
    assert {alert["rule"] for alert in network.alerts(token=token)} == {"slow", "link-down", "router-denied"}
    assert network.get("/api/v1/routes", from_="mine", token=token).status == 403


def test_a_broker_reports_and_reads_only_for_itself(network):
    token = make_token(network, "site", "broker", brokers=["mine", "also mine"])
    assert network.post_report(report("also mine"), token=token).status == 204
    assert network.post_report(f"<reports>{report('mine')}{report('neighbour')}</reports>",
                               token=token).status == 403
    assert network.request("POST", "/api/v1/routers", '<router broker="neighbour"/>',
                           token=token).status == 403
    assert list(network.routes("mine", token=token)) == ["neighbour"]
    assert network.get("/api/v1/routes", from_="neighbour", token=token).status == 404
    assert "secret" not in all_events(network, token)


def test_revocation_ends_streams_and_sessions_and_outlives_a_restart(aggregator):
    token = make_token(aggregator, "script", "viewer")
    submit(aggregator, "/api/v1/users", name="Zoë", role="operator", password="first password")
    by_token, user = Visitor(aggregator), Visitor(aggregator)
    assert by_token.sign_in(token=token).status == 303
    assert user.sign_in(name="Zoë", password="first password",
                        next="links?q=a").headers["Location"] == "./links?q=a"
    aggregator.process.stop()
    aggregator.start()
    assert b"first password" not in b"".join(path.read_bytes() for path in aggregator.data.iterdir())
    assert user.request("GET", "/").status == by_token.request("GET", "/").status == 200

    streams = [aggregator.events(token=token), read_events(user.open("GET", "/api/v1/events"))]
    submit(aggregator, "/api/v1/tokens", "DELETE", name="script")
    change = form(name="Zoë", password="second password", current_password="a wrong guess")
    assert user.request("POST", "/api/v1/users/password", change).status == 403
    change = form(name="Zoë", password="second password", current_password="first password")
    assert user.request("POST", "/api/v1/users/password", change).status == 200
    assert [list(stream) for stream in streams] == [[], []]
    assert aggregator.get("/api/v1/alerts", token=token).status == 401
    assert user.request("GET", "/links?q=a").headers["Location"] == "./sign-in?next=links%3Fq%3Da"
    assert by_token.request("GET", "/").status == 303

    assert user.sign_in(name="Zoë", password="second password",
                        next="//example.org").headers["Location"] == "./"
    stolen = user.cookie
    user.request("POST", "/sign-out")
    assert user.request("GET", "/", headers={"Cookie": stolen}).status == 303
    refusal = aggregator.request("DELETE", "/api/v1/tokens", name="admin")
    assert refusal.status == 400 and "last administrator" in refusal.text
    audit = aggregator.get("/timeline", type="action", format="xml").xml.xpath("//event/@what")
    assert audit[:2] == ["Zoë set the password of the user Zoë (operator)",
                         "admin removed the token script (viewer)"]


def test_sessions_expire_and_guesses_are_throttled(start_aggregator):
    aggregator = start_aggregator("[portal]\nsession_lifetime = 1s\n")
    visitor = Visitor(aggregator)
    assert "Max-Age=1; HttpOnly; SameSite=Lax" in visitor.sign_in(
        token=aggregator.token).headers["Set-Cookie"]
    wait_for(lambda: visitor.request("GET", "/").status == 303, "the session to end")

    assert visitor.sign_in(name="nobody", password="guess").status == 401
    statuses = [visitor.sign_in(token=f"guess {i}").status for i in range(20)]
    assert statuses[:9] == [401] * 9 and 429 in statuses
    refusal = wait_for(lambda: (answer := visitor.sign_in(token="guess")).status == 429 and answer,
                       "a refusal")
    assert 1 <= int(refusal.headers["Retry-After"]) <= 10


def test_another_site_cannot_act_through_a_browser(aggregator):
    visitor = Visitor(aggregator)
    visitor.sign_in(token=aggregator.token)
    for headers in [{"Origin": "http://example.org"}, {"Origin": "null"}, {"Origin": None},
                    {"Origin": aggregator.url + "0"}, {"Sec-Fetch-Site": "same-site"}]:
        assert visitor.request("POST", "/api/v1/tokens", form(name="x", role="admin"), headers).status == 403
        assert visitor.request("POST", "/api/v1/reports", report("a"), headers).status == 403
    assert visitor.request("POST", "/sign-in", form(token="x"), {
        "Sec-Fetch-Site": "cross-site"
    }).status == 403
    assert visitor.request("GET", "/api/v1/tokens?method=POST&name=x&role=admin").status == 200
    assert aggregator.get("/api/v1/tokens").xml.xpath("token/@name") == ["admin"]
    assert "default-src 'none'" in visitor.request("GET", "/").headers["Content-Security-Policy"]


def test_forms_work_without_a_script(aggregator):
    visitor = Visitor(aggregator)
    visitor.sign_in(token=aggregator.token)
    made = visitor.request("POST", "/api/v1/tokens", form(name="site", role="viewer",
                                                          brokers="a\r\nb, c\r\n"))
    html = lxml.html.fromstring(made.text)
    assert html.xpath("//base/@href") == ["../../"]
    assert aggregator.get("/api/v1/status", token=html.xpath("string(//pre)")).status == 200
    assert aggregator.get("/api/v1/tokens").xml[1].get("brokers") == 'a,"b, c"'
    back = {"return": "accounts"}
    again = visitor.request("POST", "/api/v1/tokens", form(name="site", role="viewer", **back))
    assert again.status == 400 and "already" in lxml.html.fromstring(again.text).xpath("string(//main)")
    for method, roles in [("PUT", ["admin", "operator"]), ("DELETE", ["admin"])]:
        answer = visitor.request("POST", f"/api/v1/tokens?method={method}",
                                 form(name="site", role="operator", **back))
        assert answer.headers["Location"] == "../../accounts"
        assert aggregator.get("/api/v1/tokens").xml.xpath("token/@role") == roles


def test_only_a_trusted_proxy_can_name_the_user(spawn, tmp_path):
    local = tmp_path / "local.conf"
    local.write_text("[portal]\ntrusted_proxies = 127.0.0.2\nuser_header = X-User\n")
    aggregator = Aggregator(lambda command: spawn([*command, "--local", local]), tmp_path / "aggregator")
    submit(aggregator, "/api/v1/users", name="known", role="operator")

    def status(user, path="/act"):
        return Visitor(aggregator, **{"X-User": user}).request("GET", path).status
    assert status("known") == 303
    local.write_text("[portal]\ntrusted_proxies = 127.0.0.0/8\nuser_header = X-User\n")
    aggregator.process.reload()
    wait_for(lambda: status("known") == 200, "the proxy to be trusted")
    assert status("stranger", "/") == 403
    local.write_text(local.read_text() + "default_role = viewer\n")
    aggregator.process.reload()
    wait_for(lambda: status("stranger", "/") == 200, "the default role")
    assert status("stranger") == 403
    assert Visitor(aggregator).sign_in(name="known", password="anything").status == 401


def test_a_lost_admin_token_can_be_replaced(aggregator, spawn):
    aggregator.process.stop()
    spawn([BIN / "kbn-aggregator", "--data", aggregator.data, "--listen", aggregator.address,
           "--new-admin-token"]).wait_for_log("listening on")
    assert aggregator.get("/api/v1/status").status == 401
    assert aggregator.get("/api/v1/tokens", token=aggregator.token_path.read_text().strip()).status == 200
