"""Numbered messages and retained values between all sites."""
import collections
import json
import random
import re
import time

import paho.mqtt.client as mqtt
from harness import wait_for
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from subscribers import ACTIVE, HOT, reading

GAP_S = 0.025
# The messages of a site take these in turn: by topic, by the filter, by topic, and for nobody.
KINDS = [("plant", 20), ("lab", 31), ("plant", 20), ("lab", 20)]
WANTED = {"topic": KINDS[0], "filter": KINDS[1]}
# Of the messages by topic, one in so many has up to so many bytes. The rarest has just that many.
SIZES = [(1000, 15000000), (100, 2000000), (10, 100000)]
RETAINED_EVERY, RETAINED_KEYS = 5, 6
LABEL = re.compile(rb"<([a-z]) (\d+)>")


def label(site, number):
    return f"<{site} {number}>"


def qos_of(number):
    return number % 3


def payload_of(site, number):
    """It has its label every 4 kB, so that any part of it can be recognised in a router's log."""
    branch, value = KINDS[number % len(KINDS)]
    # The sites take turns with the largest, and a's comes early enough for the shortest run.
    turn = number // 2 - 20 - 250 * "abcd".index(site)
    every, size = next((each for each in SIZES if branch == "plant" and turn % each[0] == 0), (1, 0))
    size = size if every == SIZES[0][0] else random.Random(number).randint(0, size)
    padding = (label(site, number).ljust(4000, ".") * (size // 4000 + 1))[:size]
    return reading("Air_Temperature_Sensor", value, site=site, number=number, label=label(site, number),
                   padding=padding)


class Station:
    """A site's publisher and subscriber, with a session that outlasts a restart of its broker."""

    def __init__(self, name, port):
        self.name, self.status, self.chance = name, None, random.Random(name)
        # For each number, when it was published and when the broker had it.
        self.sent, self.arrivals, self.garbled = [], collections.defaultdict(list), []
        self.retained = {}  # For each topic that only this site sets: the value, and when the broker had it.
        self.paho = mqtt.Client(f"station-{name}", protocol=mqtt.MQTTv5)
        self.paho.reconnect_delay_set(0.2, 0.2)
        self.paho.on_message = self.on_message
        self.acknowledged = set()
        self.paho.on_publish = lambda client, data, number: self.acknowledged.add(number)
        # Mosquitto 2.0.11 by itself reorders messages of mixed QoS that it has to queue for a subscriber.
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum, properties.SessionExpiryInterval = 65535, 24 * 3600
        self.paho.connect("127.0.0.1", port, clean_start=False, properties=properties)
        self.paho.loop_start()
        self.paho.subscribe([("plant/+", 2), ("kbn/match/soak/hot/#", 2), ("kbn/status/soak/hot", 1)])
        request = json.dumps({"topic": "lab/#", "where": HOT})
        self.paho.publish("kbn/subscribe/soak/hot", request, 1, retain=True)

    def on_message(self, client, data, message):
        content = json.loads(message.payload or "null")
        if message.topic.startswith("kbn/status/"):
            self.status = content
            return
        way = "filter" if message.topic.startswith("kbn/match/") else "topic"
        site, number = content["site"], content["number"]
        if (message.payload.decode(), message.qos) != (payload_of(site, number), qos_of(number)):
            self.garbled.append(label(site, number))
        self.arrivals[site, way, qos_of(number)].append((number, time.monotonic()))

    def await_subscription(self):
        wait_for(lambda: self.status == ACTIVE, f"the subscription of {self.name}")

    def publish(self, topic, payload, qos, retain=False):
        """One at a time, since a client that resends several may change their order."""
        self.acknowledged.clear()
        packet = self.paho.publish(topic, payload, qos, retain).mid
        time.sleep(GAP_S)
        wait_for(lambda: not qos or packet in self.acknowledged, f"the broker of {self.name}")

    def publish_next(self):
        number, began = len(self.sent), time.monotonic()
        self.publish(f"{KINDS[number % len(KINDS)][0]}/{self.name}", payload_of(self.name, number),
                     qos_of(number))
        self.sent.append((began, time.monotonic()))

    def retain_next(self):
        """Sets or deletes a value of its own, or one that all sites set."""
        owner, key = self.chance.choice([self.name, "all"]), self.chance.randrange(RETAINED_KEYS)
        topic = f"plant/state/{owner}/{key}"
        value = "" if self.chance.random() < 0.2 else f"{self.name} {len(self.sent)}"
        self.publish(topic, value, self.chance.choice([1, 2]), retain=True)
        if owner == self.name:
            self.retained[topic] = value.encode(), time.monotonic()

    def publish_until(self, ending):
        while not ending.is_set():
            self.publish_next()
            if len(self.sent) % RETAINED_EVERY == 0:
                self.retain_next()

    def publish_last(self):
        """One more of each kind and QoS, whose arrival shows that nothing is still under way."""
        wait_for(self.paho.is_connected, f"the broker of {self.name}")
        for _ in range(3 * len(KINDS)):
            self.publish_next()

    def numbers(self, way, qos):
        return [number for number in range(len(self.sent))
                if KINDS[number % len(KINDS)] == WANTED[way] and qos_of(number) == qos]

    def close(self):
        self.paho.disconnect()
