"""Real Mosquittos run with exactly the ACLs that kbnctl prints, and with the certificates that it makes."""
import getpass
import re
import ssl
import threading

import paho.mqtt.client as mqtt

from harness import ROOT, free_port, wait_for
from routers import Client
from secured import Secured

# The hub cannot dial b, so its frames for b wait in its outbox.
MESH = """
[broker hub]
host = 127.0.0.1
url = mqtts://127.0.0.1:{hub}
peers = a, b.east
topics = telemetry/#

[broker a]
host = 127.0.0.1
url = mqtts://127.0.0.1:{a}
topics = cmd/a/#
private = telemetry/recipes/#

[broker b.east]
host = 127.0.0.1
url = mqtts://127.0.0.1:{b}
dial_only = on
topics = cmd/b/#
"""


class AsRouter(Client):
    """A client with the certificate of a site."""

    def __init__(self, port, keys, *filters):
        self.messages, granted = [], threading.Event()
        self.paho = mqtt.Client(protocol=mqtt.MQTTv5)
        context = ssl.create_default_context(cafile=keys / "ca.crt")
        context.load_cert_chain(keys / "tls.crt", keys / "tls.key")
        self.paho.tls_set_context(context)
        self.paho.on_message = lambda client, data, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *arguments: granted.set()
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        self.paho.subscribe([(each, mqtt.SubscribeOptions(1)) for each in filters])
        wait_for(granted.is_set, "a subscription")


def start_broker(mesh, site, port):
    """Starts it as the docs say, and returns the port of a further listener, which has no ACL."""
    (acl := mesh.folder / f"{site}.acl").write_text(mesh.kbnctl("acl", site).stdout)
    listener = re.search(r"listener 8883\n(.*?)```", (ROOT / "docs/keys.md").read_text(), re.DOTALL)[1]
    listener = listener.replace("/etc/mosquitto/kbn", f"{mesh.folder}/{site}.keys")
    (path := mesh.folder / f"{site}.mosquitto").write_text(
        f"user {getpass.getuser()}\nper_listener_settings true\nlistener {port} 127.0.0.1\n"
        f"{listener.replace('/etc/mosquitto/acl', str(acl))}"
        f"listener {(plain := free_port())} 127.0.0.1\nallow_anonymous true\n")
    mesh.spawn(["/usr/sbin/mosquitto", "-c", path]).wait_for_log("running")
    return plain


def test_messages_flow_under_the_printed_acls_and_a_neighbour_gets_no_further(spawn, tmp_path):
    mesh, ports = Secured(spawn, tmp_path), {site: free_port() for site in ("hub", "a", "b.east")}
    mesh.describe(extra=MESH.format(hub=ports["hub"], a=ports["a"], b=ports["b.east"]))
    printed = mesh.kbnctl("init").stdout
    mesh.aggregator()
    clients = {}
    for site, port in ports.items():
        assert mesh.kbnctl("acl", site).stdout in printed
        clients[site] = Client(start_broker(mesh, site, port), "#")
        with open(mesh.folder / f"{site}.local.conf", "a") as local:
            local.write(f"[router]\nca_file = {site}.keys/ca.crt\ndead_after = 5s\n")
    hub, a, b = clients.values()
    nosy = AsRouter(ports["hub"], mesh.folder / "a.keys", "#")
    own = AsRouter(ports["a"], mesh.folder / "a.keys", "#")
    routers = [mesh.daemon("kbn-router", site) for site in ports]

    a.publish("telemetry/x", "from a", retain=True)
    b.publish("telemetry/y", "from b", retain=True)
    hub.publish("cmd/a/stop", "to a", retain=True)
    hub.publish("cmd/b/stop", "to b", retain=True)
    for client, payload in (hub, b"from a"), (hub, b"from b"), (a, b"to a"), (b, b"to b"):
        wait_for(lambda: payload in [each.payload for each in list(client.messages)], payload)

    assert "It arrived at hub." in mesh.kbnctl("trace", "b.east", "hub").stdout
    as_neighbour = mesh.kbnctl("trace", "hub", "a", "--local", "a.local.conf", expect=1)
    assert "refuses kbn/router/#" in as_neighbour.stderr

    # A router that may not read what it has delivered must not deliver it again at its next start.
    routers[1].stop()
    routers[1] = mesh.daemon("kbn-router", "a")
    routers[1].wait_for_log("a -> hub is up")
    a.publish("telemetry/z", "back")
    hub.publish("cmd/a/go", "again", retain=True)
    for client, payload in (hub, b"back"), (a, b"again"):
        wait_for(lambda: payload in [each.payload for each in list(client.messages)], payload)

    for topic in ("kbn/in/b.east", "kbn/in/hub", "kbn/out/b.east", "kbn/sites/b.east", "cmd/b/stop",
                  "telemetry/y"):
        nosy.publish(topic, "forged")
    nosy.publish("kbn/in/a", "")
    hub.publish("kbn/out/a/last", "the end")
    wait_for(lambda: any(each.topic == "kbn/out/a/last" for each in list(nosy.messages)), "its own outbox")
    wait_for(lambda: any(each.topic == "kbn/out/a/last" for each in list(hub.messages)), "all before it")
    seen = [(each.topic, each.payload) for each in list(hub.messages)]
    assert ("kbn/in/a", b"") in seen and not [topic for topic, payload in seen if payload == b"forged"]
    assert {"kbn/out/b.east", "kbn/in/b.east"} <= {topic for topic, _ in seen}
    assert {each.topic for each in list(nosy.messages)} <= {"kbn/out/a", "kbn/out/a/last"}

    # Even a site's own router gets only what flows take, and may write only what they bring.
    own.publish("payroll/x", "forged")
    a.publish("payroll/x", "salaries")
    a.publish("telemetry/recipes/x", "flour")
    a.publish("telemetry/x", "the end")
    for client in own, a:
        wait_for(lambda: b"the end" in [each.payload for each in list(client.messages)], "all before it")
    assert (own.payloads("payroll/x"), a.payloads("payroll/x")) == ([], ["salaries"])
    assert not own.payloads("telemetry/recipes/x")

    found = mesh.kbnctl("doctor", "--config", "mesh.conf", "--broker", "a", "--local", "a.local.conf",
                        expect=1)
    assert set(re.findall(r"(?m)^(?:problem|warning) +(\S+)", found.stdout)) <= {"probes", "alerts", "queue"}
    assert mesh.kbnctl("query", "count(//@router_trouble)").stdout == "0\n", [each.log() for each in routers]
    assert a.payloads("cmd/a/stop") == ["to a"]
    for client in hub, a, b, nosy, own:
        client.close()


