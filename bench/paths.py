#!/usr/bin/python3
"""Where monitors place a fault among three routers, and how soon, on IPv4 and IPv6.

    bench/paths.py [delay|loss|cut|black_hole]...     (default: all)

Needs root for the lab. The monitors run as the user "nobody" at default settings, and the routers limit their
ICMP as Linux does by default. Each fault is put on each of the four wires in turn, on a chain of its own.
"""
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Optional

from lab import BIN, Aggregator, Lab, Table, wait_for

AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
FAMILIES = {"IPv4": "-4", "IPv6": "-6"}
WIRES = 4
SIZES = (1400, 1281, 1499, 1337)  # Each wire has its own black hole.
TARGET_S = 90
PATIENCE_S = 200


class Fault(NamedTuple):
    title: str
    name: str  # The API calls it this.
    setting: str


FAULTS = {"delay": Fault("50 ms", "delay", "delay=52ms"),
          "loss": Fault("10% loss", "loss", "loss=10% seed={seed}"),
          "cut": Fault("A cut", "cut", "down=1"),
          "black_hole": Fault("A black hole", "black-hole", "mtu={size}")}


class Chain(NamedTuple):
    """Two sites with three routers between them. The fault is on the wire that leads to hop number `hop`."""
    family: str
    hop: int

    def hosts(self) -> list[str]:
        return [f"{role}v{self.family[-1]}w{self.hop}" for role in ("a", "p", "q", "r", "b")]

    def wires(self) -> list[tuple[str, str]]:
        return list(zip(self.hosts(), self.hosts()[1:]))

    def address(self, lab: Lab, host: str, peer: str) -> str:
        return lab.ask("addr", FAMILIES[self.family], host, peer)

    def path(self, aggregator: Aggregator) -> Any:
        return aggregator.get(f"/api/v1/path?format=json&from={self.hosts()[0]}&to={self.hosts()[-1]}")


def start(lab: Lab, aggregator: Aggregator, chain: Chain) -> None:
    hosts = chain.hosts()
    lab.ask("route", *hosts)
    for wire in chain.wires():
        lab.set_both(*wire, "delay=2ms")
    mesh = lab.folder / f"{hosts[0]}.conf"
    mesh.write_text(f"{aggregator.section}[broker {hosts[0]}]\npeers = {hosts[-1]}\n"
                    f"host = {chain.address(lab, hosts[0], hosts[1])}\n"
                    f"[broker {hosts[-1]}]\nhost = {chain.address(lab, hosts[-1], hosts[-2])}\n")
    for site in hosts[0], hosts[-1]:
        lab.start(site, *AS_NOBODY, lab.folder / "kbn-monitor", "--config", mesh, "--broker", site,
                  "--memory", "--token-file", lab.folder / "token")


def inject(lab: Lab, aggregator: Aggregator, chain: Chain, fault: Fault) -> Optional[float]:
    """Returns the seconds until the fault was placed, or None if its first verdict was wrong or none came."""
    before, after = chain.wires()[chain.hop - 1]
    size = SIZES[chain.hop - 1]
    lab.ask("set", before, after, *fault.setting.format(size=size, seed=time.time_ns() % 1000000).split())
    began = time.monotonic()
    while "fault" not in (path := chain.path(aggregator)) and time.monotonic() < began + PATIENCE_S:
        time.sleep(0.5)
    right = (fault.name, chain.address(lab, after, before), size if fault.name == "black-hole" else 1500)
    found = (path.get("fault"), path.get("bad_address"), path["traceroutes"][0].get("path_mtu"))
    if found != right:
        print(f"{chain}: {found}, and not {right}", file=sys.stderr)
    return time.monotonic() - began if found == right else None


def measure(table: Table, fault: Fault) -> None:
    chains = [Chain(family, hop) for family in FAMILIES for hop in range(1, WIRES + 1)]
    with Lab(*("-".join(wire) for chain in chains for wire in chain.wires())) as lab:
        aggregator = Aggregator(lab)
        lab.folder.chmod(0o755)
        shutil.copy(BIN / "kbn-monitor", lab.folder)
        shutil.copyfile(aggregator.token_path, lab.folder / "token")
        for chain in chains:
            start(lab, aggregator, chain)
        count = f"/api/v1/query?format=json&xpath=count(//link%5B@hops={WIRES}%5D%5B@path_mtu%5D)"
        if not wait_for(lambda: int(aggregator.get(count)["value"]) == 2 * len(chains), 60):
            sys.exit("the sound paths were not traced")
        time.sleep(15)  # By then a link is probed at its idle pace.
        with ThreadPoolExecutor(len(chains)) as pool:
            seconds = dict(zip(chains, pool.map(lambda chain: inject(lab, aggregator, chain, fault), chains)))
    for family in FAMILIES:
        right = [taken for chain, taken in seconds.items() if chain.family == family and taken is not None]
        table.row(len(right) == WIRES and max(right) <= TARGET_S, fault.title, family,
                  f"{len(right)} of {WIRES}", f"{min(right):.0f} to {max(right):.0f} s" if right else "",
                  f"{TARGET_S} s")


def main() -> int:
    if not set(sys.argv[1:]) <= set(FAULTS):
        sys.exit(__doc__)
    table = Table("Fault", "Family", "On the right hop", "After", "Target")
    for name in sys.argv[1:] or FAULTS:
        measure(table, FAULTS[name])
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
