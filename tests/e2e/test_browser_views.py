"""Pages keep their reader's place, say what is so, follow the address, and suit every screen."""
import re
from urllib.parse import parse_qsl, urlsplit

import pytest
from selenium import webdriver

from harness import ROOT, report, wait_for
from subscribers import HOT, Subscriber, knowing, reading
from test_flows_in_portal import MESH as MESH_WITH_FLOWS
from web import make_token, submit

pytestmark = pytest.mark.xdist_group("browser views")
SLOW = ("[aggregator]\nstock_rules = off\n"
        "[rule slow]\nwhen = //link[@rtt_ms > 150]\naction = avoid\n"
        "summary = {@from} to {@to} takes {@rtt_ms} ms\n")
LONG = "a-broker-with-a-rather-long-name-in-the-western-region-"
AXE = ROOT / "build-tools/node_modules/axe-core/axe.min.js"
PAGES = ["", "map?from=dublin&to=paris", "matrix", "links", "link?from=dublin&to=paris", "brokers",
         "broker?name=dublin", "alerts", "overrides", "act?do=drain&from=london", "routes", "subscriptions",
         "kbn-table", "channels", "rules", "rule?name=mine&draft=on&when=//link", "timeline", "flows",
         "deliveries", "messages", "availability", "availability?by=from&month=this",
         "console?xpath=//link", "arrange", "portlets", "accounts", "account?kind=token", "profile",
         "incidents", "incident", "sign-in"]


def report_links(aggregator, near, **delays):
    aggregator.report(near, *({"to": far, "rtt_ms": ms} for far, ms in delays.items()), interval_ms=600000,
                      service="up", clients=12, messages_in_per_s=40.5, cpu_pct=7, service_problem="no login")


@pytest.fixture
def network(start_aggregator):
    aggregator = start_aggregator(SLOW)
    report_links(aggregator, "dublin", london=11, paris=17)
    report_links(aggregator, "london", dublin=11, paris=9)
    report_links(aggregator, "paris", dublin=17, london=9, rome=20)
    return aggregator


@pytest.fixture
def troubled(network):
    for router, rtt_ms in ("a", 17), ("b", 317):
        hops = ("<hop address='192.0.2.1' rtt_ms='1' balanced='true'/><hop/>"
                f"<hop address='2001:db8:1234:5678:9abc:def0:1234:{router}' rtt_ms='{rtt_ms}'/>"
                f"<hop address='192.0.2.9' rtt_ms='{rtt_ms}' loss_pct='0'/>")
        answer = network.post_report("<report broker='dublin' partial='true'><link to='paris' rtt_ms='17'>"
                                     f"<traceroute path_mtu='1500'>{hops}</traceroute></link></report>")
        assert answer.status == 204
    report_links(network, "dublin", london=11, paris=317)
    network.report("rome", {"to": "paris", "state": "down"}, interval_ms=600000)
    for end in "12":
        report_links(network, LONG + end, london=30)
    assert network.request("POST", "/api/v1/routers", f"""<router broker="london" interval_ms="600000">
        <queue to="{LONG}1" messages="500" bytes="56000" oldest_s="4100" state="no-route"/>
        <queue messages="3" bytes="300" oldest_s="2"/>
        <dead-letter-group origin="{LONG}2" count="4" first="2026-03-01T12:00:00Z" last="2026-03-01T13:00:00Z"
                           topic="plant/line-4/press/7/temperature" cause="Not authorized"/>
        <trace time="2026-03-01T12:00:00Z"><hop site="london" outcome="passed" wait_ms="1" delay_ms="4.5"/>
        <hop site="paris" outcome="link-down"/><hop site="rome"/></trace></router>""").status == 204
    submit(network, "/api/v1/rules", name="mine", when="//link[@state = 'down']", severity="critical")
    submit(network, "/api/v1/overrides", kind="drain", from_="paris", comment="a new switch, see the ticket")
    submit(network, "/api/v1/overrides", kind="pin", from_="london", to="paris", next="paris")
    return network


