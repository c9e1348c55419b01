"""The pages, as a browser without JavaScript gets them."""
import csv
import io
import itertools
import math
import select
import socket
from urllib.parse import parse_qs, urlencode, urljoin, urlsplit

import lxml.html
import pytest

from harness import report, shared_data, wait_for
from web import endpoints, form, make_token, page, submit

MARKUP = '''<script>"'&amp;<!--é&{x}</title></textarea><img src=x> '''
FORMULA = "=cmd|' /C calc'!A0"


def stylesheet(body, before=""):
    return ('<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">'
            f'{before}<xsl:template match="/" name="self">{body}</xsl:template></xsl:stylesheet>')


def page_paths(aggregator):
    return [path for method, path, _ in endpoints(aggregator)
            if method == "GET" and not path.startswith(("/api/", "/assets/", "/metrics", "/healthz"))]


def rows(html, table):
    return [[cell.text_content().strip() for cell in row]
            for row in html.xpath(f"//table[@class='of-{table}']/tbody/tr")]


def places(aggregator):
    nodes = aggregator.get("/map", format="xml").xml.iter("node")
    return {node.get("name"): (int(node.get("x")), int(node.get("y"))) for node in nodes}


def test_names_and_summaries_stay_text_on_every_page(aggregator):
    name, far = MARKUP + "a", "javascript:alert(1)"
    submit(aggregator, "/api/v1/rules", name=name.strip(), when="//link[@rtt_ms > 1]",
           summary="{@to} <b>{@from}")
    aggregator.report(name, {"to": far, "rtt_ms": 5, "x_n": 1}, {"to": far, "name": name, "rtt_ms": 9},
                      {"to": name + "2", "state": "down", "reason": name})
    aggregator.report(far, {"to": name, "rtt_ms": 5})
    assert far in aggregator.routes(name)
    submit(aggregator, "/api/v1/overrides", kind="pin", from_=name, to=far, next=far, comment=name)
    token = make_token(aggregator, name, "admin")
    submit(aggregator, "/api/v1/users", name=name, role="viewer", brokers=name, password="long enough")
    submit(aggregator, "/portlets", name=name, xpath="//link", stylesheet=stylesheet(
        '<xsl:value-of select="//@from" disable-output-escaping="yes"/><script>x</script>'
        '<a href="{//@to}" onclick="x" style="x">here</a><a href="\\\\elsewhere">there</a>'))
    for portlet in [{"portlet": "custom", "title": name}, {"portlet": "query", "xpath": "//*", "title": name},
                    {"portlet": "chart", "from": name, "to": far}]:
        submit(aggregator, "/arrange", token=token, **portlet)

    for path in page_paths(aggregator):
        shown = False
        for question in [{}, {
                "from": name,
                "to": far
        }, {
                "name": name
        }, {
                "q": name
        }, {
                "xpath": "//*",
                "next": name
        }, {
                "draft": "on",
                "when": name,
                "summary": name
        }]:
            answer = aggregator.get(f"{path}?{urlencode(question)}", token=token)
            html = lxml.html.fromstring(answer.text)
            assert "could not be shown" not in answer.text
            assert [script.get("src") for script in html.iter("script")] == ["assets/portal.js"], path
            assert not html.xpath("//img | //comment() | //@onclick | //@style"), path
            for address in html.xpath("//@href | //@src | //@action"):
                assert not urlsplit(address).scheme and address[0] not in "/\\", (path, address)
            shown |= answer.status == 200 and any(
                name in text for text in html.xpath("//main//text() | //main//@value"))
        assert shown, f"{path} never showed the name"
    addresses = page(aggregator, "/links").xpath("//td/a/@href")
    assert {parse_qs(urlsplit(address).query)["from"][0] for address in addresses} == {name, far}


