"""A redundant flow between real routers, as its operator sees it."""
import pytest
from harness import wait_for
from routers import Stream
from web import submit

pytestmark = pytest.mark.slow
FLOW = ("[router]\ndead_after = 5s\ntransit = all\n"
        "[flow alarms]\nfrom = a\nto = b\ntopics = alarms/#\nredundant = on\npriority = high\n")


def test_one_path_is_told_while_the_other_is_drained_or_dead(sites, start_aggregator):
    mesh = sites("ab ac cb")
    mesh.extra = FLOW
    mesh.aggregator = start_aggregator(mesh.mesh())
    for near, far in ("a", "bc"), ("b", "ac"), ("c", "ab"):
        mesh.aggregator.report(near, *({"to": name, "rtt_ms": 10} for name in far), interval_ms=3600000)
    mesh.start()

    def summaries(states=("pending", "firing")):
        return [alert["summary"] for alert in mesh.aggregator.alerts()
                if alert["rule"] == "flow-single-path" and alert["state"] in states]

    at_b, stream = mesh.client("b", "alarms/#"), Stream(mesh.client("a"), "alarms/x", qos=2)

    def has_copies():
        stream.reaches(at_b)
        return mesh.link("c", "b").get("forwarded") and mesh.link("a", "b").get("forwarded")

    wait_for(has_copies, "copies on both paths")
    wait_for(lambda: not summaries(), "no alert")
    drain = submit(mesh.aggregator, "/api/v1/overrides", kind="drain", from_="c")
    assert "only one path leads to b" in wait_for(lambda: summaries(["firing"]), "the alert", 90)[0]
    stream.reaches(at_b)
    submit(mesh.aggregator, "/api/v1/overrides", "DELETE", id=drain.xml.get("id"))
    wait_for(lambda: not summaries(), "the alert's end")
    mesh.routers["c"].kill()
    wait_for(summaries, "the alert")
    stream.reaches(at_b)
    arrived, sent = stream.finish(at_b)
    assert arrived == sent
