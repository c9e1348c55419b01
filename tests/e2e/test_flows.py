"""Flows between real brokers: who gets what, and what a router refuses."""
import json
import signal

import pytest
from harness import BIN, run, wait_for
from losing import find_in_log
from routers import Sites

FLOWS = """
[flow telemetry]
from = role=factory
to = role=hub
topics = telemetry/#
except = telemetry/debug/#
add_prefix = site/{from}/

[flow commands]
from = role=hub
to = role=factory
topics = site/{to}/cmd/#
strip_prefix = site/{to}/
"""


class Company(Sites):
    """The sites h and i are hubs, and all others factories. Only `flows` say what goes where.

    Frames are not compressed, so that a test can search them.
    """

    has_readable_frames = True
    flows, router = FLOWS, "dead_after = 5s\ntransit = role=hub\n"

    def mesh(self):
        self.topics = {name: "" for name in self.names}
        text = super().mesh().replace("[router]\ndead_after = 5s\n", f"[router]\n{self.router}")
        for name in self.names:
            role = "hub" if name in "hi" else "factory"
            text = text.replace(f"[broker {name}]\n", f"[broker {name}]\nlabel.role = {role}\n")
        return text + self.flows

    def start_with_copy(self, name, text):
        (self.folder / "edited.conf").write_text(text)
        self.routers[name] = self.spawn([BIN / "kbn-router", "--config", self.folder / "edited.conf",
                                         "--broker", name, "--data", self.data(name)])

    def reload(self, names):
        self.write_mesh()
        for name in names:
            before = self.routers[name].log().count("reloaded")
            self.routers[name].reload()
            wait_for(lambda: self.routers[name].log().count("reloaded") > before, "a reload")

    def values(self, name):
        client = self.client(name, "#")
        client.publish("kbn/fence", "end")
        client.expect("end", "kbn/fence")
        client.close()
        return {message.topic: message.payload.decode() for message in client.messages
                if message.retain and message.payload and not message.topic.startswith("kbn/")}

    def state(self, here, there):
        states = self.client(here, f"kbn/sites/{there}")
        return lambda: json.loads((states.payloads() or ["{}"])[-1] or "{}").get("state")


def topics(client):
    return [message.topic for message in client.messages if not message.topic.startswith("kbn/")]


def all_bytes(client):
    return b"".join(message.payload for message in client.messages)


def test_each_site_gets_only_what_a_flow_brings_it_and_no_other_byte(sites):
    mesh = sites("hi hm in mn", Company)
    mesh.settings["m"] = "private = telemetry/recipes/#"
    mesh.start()
    # These clients see the routers' frames too.
    at = {name: mesh.client(name, "#") for name in "himn"}
    for topic in "telemetry/recipes/1", "telemetry/debug/1", "site/n/cmd/stop", "cmd/stop":
        at["m"].publish(topic, "stays at m")
    at["m"].publish("telemetry/1", "for the hubs")
    for hub in "hi":
        wait_for(lambda: "site/m/telemetry/1" in topics(at[hub]), "the telemetry")
    at["i"].publish("site/m/cmd/start", "for m")
    at["i"].publish("site/n/cmd/start", "for n")
    wait_for(lambda: "cmd/start" in topics(at["m"]) and "cmd/start" in topics(at["n"]), "the commands")

    assert topics(at["h"]) == ["site/m/telemetry/1"] and topics(at["n"]) == ["cmd/start"]
    assert topics(at["m"]).count("cmd/start") == 1
    assert all(b"stays at m" not in all_bytes(at[name]) for name in "hin")
    assert b"for the hubs" not in all_bytes(at["n"]) and b"for m" not in all_bytes(at["n"])
    assert b"for n" not in all_bytes(at["m"]) and b"for m" in all_bytes(at["h"])


def test_messages_wait_rather_than_cross_a_factory_with_or_without_an_aggregator(sites, start_aggregator):
    mesh = sites("hi hm hn in", Company)
    mesh.router = "dead_after = 1s\ntransit = role=hub\n"
    wires = mesh.wire("h", "i"), mesh.wire("i", "h")
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    at_n, at_i, state = mesh.client("n", "#"), mesh.client("i", "site/#"), mesh.state("m", "i")
    wait_for(lambda: state() == "reachable", "a route")
    for wire in wires:
        wire.silent = True
    wait_for(lambda: state() == "unreachable", "the cut")
    mesh.aggregator.process.child.send_signal(signal.SIGSTOP)
    at_m = mesh.client("m")
    at_m.publish("telemetry/1", "not for n")
    mesh.routers["m"].wait_for_log("routing by heartbeats")
    mesh.client("h").publish("site/n/cmd/x", "later")
    wait_for(lambda: "cmd/x" in topics(at_n), "a later message")
    assert not at_i.messages
    for wire in wires:
        wire.silent = False
    at_i.expect("not for n", "site/m/telemetry/1")
    assert b"not for n" not in all_bytes(at_n)
    mesh.aggregator.process.child.send_signal(signal.SIGCONT)


