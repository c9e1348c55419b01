"""What the monitor learns from real brokers, and from their traffic."""
import csv
import io
import os
import signal
import socket
import struct
from pathlib import Path

import pytest

from harness import free_port, run, shared_data, wait_for
from monitors import QUICK, broker, mosquitto, nats, self_signed


def test_a_hung_broker_is_down_and_a_dead_monitor_is_unknown(monitor, spawn, tmp_path):
    ports = {"mqtt": free_port(), "nats": free_port()}
    servers = [
        mosquitto(spawn, tmp_path, f"listener {ports['mqtt']} 127.0.0.1\nallow_anonymous true")[0],
        nats(spawn, ports["nats"])]
    mesh = QUICK + broker("a", free_port(), peers="mqtt, nats")
    mesh += "".join(
        broker(scheme, free_port(), url=f"{scheme}://127.0.0.1:{port}") for scheme, port in ports.items())
    peers, near = [monitor(name, mesh) for name in ports], monitor("a", mesh)

    def expect(test):
        for name in ports:
            near.await_link(name, test)

    expect("@state = 'up' and @broker_rtt_ms > 0")
    for server in servers:
        server.child.send_signal(signal.SIGSTOP)
    expect("@state = 'down' and contains(@reason, 'does not answer') and @rtt_ms and not(@broker_rtt_ms)")
    for server in servers:
        server.child.send_signal(signal.SIGCONT)
    expect("@state = 'up' and @broker_rtt_ms > 0")
    for peer in peers:
        peer.process.kill()
    expect("@state = 'unknown' and @broker_rtt_ms > 0 and not(@loss_pct)")
    for server in servers:
        server.kill()
    expect("@state = 'down'")


def test_a_broker_that_refuses_us_is_alive(monitor, spawn, tmp_path):
    certificate, key = self_signed(tmp_path)
    plain, tls, mutual, guarded, closed = (free_port() for _ in range(5))
    secure = f"certfile {certificate}\nkeyfile {key}\ncafile {certificate}\n"
    mosquitto(spawn, tmp_path, f"listener {plain} 127.0.0.1\nlistener {tls} 127.0.0.1\n{secure}"
                               f"listener {mutual} 127.0.0.1\n{secure}require_certificate true")
    nats(spawn, guarded, "--auth", "secret")
    urls = {
        "password": f"mqtt://@:{plain}",
        "tls": f"mqtts://@:{tls}",
        "certificate": f"mqtts://@:{mutual}",
        "token": f"nats://@:{guarded}",
        "tcp": f"tcp://@:{plain}",
        "second": f"mqtt://@:{closed}, mqtt://@:{plain}",
        "closed": f"mqtt://@:{closed}",
        "other": f"mqtt://@:{guarded}"}
    mesh = QUICK + broker("a", free_port()) + broker("b", free_port())
    mesh += "".join(f"[link a -> b {name}]\nurl = {url.replace('@', '127.0.0.1')}\n"
                    for name, url in urls.items())
    _, near = monitor("b", mesh), monitor("a", mesh)
    reasons = {"closed": "refused", "other": "another protocol"}
    for name in urls:
        test = f"contains(@reason, '{reasons[name]}')" if name in reasons else "@broker_rtt_ms"
        near.await_link("b", f"@name = '{name}' and {test}")


def test_peers_are_discovered_and_a_lost_one_stays(monitor, spawn, tmp_path):
    clients, routes, http = [free_port(), free_port()], [free_port(), free_port()], free_port()
    cluster = ["--cluster_name", "c", "--routes", f"nats://127.0.0.1:{routes[0]}", "--cluster"]
    nats(spawn, clients[0], "-m", http, *cluster, f"nats://127.0.0.1:{routes[0]}")
    second = nats(spawn, clients[1], *cluster, f"nats://127.0.0.1:{routes[1]}")
    bridged = free_port()
    bridge = f"connection uplink\naddress 127.0.0.1:{bridged}\ntopic # out"
    _, path = mosquitto(spawn, tmp_path, f"listener {free_port()} 127.0.0.1\n{bridge}")
    brokers = (broker("a", free_port()) + broker("b", free_port(), url=f"nats://127.0.0.1:{clients[1]}")
               + broker("c", free_port(), url=f"mqtt://127.0.0.1:{bridged}") + broker("d", free_port()))
    monitor("b", f"{QUICK}reflect_for = 127.0.0.1\n{brokers}")
    settings = f"{QUICK}discover_nats = http://127.0.0.1:{http}\n"
    near = monitor("a", f"{settings}discover_mosquitto = {path}\n{brokers}")
    near.await_link("b", "@state = 'up' and @broker_rtt_ms")
    assert near.reports()[-1].xpath("link/@to") == ["b", "c"]
    second.kill()
    near.reload(settings + brokers)
    near.await_link("b", "@state = 'down' and count(../link) = 1")