def test_the_acl_follows_the_mesh_file_and_refuses_a_site_without_a_router(spawn, tmp_path):
    mesh = Secured(spawn, tmp_path)
    mesh.kbnctl("init", "a=mqtt://h", "+/#: x=mqtt://i", "watched=j", "far=mqtt://k")
    assert "neighbour" not in mesh.kbnctl("acl", "a").stdout
    mesh.mesh_path.write_text(re.sub(r"router_port = .*\n", "", mesh.mesh_path.read_text()))
    acl = mesh.kbnctl("acl", "a").stdout
    assert re.findall(r"(?m)^user (.*)\ntopic write (.*)\ntopic read (.*)", acl) == [
        (f"router-{name}", f"kbn/in/{name}", f"kbn/out/{name}/#") for name in ("%2B%2F%23%3A%20x", "far")]
    mesh.append("[broker new]\nhost = l\nurl = mqtt://l\npeers = far\ntopics = news/#\n")
    assert re.findall(r"ACL of the broker (\w+)", mesh.kbnctl("init").stdout) == ["far", "new"]
    assert "topic read news/#" in mesh.kbnctl("acl", "a").stdout
    assert "topic write news/#" in mesh.kbnctl("acl", "new").stdout
    assert "no MQTT url" in mesh.kbnctl("acl", "watched", expect=2).stderr
    assert 'did you mean "far"' in mesh.kbnctl("acl", "fat", expect=2).stderr


def test_a_router_reads_and_writes_each_flow_under_its_own_sites_names(spawn, tmp_path):
    mesh = Secured(spawn, tmp_path)
    mesh.describe(extra="""
        [router]
        transit = hub
        [knowledge]
        subscribable = meters/#
        [broker hub]
        host = h
        url = mqtt://h
        peers = mill, mine
        subscribable =
        [broker mill]
        host = i
        url = mqtt://i
        private = telemetry/recipes/#
        [broker mine]
        host = j
        url = mqtt://j
        [flow telemetry]
        from = mill, mine
        to = hub
        topics = telemetry/#
        add_prefix = site/{from}/
        [flow commands]
        from = hub
        to = mill
        topics = site/{to}/cmd/#
        strip_prefix = site/{to}/
        """)

    def rules(site):
        return re.findall(r"(?m)^topic (\w+ (?!kbn/|\$).*)", mesh.kbnctl("acl", site).stdout)

    assert rules("mill") == ["read telemetry/#", "write cmd/#", "read meters/#", "deny telemetry/recipes/#"]
    assert rules("mine") == ["read telemetry/#", "read meters/#"]
    assert rules("hub") == ["read site/mill/cmd/#", "write site/mill/telemetry/#",
                            "write site/mine/telemetry/#"]


def test_a_router_that_is_stopped_as_it_starts_repeats_no_value_that_it_may_not_read(spawn, tmp_path):
    mesh, ports = Secured(spawn, tmp_path), {site: free_port() for site in ("hub", "a", "b.east")}
    mesh.describe(extra=MESH.format(hub=ports["hub"], a=ports["a"], b=ports["b.east"]))
    mesh.kbnctl("init")
    hub, a = (Client(start_broker(mesh, site, ports[site]), "#") for site in ("hub", "a"))
    for site in "hub", "a":
        with open(mesh.folder / f"{site}.local.conf", "a") as local:
            local.write(f"[router]\nca_file = {site}.keys/ca.crt\ndead_after = 5s\n")
    hub.publish("cmd/a/stop", "once", retain=True)
    mesh.daemon("kbn-router", "hub").wait_for_log("subscribed to")
    router = mesh.daemon("kbn-router", "a")
    wait_for(lambda: a.payloads("cmd/a/stop"), "the value", pause_s=0.001)
    router.stop()
    mesh.daemon("kbn-router", "a")
    a.publish("telemetry/x", "found", retain=True)
    wait_for(lambda: hub.payloads("telemetry/x"), "a value from a")
    for number in "12":
        hub.publish("cmd/a/next", number, retain=True)
        wait_for(lambda: number in a.payloads("cmd/a/next"), "a later value")
    assert a.payloads("cmd/a/stop") == ["once"]
