#!/usr/bin/python3
"""The monitor's accuracy and cost against known truth, beside irtt, fping, blackbox_exporter and iperf3.

    bench/measure.py [delay|loss|capacity|calm|cost|traffic]...     (default: all)

Needs root, and the packages of `scripts/setup bench`.
"""
import json
import os
import re
import statistics
import sys
import time
from typing import Any

from lab import BIN, Aggregator, Lab, Program, Table, wait_for

NO_TRAINS = "[monitor]\nbandwidth_interval = off\n"
IRTT_PORT, IPERF_PORT, BLACKBOX_PORT = 2112, 5201, 9115


def start_irtt_server(lab: Lab) -> Program:
    server = lab.start("b", "irtt", "server", "-i", "0", "-b", lab.ask("addr", "b", "a"))
    lab.await_port("b", IRTT_PORT)
    return server


def start_irtt(lab: Lab, interval: str, seconds: int) -> Program:
    return lab.start("a", "irtt", "client", "-Q", "-o", "-", "-i", interval, "-d", f"{seconds}s",
                     lab.ask("addr", "b", "a"))


def start_probe(lab: Lab, *options: object) -> Program:
    return lab.start("a", BIN / "kbnctl", "probe", lab.ask("addr", "b", "a"), "--format", "json", *options)


def start_reflector(lab: Lab) -> None:
    lab.monitor("b", f"{NO_TRAINS}reflect_for = {lab.ask('addr', 'a', 'b')}\n[broker b]\nhost = b\n")
    lab.await_port("b", 8620)


def start_blackbox(lab: Lab, seconds: int) -> Program:
    config = lab.folder / "blackbox.yml"
    config.write_text("modules: {icmp: {prober: icmp, icmp: {preferred_ip_protocol: ip4}}}\n")
    lab.start("a", "prometheus-blackbox-exporter", "--config.file", config,
              f"--web.listen-address=127.0.0.1:{BLACKBOX_PORT}")
    lab.await_port("a", BLACKBOX_PORT)
    target = lab.ask("addr", "b", "a")
    url = f"http://127.0.0.1:{BLACKBOX_PORT}/probe?module=icmp&target={target}&n=[1-{25 * seconds}]"
    return lab.start("a", "curl", "-s", "--noproxy", "*", "--rate", "25/s", url)


def median_and_p99(samples: list[float]) -> tuple[float, float]:
    return statistics.median(samples), sorted(samples)[(len(samples) * 99 - 1) // 100]


def delay(table: Table) -> None:
    """The truth is the mean time that packets really spent in the wire."""
    seconds = 20
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "delay=10ms")
        start_irtt_server(lab)
        start_reflector(lab)
        for _ in range(2 * (os.cpu_count() or 1)):
            lab.start("ops", "timeout", 2 * seconds, "sh", "-c", "while :; do :; done")
        blackbox = start_blackbox(lab, seconds)
        ours = start_probe(lab, "--interval", "10ms", "--duration", f"{seconds}s", "--no-bandwidth")
        irtt = start_irtt(lab, "10ms", seconds)
        fping = lab.start("a", "fping", "-C", 40 * seconds, "-p", "25", "-t", "25", "-i", "1", "-q",
                          lab.ask("addr", "b", "a"))
        link = json.loads(ours.result())
        fping.result()
        trips = json.loads(irtt.result())["round_trips"]
        scraped = re.findall(r'probe_icmp_duration_seconds\{phase="rtt"\} (\S+)', blackbox.result())
        found = {
            "irtt": median_and_p99([trip["delay"]["rtt"] / 1e6 for trip in trips if "rtt" in trip["delay"]]),
            "fping": median_and_p99([float(ms) for ms in fping.log().split(" : ")[-1].split() if ms != "-"]),
            "blackbox_exporter": median_and_p99([float(value) * 1e3 for value in scraped]),
        }
        truth = (lab.stats("a", "b")["delay_mean_us"] + lab.stats("b", "a")["delay_mean_us"]) / 1e3
    median, p99 = link["rtt_ms"] - truth, link["rtt_p99_ms"] - truth
    others = [
        ", ".join(f"{name} {pair[index] - truth:.3f}" for name, pair in found.items()) for index in (0, 1)]
    ratio = abs(p99 / (found["irtt"][1] - truth))
    table.row(
        abs(median) <= 0.2, "Error of the median round trip on a busy host, ms", f"{median:.3f}", others[0],
        "0.2")
    table.row(ratio <= 0.1, "Error of its 99th percentile, ms", f"{p99:.3f} ({ratio:.3f} of irtt's)",
              others[1], "0.1 of irtt's")


def total(links: list[dict[str, str]], name: str) -> int:
    return sum(int(link.get(name, 0)) for link in links)