def ends(browser):
    names = browser.text(".of-links td.name").split("|")
    return sorted(f"{near}>{far}" for near, far in zip(names[::2], names[1::2]))


def test_focus_selection_scroll_and_typing_stay_with_their_row(start_aggregator, browser):
    aggregator = start_aggregator(SLOW)
    delays = {f"site-{i}": 200 + i for i in range(60)}
    report_links(aggregator, "hub", **delays)
    browser.emulate(width=1200)
    browser.enter(aggregator, "/alerts")
    browser.type("q", "half a wo")
    browser.run("const row = document.querySelectorAll('.of-alerts tbody tr')[40];"
                "row.scrollIntoView({block: 'center'}); row.querySelector('.act a').focus();"
                "getSelection().selectAllChildren(row.querySelector('.text a'))")

    def place():
        return browser.run("return [document.activeElement.href, String(getSelection()),"
                           "document.activeElement.getBoundingClientRect().top]")
    before = place()
    report_links(aggregator, "another", **{f"new-{i}": 300 for i in range(5)})
    browser.wait_for_text(".of-alerts", "new-4")
    assert place() == [*before[:2], pytest.approx(before[2], abs=2)]
    assert "takes" in before[1] and browser.value("q") == "half a wo"

    # Here the row itself moves, past the others.
    browser.open(f"{aggregator.url}/links?sort=-rtt_ms&from=hub")
    browser.run("const link = document.querySelector('td:nth-child(3) a[href$=site-30]'); link.focus();"
                "getSelection().selectAllChildren(link)")
    report_links(aggregator, "hub", **{**delays, "site-30": 999})
    browser.refresh_until(lambda: "site-30" in browser.text(".of-links tbody tr:first-child"), "a new order")
    address, selected, _ = place()
    assert address.endswith("site-30") and selected == "site-30"


def test_a_primary_button_is_readable_under_the_mouse(aggregator, browser):
    def luminance(colour):
        channels = [float(part) / (1 if "srgb" in colour else 255) for part in re.findall(r"[\d.]+", colour)]
        return sum(share * channel ** 2.2 for share, channel in zip((0.2126, 0.7152, 0.0722), channels))

    for path in "/rules", "/portlets":
        browser.enter(aggregator, path)
        webdriver.ActionChains(browser.driver, duration=0).move_to_element(browser.find(".primary")).perform()
        for scheme in "light", "dark":
            browser.emulate(scheme=scheme)
            dark, light = sorted(map(luminance, browser.run(
                "const style = getComputedStyle(document.querySelector('.primary:hover'));"
                "return [style.color, style.backgroundColor]")))
            assert (light + 0.05) / (dark + 0.05) > 4.5, (path, scheme)


def test_what_is_hidden_says_so_and_offers_nothing(network, browser):
    browser.enter(network, "/link?from=dublin&to=paris",
                  make_token(network, "one", "viewer", metrics="jitter_ms"))
    assert "Route" not in browser.text("main .button")
    browser.open(f"{network.url}/subscriptions")
    assert "Hidden from this account" in browser.text(".is-savings") and not browser.count(".is-savings dd")
    browser.enter(network, "/broker?name=dublin", make_token(network, "west", "operator", brokers="dublin"))
    assert "Links from other brokers are hidden" in browser.text(".is-links")
    browser.open(f"{network.url}/matrix")
    assert "Other brokers are hidden" in browser.text(".is-matrix")
    # Only the routes of other brokers can pass through dublin.
    browser.open(f"{network.url}/act?do=drain&from=dublin")
    assert "nothing moves" not in browser.text(".is-effect") and "may carry" in browser.text(".is-effect")
    browser.click(".primary")
    browser.wait_for_text(".of-overrides .effect", "may carry other brokers' routes")


