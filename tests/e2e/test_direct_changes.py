"""Direct links while their mesh file, their certificates and their lines change, with messages under way."""
import contextlib
import socket

import pytest
from direct import DirectSites
from harness import free_port, run, wait_for
from losing import await_alert
from monitors import StandIns, skip_without_ipv6
from secured import ENVIRONMENT
from test_direct_links import connections, direct, flow, watched  # noqa: F401

DAY_S = 86400


@contextlib.contextmanager
def both_ways(mesh, near, far):
    """Yields a function that waits for messages in each direction. In the end none may be missing."""
    flows = flow(mesh, near, far, f"plant/{near}"), flow(mesh, far, near, f"plant/{far}")
    yield lambda: [each.advances() for each in flows]
    for each in flows:
        each.finish()


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_site_is_added_and_removed_by_reloads(direct, order):  # noqa: F811
    mesh = direct("ab").start()
    with both_ways(mesh, "a", "b") as advance:
        mesh.links.append("bc")
        mesh.listening.add("c")
        mesh.router_ports["c"] = free_port()
        mesh.launch().routers["c"].wait_for_log("subscribed to")
        from_c = flow(mesh, "c", "a", "plant/c")
        for name in order:
            advance()
            mesh.reload(name)
        from_c.advances()
        from_c.finish()
        mesh.links.remove("bc")
        mesh.listening.remove("c")
        mesh.reload("b")
        mesh.client("c").publish("plant/c", "from outside")
        mesh.routers["c"].wait_for_log("turns this site away")
        assert connections(mesh.router_ports["c"]) == 0
        advance()
        mesh.reload("a")
    assert "from outside" not in from_c.subscriber.payloads()


@pytest.mark.parametrize("listening", ["a", "b", "ab"])
def test_a_router_port_changes_to_one_that_is_in_use_at_first(watched, listening):  # noqa: F811
    mesh, moving = watched("ab"), listening[-1]
    mesh.listening = set(listening)
    mesh.start()
    with both_ways(mesh, "a", "b") as advance:
        advance()
        mesh.router_ports[moving] = port = free_port()
        with socket.create_server(("127.0.0.1", port)):
            mesh.reload()
            mesh.routers[moving].wait_for_log(f"cannot listen on port {port}.*in use")
            await_alert(mesh, moving, "router-failing", f"cannot listen on port {port}")
        mesh.routers[moving].wait_for_log(f"listening for routers on port {port}")
        advance()


def test_a_links_urls_change(watched):  # noqa: F811
    mesh = watched("ab")
    mesh.listening = {"b"}
    mesh.start()
    (_, one), (_, other) = mesh.direct_wire("b"), mesh.direct_wire("b")
    closed, by_broker = f"kbns://127.0.0.1:{free_port()}", f"mqtt://127.0.0.1:{mesh.ports['b']}"
    with both_ways(mesh, "a", "b") as advance:
        for turn, urls in enumerate([[one], [closed, other], [closed, by_broker], [by_broker], [one], []]):
            mesh.extra = f"[link a -> b]\nurl = {', '.join(urls)}\n" if urls else ""
            mesh.reload(*("ab" if turn % 2 else "ba"))
            wait_for(lambda: mesh.link("a", "b").get("url") == (urls or [mesh.url("b")])[-1], f"{urls}")
            advance()


def test_a_mesh_moves_from_its_brokers_to_direct_links_and_the_log_stays_short(watched):  # noqa: F811
    mesh = watched("ab bc")
    mesh.listening = set()
    mesh.start()
    with both_ways(mesh, "a", "c") as advance:
        advance()
        mesh.listening = set("abc")
        mesh.reload("b")
        mesh.routers["a"].wait_for_log("a -> b is down")
        wait_for(lambda: mesh.status("b").get("denied"), "the frames to be counted")
        assert 0 < mesh.routers["b"].log().count("has come through the broker") <= 2
        mesh.reload("a", "c")
        advance()
    assert all(mesh.link(*ends)["url"].startswith("kbns") for ends in ("ab", "ba", "bc", "cb"))


def issue_at(mesh, site, offset_s):
    """Gives one site a certificate of 30 days, from a host whose clock is off by this much."""
    clock = StandIns(mesh.folder / "stand-ins")
    clock.set("clock", str(offset_s))
    others = {path: path.read_bytes() for path in mesh.folder.glob("*.keys/tls.crt")
              if path.parent.stem != site}
    run("kbnctl", "renew", "--config", mesh.mesh_path, "--days", 30, env=ENVIRONMENT | clock.environment)
    for path, content in others.items():
        path.write_bytes(content)


@pytest.mark.parametrize("site, offset_s, words", [
    ("a", -40 * DAY_S, "has expired"), ("b", -40 * DAY_S, "has expired"), ("a", 9 * DAY_S, "not yet valid")])
def test_a_certificate_out_of_its_time_is_named_at_both_ends(watched, site, offset_s, words):  # noqa: F811
    """Only a dials."""
    mesh, other = watched("ab"), "ab".replace(site, "")
    mesh.listening = {"b"}
    mesh.make_keys()
    issue_at(mesh, site, offset_s)
    mesh.launch().routers["b"].wait_for_log("subscribed to")
    messages = flow(mesh, "b", "a")
    mesh.routers[site].wait_for_log(f"this site's certificate.*{words}.*kbnctl renew")
    mesh.routers[other].wait_for_log(f"{site}(:| at).*its certificate is refused.*{words}.*kbnctl renew")
    for name in "ab":
        wait_for(lambda: words in str(mesh.status(name)), f"the status of {name} to say why")
    run("kbnctl", "renew", "--config", mesh.mesh_path, env=ENVIRONMENT)
    mesh.reload(site)
    messages.finish()


class OnIpv6(DirectSites):
    def mesh(self):
        return super().mesh().replace("host = 127.0.0.1", "host = ::1").replace("= 127.0.0.1\n", "= ::1\n")


def test_routers_that_dial_each_other_at_once_over_ipv6_keep_one_connection(sites):
    skip_without_ipv6()
    mesh = sites("ab", OnIpv6).start()
    with both_ways(mesh, "a", "b") as advance:
        for _ in range(3):
            # Each dials again as soon as it has the other's new port.
            mesh.router_ports = {name: free_port() for name in "ab"}
            mesh.write_mesh()
            for router in mesh.routers.values():
                router.reload()
            for name, port in mesh.router_ports.items():
                mesh.routers[name].wait_for_log(f"listening for routers on port {port}")
            advance()
            wait_for(lambda: connections(*mesh.router_ports.values()) == 1, "one connection")
    assert all("kbns://[::1]:" in router.log() for router in mesh.routers.values())


@pytest.mark.parametrize("inner", "ab")
def test_a_nat_forgets_a_connection_and_tells_neither_end(direct, inner):  # noqa: F811
    mesh, outer = direct("ab"), "ab".replace(inner, "")
    mesh.listening = {outer}
    wire, url = mesh.direct_wire(outer)
    mesh.extra = f"[router]\ndead_after = 1s\n[link {inner} -> {outer}]\nurl = {url}\n"
    mesh.start()
    with both_ways(mesh, "a", "b") as advance:
        advance()
        wire.forget()
        advance()
    wait_for(lambda: connections(mesh.router_ports[outer]) == 1, "the dead connection to be closed")
