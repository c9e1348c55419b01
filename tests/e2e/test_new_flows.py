"""A mesh file with new flows or a new site reaches the routers one by one, and its origins first."""
import signal

import pytest
from direct import DirectSites
from harness import wait_for
from losing import await_alert, expect_all, fill_log, numbered, read_files, restart
from test_flows import FLOWS, Company, topics

WIDER = FLOWS.replace("topics = telemetry/#", "topics = telemetry/#, alarms/#")
NEWS = "[flow news]\nfrom = h\nto = m\ntopics = news/#\n"


class DirectCompany(DirectSites, Company):
    """Its links outlast a broker that hangs."""


def give(mesh, flows, names):
    mesh.flows = flows
    mesh.reload(names)


def await_agreement(mesh, name, topic_filter):
    """Waits until the router has noted that another site has a file with the filter too."""
    wait_for(lambda: any(topic_filter.encode() in content
                         for content in read_files(mesh.data(name) / "journal").values()), "the agreement")


def await_filter(mesh, name, count):
    mesh.routers[name].wait_for_log(f"(?s)(subscribed to.*){{{count}}}")


def old_flow_goes_on(mesh, origin, destination, word):
    subscriber = mesh.client(destination, f"site/{origin}/telemetry/#")
    mesh.client(origin).publish("telemetry/1", word)
    subscriber.expect(word)


@pytest.mark.parametrize("order", ["hi", "ih"])
def test_a_new_topic_waits_at_its_origin_for_the_hub_and_the_destination(sites, start_aggregator, order):
    mesh = sites("hi hm", Company)
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    old_flow_goes_on(mesh, "m", "i", "before")
    at = {name: mesh.client(name, "site/m/alarms/#") for name in "hi"}
    mesh.flows, sent = WIDER, numbered(30)
    mesh.reload("m")
    await_filter(mesh, "m", 2)
    fill_log(mesh, "m", sent[:10], "alarms/1", qos=2)
    old_flow_goes_on(mesh, "m", "i", "beside them")
    restart(mesh, "m", kill=True)
    mesh.reload(order[0])
    fill_log(mesh, "m", sent[10:20], "alarms/1", qos=2)
    old_flow_goes_on(mesh, "m", "i", "after a crash")
    wait_for(lambda: "why=\"a site on the way has other flows" in mesh.aggregator.get("/api/v1/backlog").text,
             "the backlog to say why")
    assert not at["i"].messages
    mesh.reload(order[1])
    fill_log(mesh, "m", sent[20:], "alarms/1", qos=2)
    for subscriber in at.values():
        expect_all(subscriber, sent)


@pytest.mark.parametrize("order", ["hi", "ih"])
def test_a_new_site_loses_nothing_while_those_behind_its_neighbour_have_the_old_file(sites, order):
    """The new site n is joined to j, and i lies behind h."""
    mesh = sites("hi hj", Company)
    mesh.router = "dead_after = 5s\ntransit = h, j\n"
    mesh.start()
    mesh.links.append("jn")
    mesh.reload("j")
    mesh.start()
    at_i, at_n, sent = mesh.client("i", "site/n/#"), mesh.client("n", "cmd/#"), numbered(20)
    fill_log(mesh, "n", sent[:10], "telemetry/1")
    mesh.reload(order[0])
    fill_log(mesh, "n", sent[10:], "telemetry/1")
    mesh.routers[order[1]].wait_for_log("n has sent a message on telemetry/1")
    mesh.reload(order[1])
    expect_all(at_i, sent)
    mesh.client("i").publish("site/n/cmd/x", "back")
    at_n.expect("back")


def test_a_flow_that_the_others_never_get_raises_an_alert_and_ends_with_its_removal(sites, start_aggregator):
    mesh = sites("hm", Company)
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    at_h = mesh.client("h", "#")
    mesh.flows = WIDER
    mesh.reload("m")
    await_filter(mesh, "m", 2)
    fill_log(mesh, "m", ["<forbidden>"], "alarms/1")
    await_alert(mesh, "h", "router-denied", "m has sent a message on alarms/1")
    await_alert(mesh, "m", "router-cut-off", "waits for h, because the mesh file of h has other flows")
    mesh.flows = FLOWS
    mesh.reload("m")
    wait_for(lambda: mesh.status("h").get("withdrawn") == 1, "the message to be withdrawn")
    old_flow_goes_on(mesh, "m", "h", "afterwards")
    wait_for(lambda: topics(at_h), "the telemetry")
    assert topics(at_h) == ["site/m/telemetry/1"]