def test_controls_follow_the_address(network, browser):
    def query():
        return dict(parse_qsl(urlsplit(browser.driver.current_url).query))

    browser.enter(network, "/links?sort=-rtt_ms")
    browser.type("q", "rome\n")
    browser.wait(lambda: ends(browser) == ["paris>rome"], "the filter")
    browser.click(".switch a:nth-child(2)")
    browser.wait(lambda: query() == {"q": "rome", "sort": "-rtt_ms", "trouble": "on"}, "all of the view")
    browser.driver.back()
    browser.driver.back()
    browser.wait(lambda: len(ends(browser)) == 7 and browser.value("q") == "", "rows and filter to agree")

    browser.open(f"{network.url}/timeline?sort=time&q=paris")
    browser.click("a[href$='range=6h']")
    browser.click("a[href*='range=6h'][href$='type=reroute']")
    browser.wait(lambda: query() == {"q": "paris", "sort": "time", "range": "6h", "type": "reroute"},
                 "all of it")

    browser.open(f"{network.url}/matrix")
    browser.mark_page()
    browser.type("metric", webdriver.Keys.DOWN)
    browser.wait(lambda: query() == {"metric": "rtt_min_ms"}, "the next metric")
    browser.wait(lambda: "Round trip in" not in browser.text(".aside"), "its values")
    assert not browser.was_reloaded() and browser.run("return document.activeElement.name") == "metric"
    browser.driver.back()
    browser.wait(lambda: browser.value("metric") == "rtt_ms" and "Round trip in" in browser.text(".aside"),
                 "Back")


def test_a_filter_goes_by_what_is_shown(network, browser):
    browser.enter(network, "/links")
    for words, rows in [("rome ", ["paris>rome"]), ("dublin paris", ["dublin>paris", "paris>dublin"]),
                        ("dublin → paris", ["dublin>paris"]), ("ro", ["paris>rome"])]:
        browser.open(f"{network.url}/links?q={words.replace(' ', '+')}")
        assert ends(browser) == rows


def test_the_timeline_is_in_order_and_whole(network, browser):
    report_links(network, "paris", dublin=17, london=9, **{f"town-{i}": 5 for i in range(8)})
    network.routes("dublin")
    report_links(network, "dublin", london=11, paris=317)
    browser.enter(network, "/timeline?sort=time")
    browser.wait_for_text(".of-timeline", "through london")
    oldest_first = browser.text(".of-timeline .text").split("|")
    browser.open(f"{network.url}/timeline")
    assert browser.text(".of-timeline .text").split("|") == oldest_first[::-1]
    assert any("town-7 through london" in text for text in oldest_first)
    browser.open(f"{network.url}/broker?name=paris")
    assert "dublin to paris takes 317" in browser.text(".of-timeline")
    assert "dublin to paris takes 317" in browser.text(".of-alerts")


def test_values_and_ages_are_the_present_ones(network, browser):
    report_links(network, "dublin", london=11, paris=177)
    report_links(network, "dublin", london=11, paris=718)
    browser.enter(network, "/alerts")
    assert browser.text(".of-alerts .text") == "dublin to paris takes 718 ms"
    drain = submit(network, "/api/v1/overrides", kind="drain", from_="london").xml
    browser.open(f"{network.url}/broker?name=london")
    assert browser.find(".is-broker-facts .head time").get_attribute("datetime") == drain.get("since")


def test_the_matrix_shows_the_worse_link_and_a_chart_every_event(start_aggregator, browser):
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n"
                                  "[rule slow]\nwhen = //link[@rtt_ms > 150]\n")
    aggregator.report("x", {"to": "y", "jitter_ms": 1}, {"to": "y", "name": "lte", "jitter_ms": 45})
    browser.enter(aggregator, "/matrix?metric=jitter_ms")
    assert browser.text(".matrix td a") == "45.0"
    flaps = "".join(report("a", {"to": "b", "rtt_ms": 10 if i % 2 else 200}) for i in range(183))
    assert aggregator.post_report(f"<reports>{flaps}</reports>").status == 204
    browser.open(f"{aggregator.url}/link?from=a&to=b")
    events = browser.run("return [...document.querySelectorAll('.mark:not(.reroute)')]"
                         ".map((mark) => Number(mark.dataset.events || 1))")
    assert sum(events) == 183 and len(events) < 20