def test_tables_sort_filter_page_and_export(aggregator):
    aggregator.report("hub", *({"to": f"site-{i}", "rtt_ms": i * 7 % 250} for i in range(250)),
                      {"to": FORMULA, "state": "down"})
    first = rows(page(aggregator, "/links"), "links")
    assert len(first) == 100 and first[0][:3] == ["down", "hub", FORMULA], "trouble comes first"
    html, delays = page(aggregator, "/links", sort="-rtt_ms"), []
    while True:
        delays += [row[4] for row in rows(html, "links")]
        if not (following := html.xpath("//a[@rel='next']/@href")):
            break
        html = page(aggregator, "/" + following[0])
    assert delays[-1] == "" and [float(delay) for delay in delays[:-1]] == list(range(249, -1, -1))
    filtered = page(aggregator, "/links", q="SITE-2", sort="to")
    assert [row[2] for row in rows(filtered, "links")][:3] == ["site-2", "site-20", "site-21"]
    assert aggregator.get("/" + filtered.xpath("//a[.='CSV']/@href")[0]).text.count("\n") == 1 + 61
    exported = list(
        csv.DictReader(io.StringIO(aggregator.get("/links", format="csv").body.decode("utf-8-sig"))))
    assert len(exported) == 251 and exported[0]["to"] == "'" + FORMULA
    assert aggregator.get("/links", sort="colour").status == 400


def test_the_matrix_shows_each_direction_apart(aggregator):
    aggregator.report("a", {"to": "b", "jitter_ms": 9, "jitter_out_ms": 9})
    aggregator.report("b", {"to": "a", "jitter_ms": 9, "jitter_out_ms": 0.1})
    cells = page(aggregator, "/matrix", metric="jitter_out_ms").xpath("//table//td/a")
    assert [(cell.get("href"), cell.text, cell.getparent().get("class")) for cell in cells] == [
        ("link?from=a&to=b", "9.0", "shade-5"), ("link?from=b&to=a", "0.10", "shade-1")]


def test_the_map_explains_a_route_and_follows_coordinates(start_aggregator):
    sites = {"fiji": (-18, 178), "samoa": (-14, -172), "auckland": (-37, 175)}
    aggregator = start_aggregator("".join(
        f"[broker {name}]\nhost = 127.0.0.1\nlabel.latitude = {north}\nlabel.longitude = {east}\n"
        for name, (north, east) in sites.items()))
    aggregator.report("auckland", {"to": "fiji", "rtt_ms": 30}, {"to": "samoa", "rtt_ms": 100})
    aggregator.report("fiji", {"to": "samoa", "rtt_ms": 20})
    at = places(aggregator)
    assert at["auckland"][0] < at["fiji"][0] < at["samoa"][0], "the date line does not cut the map"
    assert at["samoa"][1] < at["fiji"][1] < at["auckland"][1]

    def explained():
        html = page(aggregator, "/map", from_="auckland", to="samoa")
        return [" ".join(row.text_content().split()) for row in html.xpath("//section[2]//tr")]
    chosen, runner_up = explained()
    assert "fiji" in chosen and "50.0 ms" in chosen and "It costs 50.0 ms more" in runner_up
    submit(aggregator, "/api/v1/overrides", kind="drain", from_="fiji")
    chosen, runner_up = explained()
    assert "fiji" not in chosen and "avoid" in runner_up


def test_a_map_of_197_brokers_is_readable_and_stays_put(aggregator):
    with open(shared_data("topologies", "cogentco.csv"), encoding="utf-8") as file:
        links = sorted(csv.DictReader(file), key=lambda link: link["from"])
    reports = [report(name, *({"to": link["to"], "rtt_ms": link["rtt_ms"]} for link in own))
               for name, own in itertools.groupby(links, lambda link: link["from"])]
    assert aggregator.post_report(f"<reports>{''.join(reports)}</reports>").status == 204
    at = places(aggregator)
    assert len(at) == 197 and min(math.dist(a, b) for a, b in itertools.combinations(at.values(), 2)) > 20
    assert aggregator.get("/map", format="xml").xml.xpath("count(//label[@fits='true'])") > 170
    aggregator.report(links[0]["from"], {"to": links[0]["to"], "state": "down"}, partial="true")
    aggregator.process.stop()
    aggregator.start()
    assert places(aggregator) == at


