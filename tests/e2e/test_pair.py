"""Two aggregators: either may die, and what people set at one reaches the other."""
import resource
import shutil
import signal

import pytest

from clusters import Member, start_all
from harness import BIN, free_port, run, stopwatch, wait_for
from monitors import Nat
from routers import Stream
from test_notify import fetch
from web import Visitor, make_token, page, submit


@pytest.fixture
def pair(spawn, tmp_path):
    """Not started yet. `pair[0].mesh_path` holds their URLs, for more to be added."""
    (tmp_path / "peer.key").write_text("a key that both of them hold\n")
    members = [Member(spawn, tmp_path, name, "[aggregator]\npeer_key_file = peer.key\n")
               for name in ("first", "second")]
    (tmp_path / "mesh.conf").write_text(f"[aggregator]\nurl = {members[0].url}, {members[1].url}\n")
    return members


def extend(path, text):
    path.write_text(path.read_text() + text)


def shared_token(aggregator, folder):
    (folder / "site.token").write_text(make_token(aggregator, "sites", "broker"))
    return folder / "site.token"


@pytest.mark.parametrize("victim", [0, 1], ids=["the followed one", "the other"])
def test_killing_either_loses_no_report_message_or_drain(pair, victim, sites, spawn, tmp_path):
    dying, surviving = pair[victim], pair[1 - victim]
    mesh = sites("ab ac cb ad db")
    ports = {name: free_port() for name in mesh.names}
    mesh.settings = {name: f"probe_port = {port}" for name, port in ports.items()}
    wire = mesh.wire("a", "b")
    with Nat(ports["b"]) as probes:
        # The routers' own heartbeats take 5 s here, and d is the worse way round.
        mesh.extra += (f"probe_port = {probes.port}\n{dying.mesh_path.read_text()}"
                       "[monitor]\nprobe_listen = 127.0.0.1\nreport_interval = 100ms\n"
                       "bandwidth_interval = off\n"
                       "[rule detours]\nwhen = //link[@to = 'c']\naction = penalize 1s\n"
                       "[rule longer-detours]\nwhen = //link[@to = 'd']\naction = penalize 5s\n")
        mesh.write_mesh()
        start_all(*pair)
        token = ["--token-file", shared_token(pair[0], tmp_path)]
        mesh.start(lambda name: token)
        monitors = [spawn([BIN / "kbn-monitor", "--config", mesh.mesh_path, "--broker", name, *token,
                           "--data", tmp_path / f"monitor-{name}"]) for name in mesh.names]
        router = mesh.routers["a"]
        router.wait_for_log("following the routes")
        for each in pair:
            wait_for(lambda: len(each.get("/api/v1/network").xml.xpath("//link[@cost]")) == 10, "all links")
        subscriber, stream = mesh.client("b", "plant/#"), Stream(mesh.client("a"), "plant/x")
        stream.reaches(subscriber)

        stream.limit += 600
        submit(dying, "/api/v1/overrides", kind="drain", from_="c", for_="1h")
        dying.process.kill()
        assert [(each["kind"], each["from"]) for each in surviving.overrides()] == [("drain", "c")]
        stream.reaches(subscriber)

        stream.limit += 600
        before = len(router.log())
        with stopwatch(f"A reroute after the death of the {'other' if victim else 'followed'} aggregator"):
            wire.silent = probes.cut = True
            wait_for(lambda: "for b: next d" in router.log()[before:], "a route round the fault and drain")
        assert surviving.routes("a")["b"]["next"] == "d"
        assert f"following the routes of {surviving.url}" in router.log() or victim
        stream.reaches(subscriber)
        got, sent = stream.finish(subscriber)
        assert got == sent

        dying.start()
        for near, far in "ab", "ba", "ca", "da":
            until = surviving.samples(near, far)[-1]["time"]

            def history(aggregator):
                return [sample for sample in aggregator.samples(near, far) if sample["time"] <= until]

            wait_for(lambda: history(dying) == history(surviving), f"every report of {near}")
            assert len(history(dying)) == len({sample["time"] for sample in history(dying)}) > 5
        assert dying.overrides() == surviving.overrides()
        assert all(monitor.stop() == 0 for monitor in monitors)


def test_what_is_set_reaches_one_that_was_away_and_the_newest_change_wins(pair):
    first, second = pair
    start_all(*pair)
    for each in pair:
        each.report("a", {"to": "b", "rtt_ms": 200}, {"to": "c", "rtt_ms": 1}, interval_ms=3600000)
        assert [contact["name"] for contact in each.await_contacts("up")] == [
            other.url for other in pair if other is not each]
    leaver = make_token(first, "leaver", "viewer")
    assert second.get("/api/v1/status", token=leaver).status == 200
    assert second.get("/api/v1/status", token=first.token).status == 401, "each keeps its own first token"
    submit(second, "/api/v1/overrides", kind="drain", from_="a", to="c", for_="1h")

    second.process.kill()
    submit(first, "/api/v1/tokens", "DELETE", name="leaver")
    submit(first, "/api/v1/users", name="Zoë", role="operator", password="a long password")
    submit(first, "/api/v1/rules", name="slow", when="//link[@rtt_ms > 500]")
    submit(first, "/api/v1/overrides", kind="silence", from_="a", for_="1h")
    submit(first, "/api/v1/overrides", kind="pin", from_="a", to="b", next="b", for_="1h")
    assert first.await_contacts("unreachable")[0]["backlog"] == 5
    assert (first.metric("kbn_contact_up"), first.metric("kbn_contact_backlog")) == (0, 5)
    own = first.get("/metrics", links="off").text
    assert "kbn_contact_healthy" in own and "kbn_link_" not in own
    assert f"The peer {second.url} is unreachable" in page(first, "/links").text_content()
    assert f"{second.url}, unreachable since" in first.kbnctl("status").stdout
    limited = page(first, "/", token=make_token(first, "limited", "viewer", brokers="a")).text_content()
    assert "unreachable" in limited and second.url not in limited
    first.process.kill()

    second.start()
    submit(second, "/api/v1/rules", name="slow", when="//link[@rtt_ms > 100]")
    submit(second, "/api/v1/overrides", "DELETE", id=second.overrides()[0]["id"])
    first.start()
    for each in pair:
        each.await_contacts("up")
    for each in pair:
        assert sorted(override["kind"] for override in each.overrides()) == ["pin", "silence"]
        assert [(alert["rule"], "silenced_until" in alert) for alert in each.alerts()] == [("slow", True)]
        assert each.get("/api/v1/status", token=leaver).status == 401
        assert Visitor(each).sign_in(name="Zoë", password="a long password").status == 303
        assert "is unreachable" not in page(each, "/").text_content()

    second.process.kill()
    shutil.rmtree(second.data)
    second.start()
    wait_for(lambda: len(second.overrides()) == 2, "a replacement to have the settings")


