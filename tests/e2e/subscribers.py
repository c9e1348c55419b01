"""A mesh that knows an ontology, and a client that subscribes by meaning."""
import json

from harness import wait_for

ONTOLOGY = """@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
@prefix brick: <http://example.org/plant#> .
brick:Temperature_Sensor rdfs:subClassOf brick:Sensor .
brick:Air_Temperature_Sensor rdfs:subClassOf brick:Temperature_Sensor .
brick:Humidity_Sensor rdfs:subClassOf brick:Sensor .
"""
ACTIVE = {"state": "active", "pending_sites": []}
HOT = "type IS_A brick:Temperature_Sensor AND value > 30"


def knowing(sites, links, ontology="plant.ttl", subscribable="plant/#"):
    mesh = sites(links)
    (mesh.folder / "plant.ttl").write_text(ONTOLOGY)
    mesh.topics = {name: "" for name in mesh.names}
    mesh.extra = f"[knowledge]\nontologies = {ontology}\nsubscribable = {subscribable}\n"
    return mesh


def reading(kind, value, **more):
    return json.dumps({"type": f"brick:{kind}", "value": value, **more})


class Subscriber:
    def __init__(self, mesh, site):
        self.client = mesh.client(site, "kbn/status/#", "kbn/match/#")

    def status(self, name):
        return json.loads((self.client.payloads(f"kbn/status/{name}") or [""])[-1] or "null")

    def ask(self, name, request, retain=True):
        """Returns the first status."""
        before = len(self.client.payloads(f"kbn/status/{name}"))
        payload = json.dumps(request) if isinstance(request, dict) else request
        self.client.publish(f"kbn/subscribe/{name}", payload, retain=retain)
        wait_for(lambda: len(self.client.payloads(f"kbn/status/{name}")) > before, f"a status of {name}")
        return self.status(name)

    def reaches(self, name, status):
        wait_for(lambda: self.status(name) == status, f"{name} to be {status}")

    def start(self, name, where, topic="plant/#", **more):
        self.ask(name, {"topic": topic, "where": where, **more})
        self.reaches(name, ACTIVE)

    def got(self, name):
        return [message.payload.decode() for message in list(self.client.messages)
                if message.topic.startswith(f"kbn/match/{name}/")]

    def expect(self, name, payloads):
        wait_for(lambda: payloads[-1] in self.got(name), f"the last match of {name}")
        assert self.got(name) == payloads