def loss(table: Table) -> None:
    """KBN and irtt each have a link to themselves, so that its counters are theirs alone."""
    unruly = ["loss=5%", "dup=10%", "jitter=9ms", "reorder=1"]
    cases: list[tuple[str, list[str], list[str]]] = [
        ("5% loss out", ["loss=5%"], []),
        ("5% loss in", [], ["loss=5%"]),
        ("5% loss each way, with duplicates and reordering", unruly, unruly), ]
    for title, out, back in cases:
        with Lab("a-b", "c-d") as lab:
            lab.set_both("a", "b", "delay=10ms")
            lab.set_both("c", "d", "delay=10ms")
            start_irtt_server(lab)
            lab.monitor("d", f"{NO_TRAINS}reflect_for = 10.201.0.0/16\n[broker d]\nhost = d\n")
            ours = lab.monitor("c", f"{NO_TRAINS}probe_interval = 5ms\n{lab.mesh([('c', 'd')])}")
            irtt = start_irtt(lab, "5ms", 8)
            wait_for(lambda: total(ours.links("d"), "sent") > 100, 10)
            wires = [("a", "b", out), ("b", "a", back), ("c", "d", out), ("d", "c", back)]
            for near, far, settings in wires:
                lab.ask("set", near, far, "zero", *settings)
            time.sleep(5)
            for near, far, _ in wires:
                lab.ask("set", near, far, "clear", "delay=10ms")
            time.sleep(3)
            stats, links = json.loads(irtt.result())["stats"], ours.links("d")
            lost = [int(lab.stats(near, far)["lost"]) for near, far, _ in wires]
        counted = [total(links, "lost_out"), total(links, "lost_in")]
        irtt_out = stats["packets_sent"] - stats["server_packets_received"]
        irtt_in = stats["server_packets_received"] - stats["packets_received"]
        # With duplicates the wire also counts the lost reply to a copy, which costs no probe.
        met = counted == lost[2:] if not (
            out and back) else counted[0] == lost[2] and 0.7 * lost[3] <= counted[1] <= lost[3]
        table.row(met, f"Lost out and in, {title}",
                  f"{counted[0]} and {counted[1]}; the wire {lost[2]} and {lost[3]}",
                  f"irtt {irtt_out} and {irtt_in}; the wire {lost[0]} and {lost[1]}", "the wire's count" +
                  (", less lost replies to copies" if out and back else ""))
    jitter(table)


def jitter(table: Table) -> None:
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "delay=10ms")
        lab.ask("set", "a", "b", "jitter=2ms", "reorder=1")
        start_irtt_server(lab)
        start_reflector(lab)
        irtt = start_irtt(lab, "10ms", 5)
        link = json.loads(
            start_probe(lab, "--interval", "10ms", "--duration", "5s", "--no-bandwidth").result())
        stats = json.loads(irtt.result())["stats"]
    out, back = link["jitter_out_ms"], link["jitter_in_ms"]
    table.row(
        abs(out / (4 / 3) - 1) <= 0.15 and back < 0.2, "Jitter out and in, with ±2 ms out, ms",
        f"{out} and {back}",
        f"irtt {stats['ipdv_send']['mean'] / 1e6:.3f} and {stats['ipdv_receive']['mean'] / 1e6:.3f}",
        "1.33 ± 15%, and 0")


def iperf(lab: Lab, *options: object) -> Any:
    client = lab.start("a", "iperf3", "-J", "-c", lab.ask("addr", "b", "a"), *options)
    return json.loads(client.result())["end"]["sum_received"]


def capacity(table: Table) -> None:
    """The worst of three tests. iperf3 runs for two seconds, and counts payload, which is 3.5% less."""
    for kind, tolerance, budget in (("plain", 0.05, 300e3), ("behind tbf", 0.05, 300e3), ("±2 ms of jitter",
                                                                                          0.15, 1500e3)):
        with Lab("a-b") as lab:
            lab.set_both("a", "b", "delay=10ms")
            start_reflector(lab)
            lab.start("b", "iperf3", "-s")
            lab.await_port("b", IPERF_PORT)
            for mbps in (10, 50, 200):
                if kind == "behind tbf":
                    lab.ask(
                        "run", "a",
                        *f"tc qdisc replace dev to-b root tbf rate {mbps}mbit burst 32kb latency 50ms".split(
                        ))
                else:
                    lab.ask("set", "a", "b", f"rate={mbps}mbit",
                            "jitter=0" if kind == "plain" else "jitter=2ms")
                tests = [json.loads(start_probe(lab, "--duration", "100ms").result()) for _ in range(3)]
                rates: list[float] = [test.get("bandwidth_mbps", 0) for test in tests]
                worst = max(rates, key=lambda found: abs(found - mbps))
                spent = max(test.get("bandwidth_bytes", 0) for test in tests)
                peer = iperf(lab, "-t", 2)
                table.row(
                    abs(worst / mbps - 1) <= tolerance and spent <= budget,
                    f"Capacity of {mbps} Mbit/s, {kind}", f"{worst:.1f} for {spent / 1e3:.0f} kB",
                    f"iperf3 {peer['bits_per_second'] / 1e6:.1f} for {peer['bytes'] / 1e3:.0f} kB",
                    f"{tolerance:.0%} for {budget / 1e3:.0f} kB")


