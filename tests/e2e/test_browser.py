"""The portal in Chromium and in Firefox, over each way to reach it."""
import subprocess
from urllib.parse import parse_qs, urlsplit

import pytest
from selenium import webdriver

from browsers import Browser, Firefox
from clusters import Member, start_all
from harness import BIN, Aggregator, free_port, wait_for
from web import proxy, submit

pytestmark = pytest.mark.xdist_group("browser")


def report_triangle(aggregator, direct_ms):
    aggregator.report("dublin", {"to": "paris", "rtt_ms": direct_ms}, {"to": "london", "rtt_ms": 11},
                      interval_ms=600000)
    aggregator.report("london", {"to": "paris", "rtt_ms": 9}, interval_ms=600000)


def test_an_operators_day(start_aggregator, browser):
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n"
                                  "[rule slow]\nwhen = //link[@rtt_ms > 150]\naction = avoid\n")
    submit(aggregator, "/api/v1/users", name="night shift", role="admin", password="a long password")
    report_triangle(aggregator, 17)
    browser.driver.get(aggregator.url)
    browser.type("name", "night shift")
    browser.type("password", "a long password\n")
    browser.wait_for_text("h1", "All links are well")

    browser.mark_page()
    report_triangle(aggregator, 317)
    browser.wait_for_text("h1", "1 alert firing")
    browser.wait_for_text(".response", "Routed through london")
    browser.find(".arrow.warning")
    assert not browser.was_reloaded()

    browser.click(".of-alerts .text a")
    browser.find(".plot .mark.warning")
    browser.find(".plot .mark.reroute")
    browser.find(".scripted")
    plot = browser.find(".plot")
    webdriver.ActionChains(browser.driver).click_and_hold(plot).move_by_offset(300, 0).release().perform()
    browser.wait(lambda: {"start", "end"} <= parse_qs(urlsplit(browser.driver.current_url).query).keys(),
                 "a zoom")

    browser.click("nav a[href='./rules']")
    browser.click("a[href='rule']")
    browser.find(".scripted .is-rule-editor")
    browser.type("name", "via-london")
    browser.type("when", "//link[@to = 'london'")
    browser.find(".is-rule-check .problem")
    browser.type("when", "]")
    browser.wait_for_text(".is-selection", "dublin → london")
    browser.wait_for_text(".is-backtest", "1 time")
    browser.click("button.primary")
    browser.wait_for_text(".of-rules .example", "via-london")

    browser.click("nav a[href='./alerts']")
    browser.click("a[href^='act?do=silence&rule=via-london']")
    browser.type("comment", "expected\n")
    browser.wait_for_text(".of-alerts", "silenced for")
    assert [alert["rule"] for alert in aggregator.alerts() if "silenced_until" in alert] == ["via-london"]

    browser.click("a.brand")
    browser.click("a[href='arrange']")
    browser.click("[aria-label='Move Map up']")
    browser.wait_for_text(".portlets b", "Map|Alerts")
    browser.click("a.primary")
    browser.wait_for_text(".page- h2", "Map|Alerts")
    browser.wait_for_text(".of-timeline", "night shift silenced via-london")
    browser.assert_quiet_and_local(aggregator.url)

    aggregator.process.stop()
    browser.wait_for_text("#stale", "does not answer")


@pytest.mark.parametrize("strip", [True, False])
def test_behind_a_proxy(start_aggregator, browser, strip):
    aggregator = start_aggregator("" if strip else "[portal]\nurl = http://ops.example.org/ops/net/\n")
    report_triangle(aggregator, 17)
    with proxy(aggregator, "/ops/net", strip) as url:
        browser.driver.get(url + ("/" if strip else ""))
        browser.type("token", aggregator.token + "\n")
        browser.wait_for_text("h1", "All links are well")
        assert "/ops/net" in [cookie["path"] for cookie in browser.driver.get_cookies()]
        browser.mark_page()
        aggregator.report("london", {"to": "paris", "state": "down"})
        browser.wait_for_text("h1", "1 alert firing")
        assert not browser.was_reloaded()
        browser.click("a[href^='act?do=silence']")
        browser.type("comment", "through the proxy\n")
        browser.wait_for_text(".of-overrides", "through the proxy")
        browser.click(".of-alerts .text a")
        browser.wait_for_text("h1", "london → paris")
        browser.assert_quiet_and_local(url)
        browser.driver.get("about:blank")


def test_a_range_across_a_clock_change_is_exact_and_names_its_zone(aggregator, browser):
    report_triangle(aggregator, 17)
    browser.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Pacific/Auckland"})
    # In Auckland it is 02:30 at both ends.
    browser.driver.get(
        f"{aggregator.url}/link?from=dublin&to=paris&start=2026-04-04T13:30:00Z&end=2026-04-04T14:30:00Z")
    browser.type("token", aggregator.token + "\n")
    shown = "Apr 5, 02:30:00 GMT+13 – Apr 5, 02:30:00 GMT+12"
    browser.wait_for_text("summary", shown)
    browser.click("summary")
    browser.click("details button")
    browser.wait(lambda: "%2B13" in browser.driver.current_url, "the range to be sent")
    browser.wait_for_text("summary", shown)
    assert parse_qs(urlsplit(browser.driver.current_url).query)["end"] == ["2026-04-05T02:30:00+12:00"]
    browser.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})