def test_the_first_advice_stays_until_something_reports(start_aggregator, browser):
    aggregator = start_aggregator("[broker east]\nhost = 127.0.0.1\n")
    browser.enter(aggregator, "/")
    assert browser.count(".steps li") == 3
    report_links(aggregator, "east", west=5)
    browser.refresh_until(lambda: not browser.count(".steps"), "the advice to go")


def cut_off(browser):
    return browser.run("""
        const all = (selector) => [...document.querySelectorAll(selector)];
        const width = document.documentElement.clientWidth;
        const overflows = (box) => box.scrollWidth > box.clientWidth + 1;
        const lines = (text) => {
          const range = new Range();
          range.selectNode(text);
          return range.getClientRects().length;
        };
        return [
          all(".facts dd").some((e) => /^[\\d,.]+$/.test(e.textContent) && lines(e.firstChild) > 1)
            && "a number is broken in two",
          overflows(document.documentElement) && "the page scrolls sideways",
          all(".scroll").filter(overflows).some((e) => getComputedStyle(e, "::before").content === "none")
            && "a box scrolls and does not say so",
          all("td, th").some((cell) => cell.textContent && !cell.checkVisibility() &&
                                       !cell.closest(".compact thead")) && "a column is hidden",
          all("td.name").some(overflows) && "a name is cut",
          all(".act button, .act a, .node circle").some((e) => e.getBoundingClientRect().right > width)
            && "an action or a site is out of sight",
        ].filter(Boolean)""")


def serious_violations(browser):
    if not AXE.exists():
        pytest.skip("axe-core is missing; scripts/setup browsers")
    browser.driver.set_script_timeout(120)
    # A hidden tab is not refreshed, so the page holds still.
    browser.run("Object.defineProperty(document, 'hidden', {value: true});"
                "document.dispatchEvent(new Event('visibilitychange'));" + AXE.read_text())
    found = []
    for scheme in "light", "dark":
        browser.emulate(width=browser.run("return innerWidth"), scheme=scheme)
        violations = browser.run("return axe.run({resultTypes: ['violations']}).then((r) => r.violations)")
        found += [f"{browser.driver.current_url}, {scheme}: {each['id']} {each['nodes'][0]}"
                  for each in violations if each["impact"] in ("serious", "critical")]
    return found


def test_on_a_phone_nothing_is_cut_off(troubled, browser):
    browser.emulate(width=390)
    browser.enter(troubled, "/")
    for path in PAGES:
        browser.open(f"{troubled.url}/{path}")
        assert cut_off(browser) == [], path
    browser.open(f"{troubled.url}/map")
    labels = browser.text(".node text:not(.shape)").split("|")
    assert len(set(labels)) == len(labels) == 6


def test_axe_finds_nothing_serious_on_any_page(troubled, browser):
    served = {row.get("path")[1:] for row in troubled.get("/api/v1").xml if row.get("method") == "GET"}
    assert {path for path in served if not re.match("api/|assets/|metrics|healthz", path)} == {
        path.split("?")[0] for path in PAGES}
    browser.enter(troubled, "/")
    found = []
    for path in PAGES:
        browser.open(f"{troubled.url}/{path}")
        found += serious_violations(browser)
    # submit() passes the script by, and so leads to the question and to the form that is given back.
    for path, form in ("overrides", ".act form"), ("account?kind=user", ".editor"):
        browser.open(f"{troubled.url}/{path}")
        browser.run("document.querySelector(arguments[0]).submit()", form)
        browser.find(".scripted .narrow form")
        found += serious_violations(browser)
    assert not found, "\n".join(found)


