"""Drives real browsers: Chromium through Selenium, and Firefox through its own protocol, Marionette."""
import contextlib
import json
import os
import shutil
import socket

import pytest
from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.support.select import Select

from harness import PATIENCE, free_port, wait_for
from web import Visitor


class Browser:
    def __init__(self, driver):
        self.driver, self.has_script = driver, True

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
        # Firefox returns nothing from a page that is being left.
        return self.driver.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent).join('|')",
            selector) or ""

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

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def open(self, url):
        self.driver.get(url)
        self.find(".scripted" if self.has_script else "html:not(.scripted)")

    def allow_script(self, allowed):
        self.has_script = allowed
        self.driver.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": not allowed})

    def enter(self, aggregator, path, token=None):
        """Opens a page with a session, without the detour through the sign-in."""
        visitor = Visitor(aggregator)
        visitor.sign_in(token=token or aggregator.token)
        name, value = visitor.cookie.split("=", 1)
        self.driver.execute_cdp_cmd("Network.setCookie",
                                    {"name": name, "value": value, "url": aggregator.url})
        self.open(aggregator.url + path)

    def fill(self, **fields):
        """Replaces what the fields hold. Write from_ and for_ for "from" and "for"."""
        for name, keys in fields.items():
            field = self.find(f"[name={name.rstrip('_')}]:not([type=hidden])")
            field.clear()
            field.send_keys(keys)

    def choose(self, name, value):
        Select(self.find(f"select[name={name}]")).select_by_value(value)

    def value(self, name):
        return self.find(f"[name={name}]:not([type=hidden])").get_property("value")

    def count(self, selector):
        return self.run("return document.querySelectorAll(arguments[0]).length", selector)

    def click_and_confirm(self, selector):
        """Returns the question."""
        self.click(selector)
        dialog = self.wait(lambda: self.driver.switch_to.alert, "a question")
        question = dialog.text
        dialog.accept()
        return question

    def refresh_until(self, condition, what):
        """A tab that comes into view refreshes at once, which spares the wait for the next poll."""
        self.run("document.dispatchEvent(new Event('visibilitychange'))")
        return self.wait(condition, what)

    def emulate(self, width=0, scheme="light"):
        """A width of 0 is the window's own."""
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": width, "height": 800 if width else 0, "deviceScaleFactor": 0, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": scheme}]})


def chromium():
    options = webdriver.ChromeOptions()
    for flag in ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--lang=en-US",
                 "--no-proxy-server", "--window-size=1400,1400",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"credentials_enable_service": False,
                                              "profile.password_manager_leak_detection": False})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.accept_insecure_certs = True  # The test of HTTPS makes its own certificate.
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)


class Firefox:
    """As much of a WebDriver as Browser needs. Debian has Firefox, but not its geckodriver."""

    ENTER = webdriver.Keys.ENTER

    class Element:
        def __init__(self, firefox, reference):
            self.call = lambda command, **more: firefox.call(command, id=reference, **more)

        def click(self):
            self.call("ElementClick")

        def clear(self):
            self.call("ElementClear")

        def send_keys(self, keys):
            self.call("ElementSendKeys", text=keys)

    def __init__(self, spawn, folder):
        program = shutil.which("firefox-esr") or pytest.skip("firefox-esr is missing; scripts/setup browsers")
        port, profile = free_port(), folder / "firefox"
        profile.mkdir()
        preferences = {"marionette.port": port, "network.dns.disabled": True, "network.proxy.type": 0}
        (profile / "user.js").write_text("".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
                                                 for name, value in preferences.items()))
        spawn([program, "--headless", "--marionette", "--no-remote", "--profile", profile],
              env={**os.environ, "HOME": str(profile)})

        def connect():
            with contextlib.suppress(ConnectionError):
                return socket.create_connection(("127.0.0.1", port), PATIENCE)
        with wait_for(connect, "Firefox to listen") as connection:
            self.stream = connection.makefile("rwb")
        self.receive()
        self.call("NewSession", capabilities={})

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self.stream.close()

    def receive(self):
        """A message is its length, a colon, and JSON."""
        length = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, "Firefox has closed the connection"
            length += byte
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise WebDriverException(error["message"])
        return result.get("value")

    def get(self, url):
        self.call("Navigate", url=url)

    def execute_script(self, script, *arguments):
        return self.call("ExecuteScript", script=script, args=arguments)

    def find_element(self, using, selector):
        reference, = self.call("FindElement", using=using, value=selector).values()
        return self.Element(self, reference)
