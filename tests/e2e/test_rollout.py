"""docs/rollout.md: a live hub with three bridged sites moves to routers, one site at a time, and back."""
import collections
import subprocess
import threading
import time

import paho.mqtt.client as mqtt
import pytest
from harness import wait_for
from routers import Sites

SPOKES, JOIN_WINDOW_S = "abc", 2
FLOWS = """
[flow telemetry]
from = side=spoke
to = h
topics = telemetry/#
add_prefix = site/{from}/

[flow commands]
from = h
to = side=spoke
topics = site/{to}/cmd/#
strip_prefix = site/{to}/

[flow alarms]
from = h, side=spoke
to = h, side=spoke
topics = alarms/#
"""


class Lasting:
    """A client whose session and unsent messages outlast its broker's restart, as a machine's would."""

    def __init__(self, port, *filters):
        self.got, granted = collections.Counter(), threading.Event()
        self.paho = mqtt.Client("machine", clean_session=False)
        self.paho.on_message = lambda client, data, message: self.got.update([message.payload.decode()])
        self.paho.on_subscribe = lambda *arguments: granted.set()
        self.paho.reconnect_delay_set(0.1, 0.1)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        self.paho.subscribe([(each, 1) for each in filters])
        wait_for(granted.is_set, "a subscription")


class Rollout(Sites):
    join_window = f"{JOIN_WINDOW_S}s"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.topics = {name: "" for name in self.names}
        self.settings = {name: "label.side = spoke" for name in SPOKES}

    def mesh(self):
        self.extra = f"[router]\ndead_after = 5s\ntransit = h\njoin_window = {self.join_window}\n{FLOWS}"
        return super().mesh()

    def bridge(self, name):
        return (f"connection hub\naddress 127.0.0.1:{self.ports['h']}\nremote_clientid {name}.hub\n"
                f'topic telemetry/# out 1 "" site/{name}/\ntopic cmd/# in 1 "" site/{name}/\n'
                "topic alarms/# both 1\n")

    def open_session(self, name):
        self.start_broker("second", f"log_type all\n{self.bridge(name)}")
        second = self.brokers.pop("second")
        wait_for(lambda: second.log().count("Received SUBACK") == 2, "the bridge's subscriptions")
        second.stop()

    def run_broker(self, name, bridged):
        (self.folder / f"{name}.db").mkdir(exist_ok=True)
        self.start_broker(name, "allow_anonymous true\npersistence true\n"
                                f"persistence_location {self.folder}/{name}.db/\n"
                                f"{self.bridge(name) * bridged}")

    def mosquitto_sub(self, name, *options):
        subprocess.run(["mosquitto_sub", "-p", str(self.ports[name]), "-E", *options], check=True, timeout=60)

    def await_state(self, here, topic, part):
        states = self.client(here, topic)
        wait_for(lambda: part in "".join(states.payloads()[-1:]), f"{part} on {topic}")
        states.close()

    def await_bridge(self, name):
        self.await_state(name, f"$SYS/broker/connection/{name}.hub/state", "1")

    def move(self, name):
        """Returns when the site's broker stopped."""
        self.brokers[name].stop()
        stopped = time.monotonic()
        self.start_router(name)
        self.run_broker(name, bridged=False)
        self.mosquitto_sub("h", "-i", f"{name}.hub", "-t", "none")
        self.mosquitto_sub(name, "-i", f"local.{name}.hub", "-t", "none")
        self.routers[name].wait_for_log("subscribed to")
        self.await_state(name, "kbn/sites/h", '"reachable"')
        return stopped

    def move_back(self, name, await_commands):
        self.open_session(name)
        # The second Mosquitto has swallowed some commands, so those can only come by the routers.
        await_commands(name)
        self.settings[name] = ""
        self.write_mesh()
        for other, router in self.routers.items():
            if other != name:
                before = router.log().count("reloaded")
                router.reload()
                wait_for(lambda: router.log().count("reloaded") > before, "a reload")
        reloaded = time.monotonic()
        assert self.routers.pop(name).stop() == 0
        self.brokers[name].stop()
        self.run_broker(name, bridged=True)
        self.await_bridge(name)
        return reloaded