def test_leaf_nodes_and_gateways_are_discovered(monitor, spawn, tmp_path):
    http, leaves, gateway, other = (f"127.0.0.1:{free_port()}" for _ in range(4))
    system = "accounts { SYS {} }, system_account: SYS"
    settings = [
        f"leafnodes {{ listen: {leaves} }}, gateway {{ name: home, listen: {gateway} }}, http: '{http}'",
        f"leafnodes {{ remotes [{{ url: 'nats://{leaves}' }}] }}, server_name: '127.0.0.1'",
        f"gateway {{ name: abroad, listen: {other}, gateways [{{ name: home, url: 'nats://{gateway}' }}] }}",
    ]
    for number, text in enumerate(settings):
        (tmp_path / f"{number}.conf").write_text(f"{system}\n{text}\n")
        nats(spawn, free_port(), "-c", tmp_path / f"{number}.conf")
    brokers = "".join(broker(name, free_port()) for name in ("a", "abroad", "127.0.0.1"))
    near = monitor("a", f"{QUICK}discover_nats = http://{http}\n{brokers}")
    near.await_link("abroad", "../link/@to = '127.0.0.1'")


@pytest.mark.parametrize("source", ["sockets", "capture"])
def test_the_brokers_traffic_is_put_down_to_peers_and_clients(monitor, tmp_path, source):
    if source == "capture":
        try:
            socket.socket(socket.AF_PACKET, socket.SOCK_RAW).close()
        except PermissionError:
            pytest.skip("capturing takes CAP_NET_RAW")
    with socket.create_server(("127.0.0.1", free_port())) as server:
        mesh = (QUICK + "max_clients = 1\n" + ("capture = lo\n" if source == "capture" else "")
                + broker("a", free_port(), peers="b", url=f"tcp://127.0.0.1:{server.getsockname()[1]}")
                + broker("b", free_port(), "127.0.0.2"))
        # LeakSanitizer cannot inspect a process that has changed its user.
        near = monitor("a", mesh, env={
            **os.environ, "ASAN_OPTIONS": f"detect_leaks={int(source == 'sockets')}"})
        near.await_link("b", "@address")

        def connect(host):
            far = socket.create_connection(server.getsockname(), source_address=(host, 0))
            while (accepted := server.accept())[1][0] != host:  # The monitor checks its own broker too.
                accepted[0].close()
            return far, accepted[0]

        pairs = [connect(f"127.0.0.{n}") for n in (2, 3, 4)]

        def busy():
            for (far, ours), size in zip(pairs, (1000, 10, 20000)):
                ours.sendall(bytes(size))
                far.recv(size, socket.MSG_WAITALL)
            return near.reports().xpath(
                "report[last()][link[@to = 'b']/@throughput_mbps > 0][link[@kind = 'client']/@rtt_ms]")

        peer, client = wait_for(busy, "traffic")[0]
        for pair in pairs:
            for end in pair:
                end.close()
    assert client.get("to") == "127.0.0.4" and float(client.get("throughput_mbps")) > float(
        peer.get("throughput_mbps"))
    if source == "capture":
        status = Path(f"/proc/{near.process.child.pid}/status").read_text()
        assert "CapPrm:\t0000000000000000" in status and "Uid:\t0\t" not in status


COLUMNS = "src sport dst dport packets payload_bytes retransmissions out_of_order handshake_rtt_ms".split()


def rows(text):
    return [[row[column] for column in COLUMNS] for row in csv.DictReader(io.StringIO(text), delimiter="\t")]


def test_pcap_agrees_with_tshark_on_public_captures():
    captures = [
        path for path in sorted(shared_data("captures").glob("*/capture.*"))
        if "twamp" not in path.parent.name]
    assert captures
    for path in captures:
        expected = min(path.parent.glob("expected*.tsv"), key=lambda tsv: "vlan" not in tsv.name)
        assert sorted(rows(run("kbnctl", "pcap", path).stdout)) == sorted(rows(expected.read_text())), path


def test_pcap_reads_mixed_interfaces_and_says_where_a_file_is_cut(tmp_path):
    def block(kind, body):
        body = body.ljust((len(body) + 3) // 4 * 4, b"\0")
        return struct.pack(">II", kind, len(body) + 12) + body + struct.pack(">I", len(body) + 12)

    def packet(seq):  # only the headers of 1,000 bytes
        return struct.pack("!BxH4xBB2xIIHHIIBB6x", 0x45, 1040, 64, 6, 0x0a000001, 0x0a000002, 1883, 5000, seq,
                           0, 0x50, 0x10)

    modern = block(0x0a0d0d0a, struct.pack(">IHHq", 0x1a2b3c4d, 1, 0, -1))
    for index, (link_type, header) in enumerate([(101, b""), (1, bytes(12) + b"\x08\0")]):
        data = header + packet(1000 * index)
        modern += block(1, struct.pack(">H2xI", link_type, 100 + index))
        modern += block(6, struct.pack(">IQII", index, index, len(data), len(data) + 1000) + data)
    classic = struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, 65535, 101)
    classic += b"".join(struct.pack("<8xII", 40, 1040) + packet(seq) for seq in (0, 1000))
    path = tmp_path / "capture"
    for content in (modern, classic):
        path.write_bytes(content)
        assert rows(run("kbnctl", "pcap",
                        path).stdout) == [["10.0.0.1", "1883", "10.0.0.2", "5000", "2", "2000", "0", "0", ""]]
        path.write_bytes(content[:-5])
        cut = run("kbnctl", "pcap", path, expect=1)
        assert "cut short or damaged after 1 packets" in cut.stderr and rows(cut.stdout)[0][4] == "1"
    for content in (b"", b"hello, world, and more than that", b"\nhello, world, and more than that"):
        path.write_bytes(content)
        assert "not a pcap" in run("kbnctl", "pcap", path, expect=1).stderr
