"""Slows one link and heals it. All that is shown of it comes from the programs themselves."""
import asyncio
import os
import re
import shlex
import textwrap

from .network import NATS_SITE, ROUND_TRIPS_MS, RULE, TOPICS, Network
from .traffic import Traffic

NEAR, FAR = "dublin", "paris"
FAULT_MS = 300
SETTLE_S = 3
PAUSE_S = 15
REROUTE = re.compile(rf"reroute  {NEAR}:.*\n(?: .*\n)*? +to {FAR}:")


def say(text: str) -> None:
    print(f"\n== {text}")


class Story:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._events = ""
        self._traffic = Traffic(network, NEAR, FAR)

    async def _show(self, *arguments: str) -> None:
        output = await self._network.kbnctl(*arguments)
        print(f"\n$ kbnctl {' '.join(arguments)}\n{textwrap.indent(output, '  ')}", end="")

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        reading, writing = os.pipe()
        self._network.processes.start("watch", *self._network.kbnctl_command(), "watch", output=writing)
        os.close(writing)

        def pass_on() -> None:
            text = os.read(reading, 65536).decode(errors="replace")
            if not text:
                loop.remove_reader(reading)
            self._events += text
            print(text, end="", flush=True)

        loop.add_reader(reading, pass_on)
        await self._network.processes.wait_for_log("watch", "following")

    async def _next_hop(self) -> str | None:
        table = await self._network.get("routes", f"from={NEAR}")
        return next((route["next"] for route in table["routes"] if route["to"] == FAR), None)

    async def _all_measured(self) -> bool:
        brokers = (await self._network.get("network"))["brokers"]
        measured = [link for broker in brokers for link in broker.get("links", [])
                    if link["kind"] == "broker" and "rtt_ms" in link]
        return len(measured) == 2 * len(ROUND_TRIPS_MS) and await self._next_hop() == FAR

    async def begin(self) -> None:
        network = self._network
        password = await network.create_user("demo")
        print(f"Portal     {network.url}/\n"
              f"Browser    It warns of the certificate, which this demo has just made; accept it.\n"
              f"Sign in    demo, password {password}\n"
              f"Commands   {shlex.join(network.kbnctl_command())} links\n"
              f"Mesh file  {network.mesh_path}\n"
              f"Brokers    {', '.join(f'{site} {port}' for site, port in network.broker_ports.items())}"
              f" ({NATS_SITE} has NATS, the others MQTT; each gets the others' {TOPICS})")
        say("Five sites, each with a broker, a monitor and a router, are measuring their links.")
        await asyncio.sleep(SETTLE_S)  # the first probes share the processor with the programs' start
        await network.processes.wait_until("every link to be measured", self._all_measured)
        await self._show("links")
        await self._show("routes", NEAR)
        self._traffic.start()
        await self._traffic.show("before the fault")
        await self._watch()

    async def _set_fault(self, fault_ms: float, alert_state: str) -> None:
        async def reacted() -> bool:
            told = f"{RULE} {alert_state}" in self._events and bool(REROUTE.search(self._events))
            return told and (await self._next_hop() == FAR) == (fault_ms == 0)

        self._events = ""
        self._network.wires[NEAR, FAR].fault_ms = fault_ms
        await self._network.processes.wait_until(f"a {alert_state} alert and a reroute", reacted)
        await self._show("routes", NEAR)

    async def cycle(self, pause_s: float) -> None:
        say(f"The link between {NEAR} and {FAR} becomes {FAULT_MS} ms slower.")
        self._traffic.forget()
        await self._set_fault(FAULT_MS, "firing")
        await self._traffic.show_worst("on the slow link")
        await self._traffic.show("on the detour")
        await self._show("status")
        await asyncio.sleep(pause_s)
        say("The link heals.")
        await self._set_fault(0, "resolved")
        await self._traffic.show("after the fault")

    async def repeat(self) -> None:
        while True:
            say(f"A fault comes in {PAUSE_S} s. Ctrl-C ends the demo.")
            await asyncio.sleep(PAUSE_S)
            await self.cycle(PAUSE_S)
