"""Flows through crashes, restarts and changed files, as a company with several factories meets them."""
import shutil

import pytest
from harness import wait_for
from subscribers import Subscriber, reading
from test_flows import FLOWS, Company, all_bytes, topics
from test_subscription_queries import HOT, mapped, values
from test_subscription_queries import start as start_query

pytestmark = pytest.mark.slow
COPY = "[flow copy]\nfrom = role=factory\nto = i\ntopics = telemetry/#\nadd_prefix = {to}/{from}-{to}/\n"


def test_large_messages_arrive_once_under_each_of_two_prefixes_through_crashes(sites, start_aggregator):
    mesh = sites([("h", "i"), ("h", "Köln 2"), ("h", "n")], Company)
    mesh.flows += COPY
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.start()
    source, at_i, at_n = mesh.client("Köln 2"), mesh.client("i", "site/#", "i/#"), mesh.client("n", "#")
    sent = []
    for victim in "h", "i", "Köln 2", "i":
        for _ in range(8):
            sent.append(f"{len(sent)} " + "bulk" * 50000)
            source.publish("telemetry/x", sent[-1], qos=2)
        mesh.routers[victim].kill()
        mesh.start_router(victim)
    source.publish("telemetry/x", "end", qos=2)
    for topic in "site/Köln 2/telemetry/x", "i/Köln 2-i/telemetry/x":
        at_i.expect("end", topic)
        assert [text[:3] + str(len(text)) for text in at_i.payloads(topic)[:-1]] == [
            text[:3] + str(len(text)) for text in sent]
    assert b"bulk" not in all_bytes(at_n)

    def has_rates():
        source.publish("telemetry/y", "more")
        flows = mesh.aggregator.get("/api/v1/flows", format="json").json["flows"]
        return {flow["name"] for flow in flows if flow.get("sent_per_s") and flow.get("received_per_s")}

    wait_for(lambda: has_rates() == {"telemetry", "copy"}, "the rates")


def test_values_and_deletions_follow_a_file_that_changed_while_the_routers_were_stopped(sites):
    mesh = sites("hm", Company).start()
    at_m = mesh.client("m")
    for topic in "telemetry/a", "telemetry/gone", "telemetry/debug/b", "telemetry/recipes/c":
        at_m.publish(topic, "1", retain=True)
    wait_for(lambda: len(mesh.values("h")) == 3, "the first values")
    for name in "hm":
        mesh.routers[name].stop()
    at_m.publish("telemetry/gone", "", retain=True)
    at_m.publish("telemetry/recipes/c", "secret", retain=True)
    mesh.flows = FLOWS.replace("except = telemetry/debug/#", "").replace("site/{from}/", "new/{from}/")
    mesh.settings["m"] = "private = telemetry/recipes/#"
    mesh.write_mesh()
    at_h = mesh.client("h", "#")
    for name in "mh":
        mesh.start_router(name)
    at_m.publish("telemetry/last", "1", retain=True)
    wait_for(lambda: {topic for topic in mesh.values("h") if topic.startswith("new/")} == {
        "new/m/telemetry/a", "new/m/telemetry/debug/b", "new/m/telemetry/last"}, "the renamed values")
    assert b"secret" not in all_bytes(at_h)


@pytest.mark.parametrize("loses_folder", [False, True])
def test_a_hub_passes_no_factory_s_values_on_by_a_flow_that_has_their_new_names(sites, loses_folder):
    mesh = sites("hm hn", Company)
    mesh.flows += "[flow news]\nfrom = h\nto = role=factory\ntopics = site/#\n"
    mesh.start()
    at_n, at_h = mesh.client("n", "#"), mesh.client("h")
    mesh.client("m").publish("telemetry/a", "of m", retain=True)
    wait_for(lambda: mesh.values("h"), "the value")
    mesh.routers["h"].kill()
    if loses_folder:
        shutil.rmtree(mesh.data("h"))
    mesh.start_router("h").wait_for_log("subscribed to")
    mesh.routers["n"].stop()
    shutil.rmtree(mesh.data("n"))
    at_h.publish("site/news", "for all", retain=True)
    mesh.start_router("n")
    wait_for(lambda: "site/news" in topics(at_n), "the hub's own value")
    at_h.publish("site/fence", "end")
    wait_for(lambda: "site/fence" in topics(at_n), "a later message")
    assert b"of m" not in all_bytes(at_n)


def test_a_query_at_another_site_sees_nothing_that_is_private(sites):
    mesh = mapped(sites, "ab")
    mesh.has_readable_frames = True
    mesh.settings["a"] = "private = plant/secret/#"
    mesh.start()
    far, source, frames = Subscriber(mesh, "b"), mesh.client("a"), mesh.client("b", "#")
    start_query(far, "o/hot", HOT, lateness="0")
    for room in "secret", "open":
        source.publish(f"plant/{room}/reading", reading("Air_Temperature_Sensor", 40))
    assert wait_for(lambda: values(far, "o/hot", "room"), "a row") == ["http://example.org/roomopen"]
    assert b"secret" not in all_bytes(frames)