def test_subscriptions_channels_and_routers_suit_a_phone_and_each_role(sites, start_aggregator, browser):
    mesh = knowing(sites, "ab bc ac")
    mesh.aggregator = aggregator = start_aggregator()
    for near, delays in {"a": dict(b=100, c=101), "b": dict(a=100, c=10), "c": dict(a=101, b=10)}.items():
        report_links(aggregator, near, **delays)
    mesh.start()
    for site in "bc":
        Subscriber(mesh, site).start(f"{site}/hot", HOT)
    source = mesh.client("a")
    channel, = wait_for(lambda: source.publish("plant/t", reading("Temperature_Sensor", 40))
                        or aggregator.get("/channels", format="xml").xml.xpath("//channel/@name"),
                        "a channel")
    browser.emulate(width=390)
    browser.enter(aggregator, "/")
    for path in "subscriptions", "kbn-table", "channels", f"map?channel={channel}", "broker?name=b":
        browser.open(f"{aggregator.url}/{path}")
        assert HOT in browser.text("td") and cut_off(browser) == [], path
        assert serious_violations(browser) == []

    browser.open(f"{aggregator.url}/subscriptions?from=a")
    assert browser.text(".is-subscriptions .empty") == "No client of a has a subscription."
    browser.enter(aggregator, "/kbn-table", make_token(aggregator, "guest", "viewer", brokers="a"))
    assert "Subscriptions at other brokers are hidden" in browser.text(".is-kbn-table .empty")


def test_flows_suit_a_phone_and_lead_to_where_a_message_would_go(start_aggregator, browser):
    browser.emulate(width=390)
    browser.enter(start_aggregator(MESH_WITH_FLOWS), "/flows")
    assert "No path" in browser.text("tbody tr") and cut_off(browser) == []
    assert serious_violations(browser) == []
    browser.find("[name=topic]").send_keys("telemetry/x", webdriver.Keys.ENTER)
    browser.wait_for_text(".of-deliveries", "site/mill/telemetry/x")
    assert cut_off(browser) == [] and serious_violations(browser) == []


def test_the_focus_stays_near_a_row_that_goes_and_each_action_names_its_row(troubled, browser):
    def focus():
        return browser.run("return [document.activeElement.tagName, document.activeElement.textContent]")

    browser.enter(troubled, "/arrange")
    browser.find("[aria-label='Move Map up']").send_keys(webdriver.Keys.ENTER)
    browser.wait(lambda: browser.text(".portlets b").startswith("Map") and not browser.count(".sending"),
                 "the move")
    assert focus()[0] == "LI" and focus()[1].startswith("Map")
    # The focus goes to the next row and not to its button, so a second Enter does nothing.
    browser.find("[aria-label='Remove Map']").send_keys(webdriver.Keys.ENTER)
    browser.wait_for_text("#said", "Map is removed")
    assert focus()[0] == "LI" and focus()[1].startswith("Alerts")

    make_token(troubled, "one", "viewer")
    make_token(troubled, "two", "viewer")
    for path in "alerts", "accounts", "map?from=dublin&to=paris":
        browser.open(f"{troubled.url}/{path}")
        names = browser.run("return [...document.querySelectorAll('.act .button, .act button')]"
                            ".map((e) => e.ariaLabel || e.textContent)")
        assert len(set(names)) == len(names) > 1, names


def test_a_slip_or_a_switch_keeps_the_view(network, browser):
    browser.enter(network, "/timeline")
    browser.click(".range summary")
    browser.fill(start="yesterday\n")
    browser.wait_for_text("label:has([name=start]) .refusal", "is not a time")

    browser.open(f"{network.url}/map?around=rome")
    browser.mark_page()
    browser.click(".controls button")
    browser.wait(browser.was_reloaded, "the next view")
    browser.wait_for_text(".is-map .aside", "around rome")
    browser.open(f"{network.url}/map?from=paris&to=paris")
    assert "the same broker" in browser.text(".is-explanation") and not browser.count(".problem")

    browser.open(f"{network.url}/act?do=silence&from=dublin&for=3h&comment=works")
    browser.click(".switch a[href*=drain]")
    browser.wait_for_text(".primary", "drain")
    assert [browser.value(name) for name in ("from", "for", "comment")] == ["dublin", "3h", "works"]

    browser.open(f"{network.url}/broker?name=london")
    for near in "dublin", "paris":
        report_links(network, near, rome=5)
    submit(network, "/api/v1/brokers", "DELETE", name="london")
    browser.wait_for_text("#stale", 'here is no broker "london"')