def test_a_new_topic_goes_once_it_is_allowed_though_the_files_differ_in_other_flows(sites):
    mesh = sites("hm", Company)
    mesh.start()
    at_h, sent = mesh.client("h", "site/m/alarms/#"), numbered(20)
    mesh.flows = WIDER + NEWS
    mesh.reload("h")
    mesh.flows = WIDER
    mesh.reload("m")
    await_filter(mesh, "m", 2)
    for text in sent:
        mesh.client("m").publish("alarms/1", text)
    expect_all(at_h, sent)


@pytest.mark.parametrize("size", [0, 300_000])
def test_a_deferred_message_goes_when_the_destination_skips_to_a_later_file(sites, size):
    mesh = sites("hm", Company).start()
    at_h, sent = mesh.client("h", "site/m/alarms/#"), numbered(3, size=size)
    give(mesh, WIDER, "m")
    await_filter(mesh, "m", 2)
    fill_log(mesh, "m", sent, "alarms/1", qos=2)
    mesh.routers["h"].wait_for_log("m has sent a message on alarms/1")
    give(mesh, WIDER + NEWS, "h")
    expect_all(at_h, sent)


def test_a_second_change_does_not_hold_up_the_flows_that_all_have(sites):
    """The messages of the first change still wait for the broker at h when the second comes."""
    mesh = sites("hm", DirectCompany).start()
    at_h = mesh.client("h", "site/m/#")
    old_flow_goes_on(mesh, "m", "h", "before")
    give(mesh, WIDER, "m")
    await_filter(mesh, "m", 2)
    mesh.brokers["h"].child.send_signal(signal.SIGSTOP)
    fill_log(mesh, "m", ["<first>"], "alarms/1")
    fill_log(mesh, "m", ["<between>"], "telemetry/1")
    give(mesh, WIDER, "h")
    await_agreement(mesh, "m", "alarms/#")
    give(mesh, WIDER.replace("alarms/#", "alarms/#, logs/#"), "m")
    await_filter(mesh, "m", 3)
    fill_log(mesh, "m", ["<second>"], "logs/1")
    mesh.brokers["h"].child.send_signal(signal.SIGCONT)
    at_h.expect("<first>")
    old_flow_goes_on(mesh, "m", "h", "afterwards")


def test_a_topic_that_is_put_back_is_new_though_a_hub_has_missed_its_removal(sites):
    mesh = sites("hi hm", Company)
    mesh.flows = WIDER
    mesh.start()
    at_h, sent = mesh.client("h", "site/m/alarms/#"), numbered(5)
    mesh.routers["i"].kill()
    give(mesh, FLOWS + NEWS, "hm")
    news = mesh.client("m", "news/#")
    wait_for(lambda: at_h.publish("news/1", "h has the file") or news.messages, "the news")
    give(mesh, WIDER, "m")
    mesh.routers["m"].wait_for_log("(?s)(subscribed to 2 filters.*){2}")
    fill_log(mesh, "m", sent, "alarms/1")
    mesh.routers["h"].wait_for_log("m has sent a message on alarms/1")
    give(mesh, WIDER, "h")
    expect_all(at_h, sent)


def test_a_flow_that_is_removed_and_put_back_during_an_outage_keeps_its_order(sites):
    mesh = sites("hm", Company).start()
    old_flow_goes_on(mesh, "m", "h", "before")
    at_h, sent = mesh.client("h", "site/m/telemetry/#"), numbered(200, size=4000)
    assert mesh.routers["h"].stop() == 0
    fill_log(mesh, "m", sent[:190], "telemetry/1")
    give(mesh, NEWS, "m")
    give(mesh, FLOWS, "")
    restart(mesh, "m").wait_for_log("subscribed to")
    fill_log(mesh, "m", sent[190:], "telemetry/1")
    mesh.start_router("h")
    expect_all(at_h, sent)


def test_a_new_topic_waits_for_a_hub_that_still_checks_though_the_new_file_gives_all_sites_transit(sites):
    mesh = sites("hm hn", Company)
    mesh.flows = "[flow between]\nfrom = m\nto = n\ntopics = orders/#\n"
    mesh.start()
    at_n, sent = mesh.client("n", "alarms/#"), numbered(5)
    mesh.router = "dead_after = 5s\ntransit = all\n"
    give(mesh, mesh.flows.replace("orders/#", "orders/#, alarms/#"), "nm")
    await_filter(mesh, "m", 2)
    await_agreement(mesh, "m", "alarms/#")
    fill_log(mesh, "m", sent, "alarms/1")
    mesh.routers["h"].wait_for_log("m has sent a message on alarms/1")
    mesh.reload("h")
    expect_all(at_n, sent)