class Commands(threading.Thread):
    """The hub sends every site commands all the time."""

    def __init__(self, client):
        super().__init__(daemon=True)
        self.client, self.sent, self.ending = client, {}, threading.Event()
        self.start()

    def run(self):
        while not self.ending.wait(0.1):
            payload = f"command {len(self.sent)}"
            for name in SPOKES:
                self.client.publish(f"site/{name}/cmd/x", payload, 1)
            self.sent[payload] = time.monotonic()


def test_a_live_hub_moves_to_routers_and_back_and_loses_nothing(sites):
    mesh = sites("ha hb hc", Rollout)
    mesh.write_mesh()
    for name in "h" + SPOKES:
        mesh.run_broker(name, bridged=name != "h")
    at = {name: Lasting(mesh.ports[name], "cmd/#", "alarms/#", "site/+/telemetry/#") for name in mesh.names}
    mesh.closers += [client.paho.disconnect for client in at.values()]
    for name in SPOKES:
        mesh.await_bridge(name)
    mesh.start_router("h").wait_for_log("subscribed to")
    alarms, changeovers = {}, collections.defaultdict(list)

    def all_works(stage):
        for name, client in at.items():
            client.paho.publish("alarms/x", f"alarm of {name} {stage}", 1)
            client.paho.publish("telemetry/x", f"telemetry of {name} {stage}", 1)
        wait_for(lambda: all(client.got[f"alarm of {name} {stage}"] for name in at for client in at.values())
                 and all(at["h"].got[f"telemetry of {name} {stage}"] for name in SPOKES),
                 f"all messages {stage}")
        alarms.update({f"alarm of {name} {stage}": time.monotonic() for name in at})

    def await_commands(name):
        sent = list(commands.sent)
        wait_for(lambda: all(at[name].got[each] for each in sent), f"the commands for {name}")

    all_works("on bridges")
    commands = Commands(at["h"].paho)
    # The first commands must be older than the window by the time that a site moves.
    wait_for(lambda: len(commands.sent) > 10 * (JOIN_WINDOW_S + 1), "some commands")
    for name in SPOKES:
        began = time.monotonic()
        changeovers[name].append((began - JOIN_WINDOW_S, mesh.move(name)))
        all_works(f"with {name} moved")
    for name in SPOKES:
        began = time.monotonic()
        changeovers[name].append((began, mesh.move_back(name, await_commands)))
        all_works(f"with {name} back")
    commands.ending.set()
    commands.join()

    for name in SPOKES:
        await_commands(name)
        for payload, published in (commands.sent | alarms).items():
            may_repeat = any(start - 0.5 <= published <= end + 0.5 for start, end in changeovers[name])
            copies = at[name].got[payload]
            assert copies == 1 or (copies > 1 and may_repeat), f"{payload} at {name}"
    assert all(count == 1 for payload, count in at["h"].got.items())


@pytest.mark.slow
def test_by_default_a_command_from_over_a_minute_ago_does_not_run_again(sites):
    mesh = sites("ha hb hc", Rollout)
    mesh.join_window = "1m"
    mesh.write_mesh()
    mesh.run_broker("h", bridged=False)
    mesh.run_broker("b", bridged=True)
    mesh.await_bridge("b")
    mesh.start_router("h").wait_for_log("subscribed to")
    hub, machine = mesh.client("h"), Lasting(mesh.ports["b"], "cmd/#")
    mesh.closers.append(machine.paho.disconnect)
    hub.publish("site/b/cmd/x", "old")
    wait_for(lambda: machine.got["old"], "the command, by the bridge")
    time.sleep(61)  # The command's age is what is tested.
    mesh.move("b")
    hub.publish("site/b/cmd/x", "new")
    wait_for(lambda: machine.got["new"], "a command, by the routers")
    assert machine.got["old"] == 1