def calm(table: Table) -> None:
    """Both ends test the bandwidth over and over, on links where a train fills the queue."""
    rates = {("a", "b"): "10mbit", ("c", "d"): "512kbit"}
    with Lab(*map("-".join, rates)) as lab:
        for (a, b), rate in rates.items():
            lab.set_both(a, b, "delay=10ms", f"rate={rate}")
        mesh = "[monitor]\nbandwidth_interval = 2s\n" + lab.mesh()
        monitors = {host: lab.monitor(host, mesh) for host in "abcd"}
        time.sleep(15)
        for (a, b), rate in rates.items():
            links = [link for link in monitors[a].links(b) + monitors[b].links(a) if "bandwidth_mbps" in link]
            delays = [float(link.get("rtt_p99_ms", "inf")) for link in links]
            rise, lost = max(delays) - min(delays), total(links, "lost_out") + total(links, "lost_in")
            overflow = lab.stats(a, b)["overflow"] + lab.stats(b, a)["overflow"]
            table.row(rise < 10 and not lost, f"Constant bandwidth tests at {rate}",
                      f"{lost} probes lost, p99 up by {rise:.1f} ms", f"the queues dropped {overflow:.0f}",
                      "no loss, 10 ms")


def microseconds_per_probe(lab: Lab, programs: list[Program]) -> float:
    """Of all the programs together. Each probe and each reply crosses the wire once."""
    def read() -> tuple[float, float]:
        return sum(program.cpu_seconds()
                   for program in programs), lab.stats("a", "b")["in"] + lab.stats("b", "a")["in"]
    time.sleep(2)
    cpu_before, packets_before = read()
    time.sleep(8)
    cpu, packets = read()
    return (cpu - cpu_before) * 1e6 / ((packets - packets_before) / 2)


def cost(table: Table) -> None:
    """The 200 peers are parallel links to one monitor. Jitter makes their packets arrive one by one."""
    peers = 200
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "delay=30ms", "jitter=25ms", "reorder=1")
        aggregator = Aggregator(lab)
        hosts = {"a": lab.ask("addr", "a", "b"), "b": lab.ask("addr", "b", "a")}
        mesh = f"{NO_TRAINS}probe_interval = 100ms\n"  # This is irtt's pace too.
        mesh += "".join(f"[broker {host}]\nhost = {address}\n" for host, address in hosts.items())
        mesh += "".join(f"[link a -> b n{n}]\n[link b -> a n{n}]\n" for n in range(peers))
        monitors = [aggregator.monitor(host, mesh) for host in hosts]
        ours, megabytes = microseconds_per_probe(lab, monitors), monitors[0].peak_megabytes()
        for program in (*monitors, aggregator.program):
            program.stop()
        irtts = [start_irtt_server(lab)]
        irtts += [
            lab.start("a", "irtt", "client", "-Q", "-i", "100ms", "-d", "60s", hosts["b"])
            for _ in range(peers)]
        wait_for(
            lambda: irtts[0].text().count("new connection") + irtts[0].log().count("new connection") >= peers,
            30)
        theirs = microseconds_per_probe(lab, irtts)
        table.row(ours <= theirs / 4, f"CPU per probe at {peers} peers, both ends, µs",
                  f"{ours:.1f} ({ours / theirs:.2f} of irtt's)", f"irtt {theirs:.1f}", "0.25 of irtt's")
        table.row(megabytes < 20, f"Peak memory at {peers} peers, MB", f"{megabytes:.1f}",
                  f"irtt {irtts[1].peak_megabytes():.1f} for each peer", "20")


def traffic(table: Table) -> None:
    """iperf3's server stands for the broker, and sends to a client."""
    with Lab("a-b") as lab:
        lab.set_both("a", "b", "delay=5ms", "rate=50mbit")
        lab.start("b", "iperf3", "-s")
        lab.await_port("b", IPERF_PORT)
        monitors = {
            source:
            lab.monitor("b",
                        f"[monitor]\n{setting}\n[broker b]\nhost = b:{port}\nurl = tcp://b:{IPERF_PORT}\n")
            for source, setting, port in (("sock_diag", "", 8620), ("libpcap", "capture = to-a", 8621))}
        wait_for(lambda: all("<report" in monitor.text() for monitor in monitors.values()), 10)
        truth = iperf(lab, "-R", "-t", 7, "-O", 1)["bits_per_second"] / 1e6
        for source, monitor in monitors.items():
            found = statistics.mean(
                float(link["throughput_mbps"]) for link in monitor.links(lab.ask("addr", "a", "b"))[2:7])
            table.row(
                abs(found / truth - 1) <= 0.05, f"Throughput by {source}, Mbit/s", f"{found:.2f}",
                f"iperf3 {truth:.2f}", "5%")


def main() -> int:
    parts = {part.__name__: part for part in (delay, loss, capacity, calm, cost, traffic)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    table = Table("Measure", "KBN", "Peers", "Target")
    for name in sys.argv[1:] or parts:
        parts[name](table)
    return table.missed


if __name__ == "__main__":
    sys.exit(main())
