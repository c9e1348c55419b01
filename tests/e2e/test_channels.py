"""Channels from a real aggregator to real routers, and the pages about subscriptions."""
import json

from harness import wait_for
from subscribers import HOT, Subscriber, knowing, reading
from web import make_token, page

# The routes from a to b and to c are direct and cost 201 together. A tree through b costs 110.
COSTS = {"ab": 100, "ac": 101, "bc": 10}


def report_costs(aggregator, costs):
    for name in "abc":
        links = [{"to": ends.replace(name, ""), "rtt_ms": cost}
                 for ends, cost in costs.items() if name in ends]
        aggregator.report(name, *links, interval_ms=3600000)


def rows(aggregator, path, tag, *attributes, **options):
    return [tuple(row.get(name) for name in attributes)
            for row in aggregator.get(path, format="xml", **options).xml.iter(tag)]


def test_a_channel_forms_saves_a_link_keeps_to_a_delay_bound_and_shows_in_the_portal(sites, start_aggregator):
    mesh = knowing(sites, "ab bc ac")
    mesh.has_readable_frames = True
    mesh.aggregator = aggregator = start_aggregator()
    report_costs(aggregator, COSTS)
    mesh.start()
    bob, cy, source = Subscriber(mesh, "b"), Subscriber(mesh, "c"), mesh.client("a")
    bob.start("bob/hot", HOT)
    bob.start("bob/<b>", HOT + " AND value > 1000")
    cy.start("cy/all", "type IS_A brick:Sensor")
    over_ac, hot, every = mesh.client("c", "kbn/in/a"), [], []

    def last_took_the_direct_link():
        """Sends one for both sites, and then one that may overtake it on the way to c."""
        hot.append(reading("Temperature_Sensor", 40, number=len(hot)))
        every.extend([hot[-1], reading("Humidity_Sensor", 50, number=len(hot))])
        source.publish("plant/valve", "for nobody")
        source.publish("plant/t", every[-2])
        source.publish("plant/rh", every[-1])
        bob.expect("bob/hot", hot)
        cy.expect("cy/all", every)

        def crossed(payload):
            return payload.encode() in b"".join(message.payload for message in list(over_ac.messages))
        wait_for(lambda: crossed(every[-1]), "the message that only c wants")
        return crossed(hot[-1])

    wait_for(lambda: not last_took_the_direct_link(), "a channel")
    name, rendezvous, cost = rows(aggregator, "/channels", "channel", "name", "rendezvous", "cost")[0]
    assert (rendezvous, cost) == ("a", "110")
    tree = page(aggregator, "/map", channel=name).xpath("//a[contains(@class, 'arrow up on-route')]/@href")
    assert sorted(tree) == ["link?from=a&to=b", "link?from=b&to=c"]
    assert rows(aggregator, "/kbn-table", "entry", "to", "next", "where", from_="a") == [
        ("b", "b", HOT), ("c", "c", "type IS_A brick:Sensor")]
    assert rows(aggregator, "/subscriptions", "subscription", "name", "state", "covered_by", from_="b") == [
        ("bob/hot", "active", None), ("bob/<b>", "active", "bob/hot")]
    assert "bob/<b>" in page(aggregator, "/broker", name="b").text_content()
    wait_for(lambda: mesh.status("a")["trees_cost"] < mesh.status("a")["routes_cost"], "a saving")
    wait_for(lambda: rows(aggregator, "/subscriptions", "savings", "withheld", "screened", "matched") == [
        (str(len(hot)), str(3 * len(hot)), str(3 * len(hot)))], "the counts")

    for limits, names in ({"brokers": "c"}, [("cy/all",)]), ({"metrics": "rtt_ms"}, []):
        token = make_token(aggregator, str(len(names)), "viewer", **limits)
        assert rows(aggregator, "/subscriptions", "subscription", "name", token=token) == names
        assert len(rows(aggregator, "/kbn-table", "entry", token=token)) == len(names)
        assert not rows(aggregator, "/channels", "channel", token=token)
        assert aggregator.get("/map", channel=name, token=token).status == 404

    # The way through b takes 55 ms.
    cy.start("cy/quick", "value = 0", max_delay="52ms")
    assert last_took_the_direct_link()
    cy.ask("cy/quick", "")
    wait_for(lambda: not last_took_the_direct_link(), "the channel again")

    def set_channels(switch, process, path, mesh_text):
        path.write_text(f"{mesh_text}channels = {switch}\n")
        process.reload()

    for reader in (mesh.routers["a"], mesh.mesh_path, mesh.mesh()), (
            aggregator.process, aggregator.mesh_path, "[knowledge]\n"):
        set_channels("off", *reader)
        wait_for(last_took_the_direct_link, "the routes, with channels off")
        if reader[0] is aggregator.process:
            wait_for(lambda: "channels = off" in page(aggregator, "/channels").text_content(), "none listed")
        set_channels("on", *reader)
        wait_for(lambda: not last_took_the_direct_link(), "the channel, once they are on")
    report_costs(aggregator, {"ab": 100, "ac": 101})
    wait_for(lambda: ("110",) not in rows(aggregator, "/channels", "channel", "cost"), "a new plan")
    wait_for(last_took_the_direct_link, "the routes")


def test_bad_demand_is_refused_with_its_cause(aggregator):
    aggregator.request("POST", "/api/v1/routers", '<router broker="a"/>')
    token = make_token(aggregator, "a", "broker", brokers="a")
    good = {"version": 1, "broker": "a", "revision": 7, "matches": "x", "samples": [{"rate": -1}, 5],
            "subscriptions": [{"name": "o/\u0001", "until": 3}, None]}
    for body, status, text in [("{", 400, "line 1"), ({**good, "version": 2}, 400, "version"),
                               ({**good, "broker": "b"}, 403, "may not report"),
                               ({**good, "samples": [{}] * 501}, 413, "500 samples"),
                               (good, 200, '"revision":7')]:
        body = body if body == "{" else json.dumps(body)
        answer = aggregator.request("POST", "/api/v1/demand", body, token=token)
        assert (answer.status, text in answer.text) == (status, True), answer.text
    assert "o/?" in page(aggregator, "/subscriptions").text_content()
