"""Forms change only what their sender has seen, lose nothing, and say what happened."""
import pytest

from harness import wait_for
from web import Visitor, form, make_token, submit

pytestmark = pytest.mark.xdist_group("browser forms")
SAVE = ".editor button.primary"


@pytest.fixture
def network(start_aggregator):
    """Dublin, london and paris are a triangle, and oslo hangs on london."""
    aggregator = start_aggregator("[aggregator]\nstock_rules = off\n")
    for near, far_ends in {"dublin": "london paris", "london": "dublin paris oslo", "paris": "dublin london",
                           "oslo": "london"}.items():
        aggregator.report(near, *({"to": far, "rtt_ms": 10} for far in far_ends.split()), interval_ms=600000)
    return aggregator


def overrides(aggregator):
    return aggregator.get("/api/v1/overrides", format="json").json["overrides"]


def saved_rules(aggregator):
    return {rule.get("name"): rule.get("when") for rule in aggregator.get("/api/v1/rules").xml}


def audit(aggregator):
    return " | ".join(aggregator.get("/timeline", type="action", format="xml").xml.xpath("//event/@what"))


def test_a_double_click_removes_only_what_was_under_the_pointer(network, browser):
    def click_at(place, count):
        for kind in "mousePressed", "mouseReleased":
            browser.driver.execute_cdp_cmd("Input.dispatchMouseEvent",
                                           {"type": kind, "button": "left", "clickCount": count, **place})

    browser.enter(network, "/arrange")
    place = browser.run("const box = document.querySelector('[value=remove]').getBoundingClientRect();"
                        "return {x: box.x + 9, y: box.y + 9}")
    click_at(place, 1)
    browser.wait(lambda: browser.text(".portlets b").startswith("Map") and not browser.count(".sending"),
                 "one less")
    browser.run("addEventListener('submit', () => { window.sentAgain = true; })")
    click_at(place, 2)
    assert not browser.run("return window.sentAgain")

    submit(network, "/arrange", change="remove", position=1)
    browser.click("[aria-label='Remove Map']")
    browser.wait_for_text("#said", "has been changed since the page was loaded")
    assert browser.text(".portlets b") == "What happened|Worst links|Matrix"


def test_lift_asks_and_spares_what_has_changed_meanwhile(network, browser):
    submit(network, "/api/v1/overrides", kind="drain", from_="paris", comment="a test", for_="1h")
    submit(network, "/api/v1/overrides", kind="drain", from_="dublin", comment="maintenance", for_="2h")
    browser.enter(network, "/overrides")
    assert "drain of paris" in browser.click_and_confirm(".of-overrides button")
    browser.wait_for_text("#said", "The drain of paris is lifted")

    browser.click(".of-overrides button")
    question = browser.wait(lambda: browser.driver.switch_to.alert, "a question")
    submit(network, "/api/v1/overrides", kind="drain", from_="dublin", comment="until Monday", for_="3d")
    question.accept()
    browser.wait_for_text("#said", "has been changed since the page was loaded")
    assert [each["comment"] for each in overrides(network)] == ["until Monday"]


def test_a_rule_is_never_overwritten_in_silence(network, browser):
    submit(network, "/api/v1/rules", name="slow", when="//link[@rtt_ms > 100]")
    browser.enter(network, "/rule")
    browser.fill(name="slow", when="//link[@rtt_ms > 200]")
    browser.wait_for_text(".is-selection", "selects nothing")
    assert browser.text("h1") == "New rule"
    browser.click(SAVE)
    browser.wait_for_text(".refusal", 'The rule "slow" exists already')
    assert saved_rules(network) == {"slow": "//link[@rtt_ms > 100]"}
    browser.click(".refusal button")
    browser.wait_for_text("#said", "The rule slow is saved")
    assert "200]; for = 0s; severity = warning; action = none. It was: when = //link[@rtt_ms > 100]" in audit(
        network)

    browser.open(f"{network.url}/rule?name=slow")
    assert browser.find("[name=name]").get_property("readOnly")
    browser.fill(when="//link[@rtt_ms > 400]")
    browser.wait(lambda: "400" in browser.driver.current_url, "the draft in the address")
    submit(network, "/api/v1/rules", name="slow", when="//link[@rtt_ms > 300]")
    browser.open(browser.driver.current_url)
    browser.click(SAVE)
    browser.wait_for_text(".refusal", "has been changed since the page was loaded")
    assert saved_rules(network) == {"slow": "//link[@rtt_ms > 300]"}