def test_every_page_stays_small_at_16000_links(aggregator):
    def links(i):
        return ({
            "to": f"broker-{(i + step) % 1000}",
            "rtt_ms": 10 + step,
            "state": "down" if step == 1 else "up"
        } for step in range(1, 17))
    reports = "".join(report(f"broker-{i}", *links(i)) for i in range(1000))
    assert aggregator.post_report(f"<reports>{reports}</reports>").status == 204
    wait_for(lambda: aggregator.get("/incident").status == 200, "an incident")
    questions = {"/link": {"from": "broker-1", "to": "broker-3"}, "/broker": {"name": "broker-1"}}
    for path in page_paths(aggregator):
        answer = aggregator.get(f"{path}?{urlencode(questions.get(path, {}))}")
        assert answer.status == 200 and len(answer.body) < 500_000, path
    assert "1–100 of 16,000" in page(aggregator, "/links").text_content()
    assert aggregator.get("/links", format="csv").text.count("\n") == 1 + 16000


def test_drains_can_be_lifted_in_a_network_too_large_to_count_their_routes(aggregator):
    aggregator.report("hub", *({"to": f"site-{i}", "rtt_ms": 5} for i in range(1800)))
    for i in range(5):
        submit(aggregator, "/api/v1/overrides", kind="drain", from_="hub", to=f"site-{i}")
    html = page(aggregator, "/overrides")
    assert ["too large" in each.text_content() for each in html.find_class("effect")] == [
        False, False, False, True, True]
    assert len(html.xpath("//button[.='Lift']")) == 5
    assert "too large" in page(aggregator, "/act", do="drain", from_="hub").text_content()