def test_a_site_that_edits_its_copy_sends_and_gets_no_more_and_raises_an_alert(sites, start_aggregator):
    mesh = sites("hm hn", Company)
    mesh.flows += "[flow greetings]\nfrom = m\nto = n\ntopics = hello\n"
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start_with_copy("m", mesh.mesh().replace("transit = role=hub", "transit = all").split("[flow")[0]
                         + "[flow all]\ntopics = telemetry/#, cmd/#, site/#\n")
    mesh.start()
    at = {name: mesh.client(name, "#") for name in "hmn"}
    for topic in "cmd/stop", "site/n/cmd/stop", "site/n/telemetry/1":
        at["m"].publish(topic, "forbidden")
    at["m"].publish("cmd/big", "forbidden" * 20000, retain=True)
    at["m"].publish("telemetry/1", "allowed")
    at["n"].publish("telemetry/1", "of n")
    wait_for(lambda: len(topics(at["h"])) >= 2, "the telemetry")
    wait_for(lambda: mesh.status("n").get("withdrawn") == 5, "the withdrawn messages")
    alert, = wait_for(lambda: [each for each in mesh.aggregator.alerts() if each["rule"] == "router-denied"
                               and "at h" in each["summary"]], "an alert")
    assert "m has sent a message on" in alert["summary"]
    assert sorted(topics(at["h"])) == ["site/m/telemetry/1", "site/n/telemetry/1"]
    assert topics(at["n"]) == ["telemetry/1"]
    assert b"forbidden" not in all_bytes(at["n"]) and b"of n" not in all_bytes(at["m"])


def test_a_hub_takes_nothing_that_a_factory_passes_on_for_another(sites):
    mesh = sites("hm mn", Company)
    open_to_all = mesh.mesh().replace("transit = role=hub", "transit = all")
    for name in "mn":
        mesh.start_with_copy(name, open_to_all)
    mesh.start()
    at_h = mesh.client("h", "site/#")
    mesh.client("n").publish("telemetry/1", "through m")
    mesh.routers["h"].wait_for_log("of n, but has no transit|from n is routed through m")
    mesh.client("m").publish("telemetry/1", "its own")
    at_h.expect("its own")
    assert at_h.payloads() == ["its own"]


@pytest.mark.parametrize("order", ["mh", "hm"])
def test_retained_values_and_deletions_follow_a_reload_in_either_order(sites, order):
    mesh = sites("hm", Company).start()
    at_m = mesh.client("m")
    for topic in "telemetry/a", "telemetry/debug/b", "telemetry/gone":
        at_m.publish(topic, "1", retain=True)
    at_m.publish("telemetry/gone", "", retain=True)
    wait_for(lambda: mesh.values("h") == {"site/m/telemetry/a": "1"}, "the first values")
    mesh.flows = FLOWS.replace("except = telemetry/debug/#", "").replace("site/{from}/", "{from}-")
    mesh.reload(order[0])
    if order[0] == "m":
        wait_for(lambda: find_in_log(mesh, "m", "telemetry/debug/b"), "the value to wait for the hub's file")
    mesh.reload(order[1])
    renamed = {"m-telemetry/a": "1", "m-telemetry/debug/b": "1"}
    wait_for(lambda: mesh.values("h") == {"site/m/telemetry/a": "1", **renamed}, "the renamed values")
    at_m.publish("telemetry/debug/b", "", retain=True)
    wait_for(lambda: "m-telemetry/debug/b" not in mesh.values("h"), "the deletion")


