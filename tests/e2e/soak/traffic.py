"""Numbered messages between all sites, and the account of what became of them."""
import collections
import json
import time

import paho.mqtt.client as mqtt
from harness import wait_for
from subscribers import ACTIVE, HOT, reading

GAP_S = 0.025
# The messages of a site take these in turn: by topic, by the filter, by topic, and for nobody.
KINDS = [("plant", 20), ("lab", 31), ("plant", 20), ("lab", 20)]
WANTED = {"topic": KINDS[0], "filter": KINDS[1]}


class Station:
    """A site's publisher and subscriber, with a session that outlasts a restart of its broker."""

    def __init__(self, name, port):
        self.name, self.status = name, None
        self.sent, self.arrivals = [], collections.defaultdict(list)
        self.paho = mqtt.Client(f"station-{name}", clean_session=False)
        self.paho.reconnect_delay_set(0.2, 0.2)
        self.paho.on_message = self.on_message
        self.acknowledged = set()
        self.paho.on_publish = lambda client, data, number: self.acknowledged.add(number)
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        self.paho.subscribe([("plant/#", 1), ("kbn/match/soak/hot/#", 1), ("kbn/status/soak/hot", 1)])
        request = json.dumps({"topic": "lab/#", "where": HOT})
        self.paho.publish("kbn/subscribe/soak/hot", request, 1, retain=True)

    def on_message(self, client, data, message):
        content = json.loads(message.payload or "null")
        if message.topic.startswith("kbn/status/"):
            self.status = content
        else:
            way = "filter" if message.topic.startswith("kbn/match/") else "topic"
            self.arrivals[content["site"], way].append((content["number"], time.monotonic()))

    def await_subscription(self):
        wait_for(lambda: self.status == ACTIVE, f"the subscription of {self.name}")

    def publish_until(self, ending):
        """One at a time, since a client that resends several may change their order."""
        while not ending.is_set():
            branch, value = KINDS[len(self.sent) % len(KINDS)]
            payload = reading("Air_Temperature_Sensor", value, site=self.name, number=len(self.sent))
            self.sent.append(time.monotonic())
            self.acknowledged.clear()
            packet = self.paho.publish(f"{branch}/{self.name}", payload, 1).mid
            time.sleep(GAP_S)
            wait_for(lambda: packet in self.acknowledged, f"the broker of {self.name}")

    def numbers(self, way):
        return range(KINDS.index(WANTED[way]), len(self.sent), len(KINDS) // KINDS.count(WANTED[way]))

    def close(self):
        self.paho.disconnect()


def account(expected, arrivals, may_repeat):
    """What became of the numbers of one flow. `may_repeat` gets a number and the time that it came again."""
    counts, seen, latest = collections.Counter(due=len(expected), received=len(arrivals)), set(), -1
    for number, arrived in arrivals:
        if number not in expected:
            counts["not asked for"] += 1
        elif number in seen:
            counts["repeated after a crash" if may_repeat(number, arrived) else "repeated without cause"] += 1
        else:
            counts["out of order"] += number < latest
            latest = max(latest, number)
            seen.add(number)
    counts["lost"] = len(expected) - len(seen)
    return counts