def test_a_portlet_or_an_account_is_never_overwritten_in_silence(network, browser):
    submit(network, "/portlets", name="Mine", xpath="//broker",
           stylesheet='<p xsl:version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">old\nwords</p>')
    browser.enter(network, "/portlets")
    browser.fill(name="Mine ", xpath="//link")
    browser.click(SAVE)
    browser.wait_for_text(".refusal", 'The portlet "Mine" exists already')
    browser.click(".refusal button")
    browser.wait_for_text(".is-custom", "dublin to paris")
    assert "old words" in audit(network)

    make_token(network, "guest", "operator")
    browser.open(f"{network.url}/account?kind=token&name=guest")
    submit(network, "/api/v1/tokens", "PUT", name="guest", role="viewer", brokers="oslo")
    browser.click(SAVE)
    browser.wait_for_text(".refusal", "has been changed since the page was loaded")
    assert "changed the token guest (viewer of oslo). It was: operator" in audit(network)


def test_a_drain_shows_its_effect_before_and_while_it_lasts(network, browser):
    browser.enter(network, "/act?do=drain&from=london")
    browser.wait_for_text(".is-effect", "It would still carry 4 routes")
    browser.click(SAVE)
    browser.wait_for_text(".of-overrides", "still carries 4 routes")
    browser.open(f"{network.url}/routes?from=london")
    browser.wait_for_text(".of-overrides", "still carries 4 routes")
    browser.open(f"{network.url}/routes?from=dublin")
    assert browser.text(".of-routes tr:has(.drained) .name") == "oslo"

    browser.open(f"{network.url}/act?do=drain&from=london")
    browser.wait_for_text(".is-effect .problem", "There is a drain of this already, by admin")
    browser.click(SAVE)
    browser.wait_for_text(".refusal", "exists already")

    submit(network, "/api/v1/overrides", "DELETE", id=overrides(network)[0]["id"])
    browser.fill(from_="Dublin ", to="paris")
    browser.click("[name=both]")
    browser.wait_for_text(".is-effect", "It moves 2 routes")
    browser.click(SAVE)
    browser.wait_for_text(".of-overrides", "paris → dublin")
    assert sorted((each["from"], each.get("to")) for each in overrides(network)) == [
        ("dublin", "paris"), ("paris", "dublin")]


def test_a_pin_that_cannot_hold_is_refused_and_one_that_stops_says_so(network, browser):
    browser.enter(network, "/act?do=pin&from=dublin&to=paris&next=london")
    browser.wait_for_text(".is-effect", "would be dublin → london → paris")
    browser.click(SAVE)
    browser.wait_for_text(".of-overrides .effect", "holds")
    for through, reason in ("dublin", "would be a loop"), ("oslo", "no way on to paris that avoids london"):
        browser.open(f"{network.url}/act?do=pin&from=london&to=paris&next={through}")
        browser.click(SAVE)
        browser.wait_for_text("label:has([name=next]) .refusal", reason)
        assert reason in network.kbnctl("pin", "london", "paris", through, expect=1).stderr

    browser.open(f"{network.url}/routes?from=dublin")
    browser.wait_for_text(".of-routes", "pinned")
    network.report("london", {"to": "paris", "state": "down"}, partial="true", interval_ms=600000)
    browser.wait_for_text(".of-routes", "its pin does not hold")
    assert [each["holds"] for each in overrides(network)] == [False]
    browser.open(f"{network.url}/map")
    browser.wait_for_text(".of-overrides", "does not hold london has no way on to paris")


def test_a_draft_outlasts_the_end_of_a_session(network, browser):
    browser.enter(network, "/portlets")
    browser.fill(name="Mine", xpath="//link", stylesheet="an hour of work")
    browser.driver.delete_all_cookies()
    browser.click(SAVE)
    browser.wait_for_text("#said", "Your session has ended")
    browser.type("token", network.token + "\n")
    browser.wait_for_text("#said", "This is your draft")
    assert [browser.value(name) for name in ("name", "stylesheet")] == ["Mine", "an hour of work"]

    browser.open(f"{network.url}/arrange")
    browser.driver.delete_all_cookies()
    browser.fill(xpath="//link[@rtt_ms > 5]\n")
    browser.type("token", network.token + "\n")
    browser.wait_for_text("#said", "This is your draft")
    assert browser.value("xpath") == "//link[@rtt_ms > 5]"


def test_a_broker_that_comes_back_during_the_question_is_not_forgotten(network, browser):
    network.report("rome", {"to": "paris"}, interval_ms=100)
    browser.enter(network, "/broker?name=rome")
    browser.click(".is-broker-facts .danger")
    question = browser.wait(lambda: browser.driver.switch_to.alert, "a question")
    network.report("rome", {"to": "paris"}, interval_ms=600000)
    question.accept()
    browser.wait_for_text("#said", "is reporting again")
    assert network.get("/broker", name="rome").status == 200


