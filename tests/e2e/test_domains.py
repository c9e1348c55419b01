"""Aggregators that each serve a domain, under a parent that sees them all."""
import pytest

from clusters import Domains, Member, start_all
from harness import report, run, wait_for
from web import make_token, page, submit

NEIGHBOURS = {"a": "b", "b": "c", "c": "b", "d": "c"}


@pytest.fixture
def domains(spawn, tmp_path):
    made = Domains(spawn, tmp_path, "parent_token_file = up.token\n")
    made.parent.start()
    (tmp_path / "up.token").write_text(make_token(made.parent, "up", "broker", brokers=list("abcd")))
    return made


def brokers(aggregator):
    return {each.get("id"): each.get("state") for each in aggregator.get("/api/v1/network").xml}


def test_a_parent_routes_across_domains_and_misses_nothing_of_an_outage(domains):
    parent, east = domains.parent, domains.east
    start_all(east, domains.west)
    for name in "abcd":
        domains.monitor(name, "--token-file", domains.home(name).token_path)
    wait_for(lambda: "d" in parent.routes("a"), "a route across both domains")
    assert [via["broker"] for via in parent.routes("a")["d"]["vias"]] == ["b", "c"]
    own = [{"a": "up", "b": "up"}, {"c": "up", "d": "up"}]
    wait_for(lambda: [brokers(east), brokers(domains.west)] == own, "each domain to have just its own")
    assert parent.get("/api/v1/network").xml.xpath("broker[@domain = 'west']/@id") == ["c", "d"]

    parent.process.kill()
    east.await_contacts("unreachable")
    assert f"The parent {parent.url} is unreachable" in page(east, "/").text_content()
    wait_for(lambda: east.metric("kbn_contact_backlog") >= 6, "reports to wait")
    east.process.kill()
    start_all(east, parent)
    for near, far in NEIGHBOURS.items():
        made = domains.home(near).samples(near, far)
        wait_for(lambda: all(parent.samples(near, far).count(each) == 1 for each in made), f"all of {near}")
    east.await_contacts("up")


def test_a_report_that_the_parent_refuses_holds_up_no_other(domains):
    parent, east = domains.parent, domains.east
    east.start()
    parent.process.kill()
    for name in "a", "new", "b":
        east.report(name, {"to": "c", "rtt_ms": 5}, interval_ms=3600000)
    parent.start()
    wait_for(lambda: parent.samples("a", "c") and parent.samples("b", "c"), "the other reports")
    assert 'may not report for "new"' in east.await_contacts("behind")[0]["problem"]
    submit(parent, "/api/v1/tokens", "PUT", name="up", role="broker")
    assert east.await_contacts("up")[0]["lost"] == 0
    assert [len(parent.samples(name, "c")) for name in ("a", "new", "b")] == [1, 1, 1]


def test_one_aggregator_serves_two_domains_and_sends_drains_and_pins_to_the_parent(domains):
    parent, both = domains.parent, domains.east
    both.local_path.write_text(both.local_path.read_text().replace("east", "east, west"))
    domains.mesh = domains.mesh.replace(domains.west.url, both.url)
    domains.write()
    both.start()
    for name in "abcd":
        domains.monitor(name, "--token-file", both.token_path)
    wait_for(lambda: "d" in parent.routes("a") and "d" in both.routes("a"), "a route across both domains")
    for command in ("drain", "a", "b"), ("pin", "a", "d", "b"):
        assert f"set it at {parent.url}" in both.kbnctl(*command, expect=1).stderr
        parent.kbnctl(*command)
    both.kbnctl("silence", "a")
    assert [each["kind"] for each in both.overrides()] == ["silence"]


def test_both_of_a_pair_pass_on_a_report_and_the_parent_counts_it_once(domains, spawn, tmp_path):
    parent, east = domains.parent, domains.east
    (tmp_path / "peer.key").write_text("a key that both of them hold")
    east.local_path.write_text(east.local_path.read_text() + "peer_key_file = peer.key\n")
    twin = Member(spawn, tmp_path, "twin", east.local_path.read_text())
    domains.mesh = domains.mesh.replace(east.url, f"{east.url}, {twin.url}")
    domains.write()
    start_all(east, twin)
    token = make_token(east, "a", "broker")
    for each in east, twin:
        assert each.post_report(report("a", {"to": "b"}, run="r", seq=1), token=token).status == 204
    wait_for(lambda: parent.metric("kbn_repeated_reports_total") == 1, "the second copy")
    assert len(parent.samples("a", "b")) == 1


@pytest.mark.parametrize("mesh, local, complaint", [
    ("[broker e]\nhost = e\ndomain = eats\n", "", 'no [domain eats]; did you mean "east"?'),
    ("[domain far.east]\nurl = http://x\n", "", "will not do as a name"),
    ("[domain north]\n", "", 'has no "url"'),
    ("[domain north]\nurl = {parent}\n", "", "needs an aggregator of its own"),
    ("", "[aggregator]\ndomain = east\n", "parent_token_file"),
    ("[jetstream]\nurl = nats://x\nusername = u\npassword = p\n", "", "--local"),
    ("[jetstream]\nreplicas = 3\n", "", "set url too"),
    ("[jetstream]\nurl = nats://x\nca_file = absent.pem\n", "", "absent.pem"),
])
def test_a_mistake_is_named(spawn, tmp_path, mesh, local, complaint):
    domains = Domains(spawn, tmp_path)
    domains.write(mesh.format(parent=domains.parent.url))
    domains.parent.local_path.write_text(local)
    assert complaint in run("kbn-aggregator", "--check", "--config", domains.parent.mesh_path, "--local",
                            domains.parent.local_path, expect=2).stderr
