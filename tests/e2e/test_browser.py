"""The portal in Chromium."""
from urllib.parse import parse_qs, urlsplit

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.chrome.service import Service

from harness import wait_for
from web import proxy, submit

pytestmark = pytest.mark.xdist_group("browser")


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def wait(self, condition, what):
        """A page may be replaced, or updated, between two steps."""
        def attempt():
            try:
                return condition()
            except WebDriverException:
                return None
        return wait_for(attempt, what)

    def find(self, selector):
        return self.wait(lambda: self.driver.find_element("css selector", selector), selector)

    def text(self, selector):
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent).join('|')",
            selector)

    def wait_for_text(self, selector, words):
        self.wait(lambda: words in self.text(selector), f"{words!r} in {selector}")

    def click(self, selector):
        self.wait(lambda: self.driver.find_element("css selector", selector).click() or True, selector)

    def type(self, name, keys):
        self.find(f"[name={name}]:not([type=hidden])").send_keys(keys)

    def mark_page(self):
        self.driver.execute_script("window.notReloaded = true")

    def was_reloaded(self):
        return not self.driver.execute_script("return window.notReloaded")

    def assert_quiet_and_local(self, url):
        assert self.driver.get_log("browser") == []
        loaded = self.driver.execute_script(
            "return performance.getEntriesByType('resource').map((e) => e.name)")
        assert loaded and all(address.startswith(url + "/") for address in loaded)


@pytest.fixture(scope="module")
def driver():
    options = webdriver.ChromeOptions()
    for flag in ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--lang=en-US",
                 "--no-proxy-server", "--window-size=1400,1400",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"credentials_enable_service": False,
                                              "profile.password_manager_leak_detection": False})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options) as chromium:
        yield chromium


@pytest.fixture
def browser(driver):
    driver.get("about:blank")
    driver.get_log("browser")
    return Browser(driver)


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