def test_a_waiting_message_does_not_leave_once_it_is_private(sites):
    mesh = sites("hm", Company).start()
    at_h, at_m, state = mesh.client("h", "#"), mesh.client("m"), mesh.state("m", "h")
    at_m.publish("telemetry/first", "x")
    wait_for(lambda: topics(at_h), "a first message")
    mesh.routers["h"].stop()
    wait_for(lambda: state() == "unreachable", "the hub's absence")
    at_m.publish("telemetry/recipes/1", "secret" * 20000)
    at_m.publish("telemetry/last", "x")
    mesh.settings["m"] = "private = telemetry/recipes/#"
    mesh.reload("m")
    mesh.start_router("h")
    wait_for(lambda: len(topics(at_h)) > 1, "the last message")
    assert topics(at_h) == ["site/m/telemetry/first", "site/m/telemetry/last"]
    assert b"secret" not in all_bytes(at_h)


def test_old_commands_are_dropped_and_counted_but_the_latest_value_arrives(sites, start_aggregator):
    mesh = sites("hm", Company)
    mesh.router, mesh.flows = "dead_after = 2s\ntransit = none\n", FLOWS + "max_age = 1s\n"
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    at_h, at_m, state = mesh.client("h"), mesh.client("m", "cmd/#"), mesh.state("h", "m")
    wait_for(lambda: state() == "reachable", "a route")
    mesh.routers["m"].kill()
    for number in range(5):
        at_h.publish("site/m/cmd/toggle", f"toggle {number}", qos=2)
        at_h.publish("site/m/cmd/level", f"level {number}", retain=True)
    # A link is given up after longer than the flow's greatest age.
    wait_for(lambda: state() == "unreachable", "the factory's absence")
    mesh.start_router("m")
    at_m.expect("level 4")
    assert at_m.payloads() == ["level 4"]
    wait_for(lambda: [(flow["name"], flow["too_old"]) for flow in mesh.status("m").get("flows", [])]
             == [("commands", 9)], "the count")
    wait_for(lambda: [flow["sent"] for flow in mesh.status("h")["flows"]] == [10], "the origin's count")


def test_a_message_that_a_prefix_would_put_under_kbn_is_set_aside(sites):
    mesh = sites("hm", Company)
    mesh.flows = FLOWS.replace("site/{to}/cmd/#", "site/{to}/#")
    mesh.start()
    at_h, at_m = mesh.client("h"), mesh.client("m", "kbn/subscribe/#", "cmd/#")
    at_h.publish("site/m/kbn/subscribe/x/y", "{}", retain=True)
    at_h.publish("site/m/cmd/x", "end")
    at_m.expect("end")
    assert topics(at_m) == ["cmd/x"] and len(at_m.messages) == 1
    mesh.routers["m"].wait_for_log("set aside: the flow commands makes its topic kbn/subscribe/x/y")


def test_a_subscription_gets_nothing_that_is_private_at_another_site(sites):
    mesh = sites("hm", Company)
    mesh.flows += "[knowledge]\nsubscribable = plant/#\n"
    mesh.settings["m"] = "private = plant/secret"
    mesh.start()
    at = {name: mesh.client(name, "kbn/status/#", "kbn/match/#") for name in "hm"}
    for client in at.values():
        client.publish("kbn/subscribe/o/all", '{"topic": "plant/#"}', retain=True)
        client.expect('{"state":"active","pending_sites":[]}')
    for topic in "plant/secret", "plant/open":
        at["m"].publish(topic, topic)
    for client in at.values():
        client.expect("plant/open")
    assert "plant/secret" in at["m"].payloads() and "plant/secret" not in at["h"].payloads()


def test_each_site_is_told_the_state_of_only_those_that_it_exchanges_messages_with(sites):
    mesh = sites("hm hn", Company)
    mesh.router = "dead_after = 1s\ntransit = h\n"
    mesh.start()
    of_m, of_h = mesh.state("h", "m"), mesh.state("m", "h")
    wait_for(lambda: of_m() == of_h() == "reachable", "the states")
    at_m = mesh.client("m", "kbn/sites/#")
    at_m.publish("kbn/sites/fence", "{}")
    at_m.expect("{}")
    told, _ = at_m.messages
    assert (told.topic, told.retain) == ("kbn/sites/h", True)
    assert list(json.loads(told.payload)) == ["state", "since"]

    mesh.brokers["m"].stop()
    wait_for(lambda: of_m() == "unreachable", "the broker's absence")
    mesh.start_broker("m")
    of_h = mesh.state("m", "h")
    wait_for(lambda: of_m() == of_h() == "reachable", "its return")
    mesh.routers["h"].stop()
    wait_for(lambda: of_m() == of_h() == "unreachable", "the router's stop")
    mesh.flows = FLOWS.replace("role=factory", "n")
    mesh.write_mesh()
    mesh.start_router("h")
    wait_for(lambda: of_m() is None, "the state's removal")