def test_names_are_understood_or_a_near_one_is_suggested(network, browser):
    browser.enter(network, "/account?kind=user")
    browser.fill(name=" bob ", password="a long password", brokers="Dublin, pariss")
    browser.click(SAVE)
    browser.wait_for_text("label:has([name=brokers]) .refusal", 'did you mean "paris"?')
    browser.fill(brokers="Dublin, paris")
    browser.click(SAVE)
    browser.wait_for_text(".of-accounts", "viewer of dublin, paris")
    assert Visitor(network).sign_in(name="bob ", password="a long password").status == 303

    browser.open(f"{network.url}/map")
    browser.fill(from_="dublin", to="olso\n")
    browser.wait_for_text(".controls .refusal", 'did you mean "oslo"?')
    browser.fill(to="Paris\n")
    browser.wait_for_text(".is-explanation", "From dublin to paris")

    browser.open(f"{network.url}/act")
    browser.fill(to="olso\n")
    browser.wait_for_text("label:has([name=to]) .refusal", 'did you mean "oslo"?')
    assert not overrides(network)


def test_the_console_and_the_editor_explain_xpath(network, browser):
    browser.enter(network, "/console")
    for xpath, hint in [("count(//link[@state = up])", "write 'up'"),
                        ("//link[@loss > 0]", "did you mean @los"),
                        ("//link[@rtt_ms] > 20", "compare inside the brackets")]:
        browser.fill(xpath=xpath)
        browser.wait_for_text(".is-selection .problem", hint)
    assert "@loss_pct" in browser.text(".attributes")

    browser.open(f"{network.url}/rule?draft=on&when=//link[@rtt_ms]>20&name=mine")
    browser.wait_for_text(".is-rule-check .problem", "compare inside the brackets")
    browser.click(SAVE)
    browser.wait_for_text("label:has([name=when]) .refusal", "compare inside the brackets")
    browser.choose("metric", "loss_pct")
    browser.choose("is", "at-least")
    browser.fill(threshold="2.5\n")
    browser.wait_for_text(".scripted .is-rule-check", "valid")
    assert browser.value("when") == "//link[@loss_pct >= 2.5]" and "@loss_pct" in browser.text(".attributes")
    browser.click(SAVE)
    assert wait_for(lambda: saved_rules(network), "the rule") == {"mine": "//link[@loss_pct >= 2.5]"}


def test_each_outcome_is_told_at_once(network, browser):
    browser.enter(network, "/account?kind=token")
    browser.fill(name="twice")
    browser.run("const form = document.querySelector('.editor'); form.requestSubmit(); form.requestSubmit()")
    secret = browser.wait(lambda: browser.text(".secret"), "the secret")
    assert Visitor(network).sign_in(token=secret).status == 403, "its role is broker"
    assert network.get("/api/v1/map", token=secret).status == 200 and not browser.count(".refusal")

    browser.open(f"{network.url}/arrange")
    browser.fill(from_="oslo", to="paris\n")
    browser.wait_for_text(".catalogue .refusal", "There is no link oslo")
    assert browser.value("to") == "paris"

    submit(network, "/api/v1/users", name="ann", role="viewer", password="a long password")
    browser.driver.get(f"{network.url}/sign-in?next=profile")
    browser.type("token", secret + "\n")
    browser.wait_for_text(".sign-in .problem", "is a broker's")
    browser.fill(name="ann", password="a long password\n")
    browser.find(".scripted .is-profile")
    browser.fill(current_password="a long password", password="a longer password\n")
    browser.wait_for_text(".outcome:not([hidden])", "The password is changed")


@pytest.mark.parametrize("hold", ["0s", "1h"], ids=["firing", "pending"])
def test_an_operator_of_one_broker_can_silence_an_alert_that_has_just_cleared(network, browser, hold):
    submit(network, "/api/v1/rules", name="slow", when="//link[@rtt_ms > 100]", for_=hold)
    network.report("oslo", {"to": "london", "rtt_ms": 200}, interval_ms=600000)
    browser.enter(network, "/rule?name=slow", make_token(network, "north", "operator", brokers="oslo"))
    assert "hidden from this account" in browser.text("main") and not browser.count("main form")
    browser.open(f"{network.url}/alerts")
    browser.click(".of-alerts .act a")
    browser.find(".scripted .is-act")
    network.report("oslo", {"to": "london", "rtt_ms": 10}, interval_ms=600000)
    browser.click(SAVE)
    browser.wait_for_text(".of-overrides", "slow on oslo → london")
    stranger = make_token(network, "west", "operator", brokers="dublin")
    assert network.get("/rule", name="slow", token=stranger).status == 404