def test_over_https(spawn, tmp_path, browser):
    subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kbn "
                   "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem".split(),
                   cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "local.conf").write_text("[aggregator]\ntls_certificate = certificate.pem\n"
                                         "tls_key = key.pem\n")
    address = f"127.0.0.1:{free_port()}"
    spawn([BIN / "kbn-aggregator", "--local", tmp_path / "local.conf", "--data", tmp_path / "data",
           "--listen", address]).wait_for_log("listening on")
    browser.driver.get(f"https://{address}/act")
    browser.type("token", (tmp_path / "data" / "admin.token").read_text().strip() + "\n")
    browser.find(".scripted .is-act")
    browser.type("comment", "over TLS\n")
    browser.wait_for_text(".of-overrides", "over TLS")
    assert [cookie["secure"] for cookie in browser.driver.get_cookies()] == [True]
    browser.assert_quiet_and_local(f"https://{address}")


def test_signed_in_by_a_proxy(spawn, tmp_path, browser):
    local = tmp_path / "local.conf"
    local.write_text("[portal]\ntrusted_proxies = 127.0.0.1\nuser_header = X-User\n")
    aggregator = Aggregator(lambda command: spawn([*command, "--local", local]), tmp_path / "aggregator")
    submit(aggregator, "/api/v1/users", name="ann", role="operator")
    report_triangle(aggregator, 17)
    with proxy(aggregator, "/net", True, {"X-User": "ann"}) as url:
        browser.open(f"{url}/act?do=drain&from=london")
        browser.type("comment", "by the proxy\n")
        browser.wait_for_text(".of-overrides tbody .name", "ann")
        browser.click(".who")
        browser.wait_for_text("h1", "ann")
        assert "Sign out" not in browser.text("button") and not browser.driver.get_cookies()
        browser.driver.get("about:blank")


def test_an_account_made_at_one_of_a_pair_works_at_the_other(spawn, tmp_path, browser):
    (tmp_path / "peer.key").write_text("a key that both of them hold\n")
    first, second = (Member(spawn, tmp_path, name, "[aggregator]\npeer_key_file = peer.key\n")
                     for name in ("first", "second"))
    first.mesh_path.write_text(f"[aggregator]\nurl = {first.url}, {second.url}\n")
    start_all(first, second)
    for each in first, second:
        each.await_contacts("up")
        report_triangle(each, 17)
    browser.enter(first, "/account?kind=user")
    browser.fill(name="ann", password="a long password")
    browser.choose("role", "operator")
    browser.click("button.primary")
    browser.wait_for_text(".of-accounts", "ann")
    wait_for(lambda: second.get("/api/v1/users").xml.xpath("user"), "the account to arrive")

    browser.driver.get(f"{second.url}/act?do=drain&from=london")
    browser.fill(name="ann", password="a long password\n")
    browser.find(".scripted .is-act")
    browser.click("button.primary")
    browser.wait_for_text(".of-overrides tbody .name", "ann")
    wait_for(first.overrides, "the drain to arrive")
    browser.open(f"{first.url}/overrides")
    browser.click_and_confirm(".of-overrides button")
    wait_for(lambda: not second.overrides(), "the drain to be lifted at both")


def test_in_firefox(start_aggregator, spawn, tmp_path):
    aggregator = start_aggregator("[rule slow]\nwhen = //link[@rtt_ms > 150]\n")
    report_triangle(aggregator, 317)
    with Firefox(spawn, tmp_path) as firefox:
        browser = Browser(firefox)
        firefox.get(f"{aggregator.url}/alerts")
        browser.type("token", aggregator.token + Firefox.ENTER)
        browser.wait_for_text(".scripted .of-alerts", "317")
        browser.run("document.querySelector('.act a').focus()")
        aggregator.report("london", {"to": "paris", "state": "down"}, interval_ms=600000)
        browser.wait_for_text(".of-alerts tbody tr:first-child", "is down")
        assert "rule=slow" in browser.run("return document.activeElement.href")

        browser.click(".of-alerts tbody tr:last-child .act a")
        browser.wait_for_text(".scripted .is-effect", "covers 1 alert")
        browser.type("for", " or so" + Firefox.ENTER)
        browser.find("label:has([name=for]) .refusal")
        browser.fill(for_="2h" + Firefox.ENTER)
        browser.wait_for_text(".of-alerts", "silenced for")
        firefox.get(f"{aggregator.url}/link?from=dublin&to=paris")
        assert browser.run("return document.querySelector('.scripted .plot').getBBox().width") > 300