def test_a_portlet_reaches_no_file_or_socket_and_cannot_hang_the_server(aggregator, tmp_path):
    aggregator.report("a", *({"to": f"b{i}"} for i in range(100)))
    private, written = tmp_path / "private.xsl", tmp_path / "written"
    private.write_text(stylesheet("hidden words"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/x"
        for source in [stylesheet(f"<xsl:value-of select=\"document('{private}')\"/>"),
                       stylesheet(f"<xsl:value-of select=\"document('{url}')\"/>"),
                       stylesheet("<xsl:apply-imports/>", f'<xsl:import href="{private}"/>'),
                       stylesheet(f'<xsl:document href="{written}">x</xsl:document>').replace("1.0", "1.1"),
                       f'<!DOCTYPE x [<!ENTITY e SYSTEM "{private}">]>' + stylesheet("&e;"),
                       stylesheet('<xsl:call-template name="self"/>'),
                       stylesheet('<xsl:for-each select="//link">' * 6 + "</xsl:for-each>" * 6),
                       stylesheet("<unclosed>")]:
            answer = aggregator.request("POST", "/portlets", form(name="p", xpath="//link",
                                                                  stylesheet=source))
            assert answer.status == 400 and "hidden words" not in answer.text, source
        assert not select.select([listener], [], [], 0)[0] and not written.exists()

    submit(aggregator, "/portlets", name="p", xpath="//link",
           stylesheet=stylesheet('<p><b><xsl:value-of select="count(//link)"/></b> links</p>'))
    submit(aggregator, "/arrange", portlet="custom", title="p")
    assert page(aggregator, "/").xpath("//*[contains(@class, 'authored')]/p/b/text()") == ["100"]


def test_rules_and_overviews_outlive_a_restart(start_aggregator):
    aggregator = start_aggregator("[rule from-file]\nwhen = //link[@rtt_ms > 500]\n")
    assert "Add the first monitor" in page(aggregator, "/").text_content()
    aggregator.report("a", {"to": "b", "rtt_ms": 200})
    draft = page(aggregator, "/rule", draft="on", when="//link[rtt_ms > 100]")
    assert "@rtt_ms" in draft.xpath("string(//*[@class='problem'])")
    submit(aggregator, "/api/v1/rules", name="mine", when="//link[@rtt_ms\r\n> 100]", action="penalize 5ms")
    assert [alert["rule"] for alert in aggregator.alerts()] == ["mine"]
    assert aggregator.get("/api/v1/backtest", rule="mine").xml.get("episode_count") == "1"
    assert aggregator.request("POST", "/api/v1/rules", form(name="from-file", when="//link")).status == 400
    assert page(aggregator, "/rule", name="from-file").xpath("//fieldset[@disabled]")

    def overview(**options):
        return page(aggregator, "/", **options).xpath("//h2/text()")
    viewer = make_token(aggregator, "viewer", "viewer")
    submit(aggregator, "/arrange", change="remove", position=1)
    submit(aggregator, "/arrange", change="down", position=1)
    aggregator.process.kill()
    aggregator.start()
    assert overview() == ["Incidents", "What happened", "Map", "Worst links", "Matrix"]
    assert overview(token=viewer) == ["Incidents", "Alerts", "Map", "Matrix", "Worst links"]
    assert aggregator.get("/api/v1/rules").xml.xpath("rule[@origin='portal']/@action") == ["penalize 5ms"]
    submit(aggregator, "/api/v1/rules", "DELETE", name="mine")
    assert aggregator.alerts() == []


def test_the_console_selects_what_the_query_api_does(aggregator):
    aggregator.report("a", {"to": "b", "rtt_ms": 5}, {"to": "c", "rtt_ms": 50}, {"to": "d", "kind": "client"})
    aggregator.report("b", {"to": "a", "rtt_ms": 60, "x_n": 1})
    limited = make_token(aggregator, "limited", "viewer", brokers="b")
    for xpath in ["//link", "//link[@rtt_ms > 10]", "//broker[@state = 'up']", "//link[not(@x_n)]",
                  "//broker[@id = 'a']/link[@rtt_ms < 10]", "//link[2]", "//link[@rtt_ms > //link/@rtt_ms]"]:
        for token in (None, limited):
            shown = aggregator.get("/console", xpath=xpath, format="xml", token=token).xml
            queried = aggregator.get("/api/v1/query", xpath=xpath, token=token).xml
            assert shown.xpath("selection/match/*/@id") == queried.xpath("*/@id"), xpath


def exported(aggregator, path, **query):
    body = aggregator.get(path, format="csv", **query).body
    return list(csv.DictReader(io.StringIO(body.decode("utf-8-sig"))))


@pytest.mark.parametrize("when", ["//link[@rtt_ms > 150]", "//link[@rtt_ms > 150 * count(//link) div 2]"],
                         ids=["native", "background"])
def test_alerts_are_shown_filtered_sorted_and_exported_by_their_present_values(start_aggregator, when):
    aggregator = start_aggregator(f"[aggregator]\nstock_rules = off\n[rule slow]\nwhen = {when}\n"
                                  "clear = @rtt_ms < 100\nsummary = {@rtt_ms} ms to {@to}\n")

    def texts(**query):
        return [row[1] for row in rows(page(aggregator, "/alerts", **query), "alerts")]

    for to_b, to_c in (177, 188), (718, 120):
        aggregator.report("a", {"to": "b", "rtt_ms": to_b}, {"to": "c", "rtt_ms": to_c}, interval_ms=600000)
        wait_for(lambda: sorted(texts()) == sorted([f"{to_b} ms to b", f"{to_c} ms to c"]), "the values")
    assert texts(sort="summary") == ["120 ms to c", "718 ms to b"]
    assert texts(q="718") == ["718 ms to b"] and texts(q="177") == []
    assert [row["summary"] for row in exported(aggregator, "/alerts")] == texts()
    assert "718 ms to b" in page(aggregator, "/rules").text_content()
    assert sorted(alert["summary"] for alert in aggregator.alerts()) == ["177 ms to b", "188 ms to c"]

    aggregator.report("a", {"to": "b", "state": "unknown"}, partial="true", interval_ms=600000)
    wait_for(lambda: texts(q="began") == ["177 ms to bwhen it began"], "the first value")
    assert exported(aggregator, "/alerts", q="177")[0]["as_of"] == "when it began"


def test_a_patterns_alert_shows_its_latest_match(start_aggregator):
    aggregator = start_aggregator(
        "[aggregator]\nstock_rules = off\n[pattern lossy]\nsummary = it lost {?loss}%\n"
        "query = SELECT ?link ?loss FROM STREAM kbn:events [RANGE 5m] "
        "WHERE { ?event a kbn:LossBegan ; kbn:link ?link ; kbn:loss_pct ?loss }\n")
    for loss in 0, 5, 0, 40:
        aggregator.report("a", {"to": "b", "loss_pct": loss}, interval_ms=600000)
        wait_for(lambda: not loss or [row[1] for row in rows(page(aggregator, "/alerts"), "alerts")] == [
            f"it lost {loss}%latest match"], "the match")
    assert [alert["summary"] for alert in aggregator.alerts()] == ["it lost 5%"]


def test_filters_find_the_words_of_every_column(start_aggregator):
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n"
                                  "[rule slow]\nwhen = //link[@rtt_ms > 150]\n")
    aggregator.report("a", {"to": "west", "rtt_ms": 5}, {"to": "z", "rtt_ms": 900})
    aggregator.report("west", {"to": "north", "rtt_ms": 5})
    aggregator.report("north", {"to": "z", "rtt_ms": 5})
    for state in "up", "down", "up":
        aggregator.report("z", {"to": "a", "rtt_ms": 5, "state": state})
    assert [row[:2] for row in rows(page(aggregator, "/links", q="coming back"), "links")] == [
        ["coming back", "z"]]
    make_token(aggregator, "guest", "viewer", brokers="north")
    for table, words, column, found in [("alerts", "through west", 2, ["slow"]),
                                        ("routes", "direct", 0, ["west"]),
                                        ("routes", "north", 0, ["north", "z"]),
                                        ("accounts", "north", 0, ["guest"])]:
        html = page(aggregator, f"/{table}", q=words, from_="a")
        assert [row[column] for row in rows(html, table)] == found


def test_a_mistyped_name_in_an_address_is_never_taken_for_good_news(aggregator):
    aggregator.report("dublin", {"to": "paris", "state": "down"})
    aggregator.report("paris", {"to": "dublin"})
    submit(aggregator, "/api/v1/rules", name="dead", when="//link[@state = 'down']")
    for address in "alerts?from=Dublin", "alerts?broker=Paris+", "alerts?rule=Dead", "links?to=Paris", \
            "timeline?broker=Paris":
        assert rows(page(aggregator, "/" + address), address.split("?")[0]), address
    assert "Subscriptions at paris" in page(aggregator, "/subscriptions", from_="Paris").text_content()
    for address in "alerts?from=dubln", "alerts?rule=deadd", "links?to=pariss", "subscriptions?from=dubln":
        answer = aggregator.get("/" + address)
        assert answer.status == 404 and "did you mean" in answer.text, address


def test_no_link_leads_to_the_page_of_a_forgotten_broker(aggregator):
    submit(aggregator, "/api/v1/rules", name="any", when="//link[@rtt_ms > 1]")
    aggregator.report("old", {"to": "new", "rtt_ms": 5})
    aggregator.report("new", {"to": "old", "rtt_ms": 5})
    aggregator.routes("old")
    submit(aggregator, "/api/v1/brokers", "DELETE", name="old")
    for path in "/timeline", "/link?from=old&to=new", "/link?from=new&to=old", "/broker?name=new", "/map", \
            "/matrix", "/routes", "/rule?draft=on&when=//broker[link/@rtt_ms>1]":
        for address in set(page(aggregator, path).xpath("//main//a/@href")):
            assert aggregator.get(urljoin("/", address)).status == 200, f"{path} leads to {address}"