def test_the_library_leaves_an_aggregator_that_hangs(pair, spawn, tmp_path):
    start_all(*pair)
    for each in pair:
        each.report("a", {"to": "b", "rtt_ms": 10}, {"to": "c", "rtt_ms": 8}, interval_ms=3600000)
    example = spawn([BIN.parent / "examples/follow-routes", ",".join(each.url for each in pair),
                     shared_token(pair[0], tmp_path), "a"])
    wait_for(lambda: "b: next b" in example.output(), "the first table")
    pair[0].process.child.send_signal(signal.SIGSTOP)
    pair[1].report("a", {"to": "c", "rtt_ms": 8}, interval_ms=3600000)
    wait_for(lambda: "b: unreachable" in example.output(), "the other one's table")
    assert f"{pair[0].url} has fallen silent" in example.log()
    submit(pair[1], "/api/v1/overrides", kind="drain", from_="a", for_="1h")
    pair[0].process.child.send_signal(signal.SIGCONT)
    wait_for(pair[0].overrides, "the drain")


def test_a_follower_leaves_an_aggregator_whose_disk_is_full(pair, spawn, tmp_path):
    start_all(*pair)
    for each in pair:
        each.report("a", {"to": "b"})
    urls = ",".join(each.url for each in pair)
    example = spawn([BIN.parent / "examples/follow-routes", urls, shared_token(pair[0], tmp_path), "a"])
    example.wait_for_log(f"following {pair[0].url}")
    resource.prlimit(pair[0].process.child.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert pair[0].post_report('<report broker="a"/>').status == 503
    example.wait_for_log(f"following {pair[1].url}")
    pair[0].process.kill()


def test_alertmanager_sees_one_alert_and_no_stale_one_from_an_aggregator_that_returns(pair, spawn, tmp_path):
    first, second = pair
    address, config = f"127.0.0.1:{free_port()}", tmp_path / "alertmanager.yml"
    config.write_text("route: {receiver: all}\nreceivers: [{name: all}]\n")
    spawn(["prometheus-alertmanager", f"--config.file={config}", f"--storage.path={tmp_path / 'am'}",
           f"--web.listen-address={address}", "--cluster.listen-address="])
    extend(first.mesh_path, f"[notify]\nalertmanager = http://{address}\nresend_interval = 1h\n"
                            "[rule slow]\nwhen = //link[@rtt_ms > 100]\n")

    def active():
        return sorted(alert["labels"].get("to", "watchdog")
                      for alert in fetch(f"http://{address}/api/v2/alerts") or [])

    def report(aggregator, **round_trips):
        aggregator.report("a", *({"to": to, "rtt_ms": ms} for to, ms in round_trips.items()),
                          interval_ms=3600000)

    start_all(*pair)
    report(first, b=200, only_first=200)
    report(second, b=201, only_second=200)
    wait_for(lambda: active() == ["b", "only_first", "only_second", "watchdog"], "both to have told")

    first.process.kill()
    report(second, b=1)
    wait_for(lambda: "b" not in active(), "the end of the alert")
    first.start()
    first.await_contacts("up")
    report(second, b=1, later=200)
    wait_for(lambda: "later" in active(), "the next alert")
    assert "b" not in active()
    second.process.kill()
    report(first, b=1, alone=200)
    wait_for(lambda: "alone" in active() and "b" not in active(), "the one that is left to speak")


def test_a_wrong_key_is_named_and_opens_nothing(pair, tmp_path):
    first, second = pair
    second.local_path.write_text("[aggregator]\npeer_key_file = other.key\n")
    (tmp_path / "other.key").write_text("short")
    refusal = run("kbn-aggregator", "--local", second.local_path, "--check", expect=2).stderr
    assert "at least 16 characters" in refusal
    assert "--local" in run("kbn-aggregator", "--config", second.local_path, "--check", expect=2).stderr
    (tmp_path / "other.key").write_text("another key, and long enough")
    start_all(*pair)
    wait_for(lambda: any("refuses our key" in each.get("problem", "") for each in first.contacts()), "why")
    key = (tmp_path / "peer.key").read_text().strip()
    assert first.get("/api/v1/tokens", token=key).status == 401
    assert first.request("POST", "/api/v1/peer", "{", token=key).status == 400
    (tmp_path / "other.key").write_text(key)
    second.process.reload()
    first.await_contacts("up")