def test_kbnctl_flows_says_where_a_message_goes_and_why_not(tmp_path):
    mesh = Company(None, tmp_path, "hi hm in")
    mesh.settings["m"] = "private = telemetry/recipes/#"
    mesh.write_mesh()

    def ask(*options):
        answer = run("kbnctl", "flows", "--config", mesh.mesh_path, "--format", "json", *options).stdout
        return {(row["from"], row["to"]): row for row in json.loads(answer)["deliveries"]}

    rows = ask("--from", "m", "--topic", "telemetry/x")
    assert (rows["m", "i"]["arrives_as"], rows["m", "i"]["flow"], rows["m", "i"]["via"]) == (
        "site/m/telemetry/x", "telemetry", "h")
    assert rows["m", "n"]["why_not"] == 'the flow telemetry has the topic, but n is not in its "to"'
    assert "private at m" in ask("--from", "m", "--topic", "telemetry/recipes/x")["m", "h"]["why_not"]
    excepted = ask("--to", "h", "--topic", "telemetry/debug/x")
    assert "excepts telemetry/debug/#" in excepted["n", "h"]["why_not"]
    assert set(ask("--topic", "site/m/cmd/x")) == {("h", "m"), ("i", "m")}
    assert ask("--from", "m")["m", "h"]["except"] == "telemetry/debug/#, telemetry/recipes/#"
    assert 'did you mean "m"' in run("kbnctl", "flows", mesh.mesh_path, "--to", "M", expect=2).stderr
    mesh.router = "transit = none\n"
    mesh.write_mesh()
    assert "no path" in ask("--from", "m", "--to", "i")["m", "i"]["why_not"]
    assert "telemetry has no path from m to i" in run("kbnctl", "check", mesh.mesh_path, expect=2).stderr


@pytest.mark.parametrize("lines, cause", [
    ("url = mqtt://b\ntopics = $SYS/#", "can never be forwarded"),
    ("url = mqtt://b\ntopics = $share/g/x", "is a shared subscription"),
    ("url = mqtt://b\ntopics = !secret/#", 'use "except"'),
    ("url = tcp://b:1\ntopics = x", "b can have no router"),
    ("# no url\ntopics = x", "b can have no router"),
])
def test_topics_that_no_router_could_bring_are_refused(tmp_path, lines, cause):
    (tmp_path / "mesh.conf").write_text(f"[broker b]\nhost = b\n{lines}\n[broker a]\nhost = a\n"
                                        "url = mqtt://a\npeers = b\n")
    problem = run("kbnctl", "check", tmp_path / "mesh.conf", expect=2).stderr
    assert "mesh.conf:4: topics:" in problem and cause in problem


@pytest.mark.parametrize("setting, typed, cause, quoted", [
    ("private", "a/b t/keys/#", "put commas between filters", True),
    ("private", "a/b;t/keys/#", "put commas between filters", True),
    ("private", "t/keys/*", "no wildcard in MQTT", True),
    ("except", "t/keys/", "add # at its end", True),
    ("except", "keys/#", "keeps nothing back", False),
    ("except", "site/{from}/t/keys/#", "keeps nothing back", False),
    ("add_prefix", "site/{from}/ ; one each", "would be in the topics", True),
    ("add_prefix", "site/${from}/", "would be in the topics", True),
    ("add_prefix", "site/{{from}}/", "would be in the topics", True),
    ("add_prefix", "site/{from}", "add a / to the prefix", False),
    ("to", "role!=factory", "cannot leave sites out", False),
    ("to", "role=factory # all of them", "a comment cannot follow", False),
])
def test_a_slip_that_would_let_topics_out_or_rename_them_wrongly_is_named(tmp_path, setting, typed, cause,
                                                                          quoted):
    def check(value, expect):
        line = f"{setting} = {value}\n"
        (tmp_path / "mesh.conf").write_text(
            "[flow f]\n" + (line if setting != "private" else "\n") + "topics = t/#\n"
            "[router]\ntransit = all\n"
            "[broker a]\nhost = a\nurl = mqtt://a\npeers = b\nlabel.role = factory\n"
            "[broker b]\nhost = b\nurl = mqtt://b\n" + (line if setting == "private" else ""))
        return run("kbnctl", "check", tmp_path / "mesh.conf", expect=expect).stderr

    problem = check(typed, 2)
    assert f"mesh.conf:{14 if setting == 'private' else 2}: {setting}: " in problem and cause in problem
    if quoted:
        check(f'"{typed}"', 0)