def test_without_a_script_deleting_asks_first(network, browser):
    submit(network, "/api/v1/overrides", kind="drain", from_="paris")
    submit(network, "/api/v1/rules", name="mine", when="//link[@rtt_ms > 100]")
    submit(network, "/arrange", portlet="query", xpath="//link", title="All")
    make_token(network, "guest", "viewer")
    browser.allow_script(False)
    browser.enter(network, "/")
    for path, button, question in [("overrides", ".of-overrides button", "Lift the drain of paris"),
                                   ("rule?name=mine", ".danger", "Delete the rule mine?"),
                                   ("accounts", ".of-accounts .danger", "Remove the token guest?"),
                                   ("arrange", ".portlets li:last-child [value=remove]", "what was typed")]:
        for answer in "a.button", "button":
            browser.open(f"{network.url}/{path}")
            browser.click(button)
            browser.wait_for_text(".narrow", question)
            browser.click(f".narrow {answer}")
            browser.wait(lambda: not browser.count(".narrow"), "the next page")
    assert not overrides(network) and not saved_rules(network) and browser.count(".portlets li") == 5
    assert network.get("/api/v1/tokens").xml.xpath("token/@name") == ["admin"]


def test_without_a_script_a_form_comes_back_after_a_sign_in_a_refusal_and_a_conflict(network, browser):
    submit(network, "/api/v1/rules", name="slow", when="//link[@rtt_ms > 100]")
    browser.allow_script(False)
    browser.enter(network, "/rule")
    browser.fill(name="slow", when="//link[@rtt_ms\n> 200]", for_="soon", summary='"<&> 100%+')
    browser.driver.delete_all_cookies()
    browser.click(SAVE)
    browser.wait_for_text(".sign-in .problem", "Your session has ended")
    assert browser.value("name") == ""
    browser.type("token", "a wrong one\n")
    browser.wait_for_text(".sign-in .problem", "unknown")
    browser.type("token", network.token + "\n")
    browser.wait_for_text(".narrow", "This has not been sent")
    assert [browser.value("when"), browser.value("summary")] == ["//link[@rtt_ms\n> 200]", '"<&> 100%+']
    browser.click(SAVE)
    browser.find("label:has([name=for]) .refusal")
    browser.fill(for_="1m\n")
    browser.wait_for_text(".narrow .problem", "exists already")
    assert saved_rules(network) == {"slow": "//link[@rtt_ms > 100]"}
    browser.click(".narrow .danger")
    browser.wait_for_text(".of-rules", "> 200]")

    browser.open(f"{network.url}/portlets")
    browser.fill(xpath="//link", name="All links\n")
    browser.wait_for_text(".is-custom h2", "All links")

    browser.open(f"{network.url}/act?do=drain")
    browser.fill(from_="london")
    browser.click("[formaction=act]")
    browser.wait_for_text(".is-effect", "It would still carry 4 routes")


def test_no_password_and_no_form_of_another_site_comes_back(network):
    fields = form(name="eve", role="admin", password="a long password")
    kept = Visitor(network).request("POST", "/api/v1/users", fields)
    assert kept.status == 401 and "name=eve" in kept.text and "long" not in kept.text
    assert network.get("/api/v1/users").xml.xpath("user") == []
    foreign = Visitor(network, Origin="http://elsewhere.example").request("POST", "/api/v1/users", fields)
    assert foreign.status == 303 and "eve" not in foreign.text + foreign.headers["Location"]
    assert "eve" not in Visitor(network).request("GET", "/sign-in?draft=eve").text


def test_each_error_stands_beside_its_field(network, browser):
    browser.enter(network, "/")
    for path, typed, field, words in [
            ("rule", dict(name="  ", when="//link"), "name", "missing"),
            ("account?kind=token", dict(name="  "), "name", "missing"),
            ("act?do=drain", dict(from_="dublin", to="oslo"), "to", "no link dublin"),
            ("act?do=drain", dict(from_="dublin", comment="é" * 200), "comment", "256 bytes"),
            ("act?do=pin", dict(from_="dublin", to="paris", next="oslo"), "next", "no link dublin"),
            ("act?do=pin", dict(from_="dublin", to="dublin", next="paris"), "to", "another broker")]:
        browser.open(f"{network.url}/{path}")
        browser.fill(**typed)
        browser.click(SAVE)
        browser.wait_for_text(f"label:has([name={field}]) .refusal", words)
    assert not saved_rules(network)
