"""The monitor's probes, against other monitors and against independent STAMP peers."""
import hmac
import json
import random
import re
import signal
import socket
import struct
import subprocess

import pytest

from harness import PATIENCE, ROOT, free_port, run, wait_for
from monitors import QUICK, Nat, StandIns, broker, skip_without_ipv6

STAMP_PEER = ROOT / "tests/lab/stamp_peer.py"
KEY = b"0123456789abcdef0123456789abcdef"


def test_a_link_is_measured_and_its_end_is_reported_at_once(monitor):
    mesh = "[monitor]\nreport_interval = 1h\n" + broker("a & b", free_port(), peers="Zürich") + broker(
        "Zürich", free_port())
    far, near = monitor("Zürich", mesh), monitor("a & b", mesh)
    wait_for(lambda: any(link["state"] == "up" for link in near.links("Zürich")), "the first report")
    near.reload(mesh.replace("1h", "100ms\ntrust_clock = on"))
    far.reload(mesh.replace("1h", "1h\ntrust_clock = on"))
    link = near.await_link("Zürich",
                           "@bandwidth_mbps > 0 and @delay_out_ms and @jitter_in_ms and @loss_out_pct = 0")
    assert 0 < float(link["rtt_min_ms"]) <= float(link["rtt_ms"]) <= float(link["rtt_p99_ms"])
    near.reload("[broker a & b]\n")
    near.process.wait_for_log("reload refused")
    near.await_link("Zürich")
    near.process.kill()
    wait_for(lambda: far.links("a & b")[-1].get("reason") == "probes go unanswered",
             "a report within the hour")


def test_bad_usage_names_its_cause(monitor, tmp_path):
    mesh, local, key = tmp_path / "mesh.conf", tmp_path / "local.conf", tmp_path / "key"
    text = broker("dublin", free_port())
    mesh.write_text(text)
    local.write_text("[monitor]\nkey_file = key\ndscp = 64\n")
    key.write_text("short\n")
    assert "0 links" in run("kbn-monitor", "--config", mesh, "--broker", "dublin", "--check").stdout
    errors = run("kbn-monitor", "--config", mesh, "--broker", "dubln", "--local", local, expect=2).stderr
    for cause in ('did you mean "dublin"', "shorter than 16 bytes", "local.conf:3"):
        assert cause in errors
    monitor("dublin", text)
    assert "in use" in run("kbn-monitor", "--config", mesh, "--broker", "dublin", expect=1).stderr


def test_an_independent_peer_works_both_ways(monitor, spawn):
    ours, theirs = free_port(), free_port()
    spawn([STAMP_PEER, "reflect", "127.0.0.1", theirs, "--base"])
    near = monitor("a", QUICK + broker("a", ours, peers="router") + broker("router", theirs))
    link = near.await_link("router", "@rtt_ms and @loss_pct")
    assert "loss_out_pct" not in link and "delay_out_ms" not in link
    subprocess.run([STAMP_PEER, "send", "127.0.0.1", str(ours), "--mode", "stateful"], check=True)
    found = json.loads(
        run("kbnctl", "probe", f"127.0.0.1:{theirs}", "--duration", "200ms", "--format", "json").stdout)
    assert found["state"] == "up" and "bandwidth_mbps" not in found


def tlv(kind, value):
    return struct.pack("!BBH", 0x80, kind, len(value)) + value


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_the_reflector_answers_the_standard_tlvs(monitor, host):
    v6, port = host == "::1", free_port()
    if v6:
        skip_without_ipv6()
    monitor("a", f"{QUICK}reflect_for = {host}\n" + broker("a", port))
    with socket.socket(socket.AF_INET6 if v6 else socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.connect((host, port))
        sender.settimeout(PATIENCE)
        level = socket.IPPROTO_IPV6 if v6 else socket.IPPROTO_IP
        sender.setsockopt(level, socket.IPV6_TCLASS if v6 else socket.IP_TOS, 10 << 2 | 1)
        sender.setsockopt(level, socket.IPV6_RECVTCLASS if v6 else socket.IP_RECVTOS, 1)
        tlvs = tlv(4, bytes([46 << 2, 0, 0, 0])) + tlv(2, bytes(4) + tlv(7, bytes(16))) + tlv(7, bytes(16))
        sender.send(struct.pack("!IQHH28x", 5, 1, 1, 9) + tlvs)
        first = sender.recv(999)
        sender.send(struct.pack("!IQHH28x", 6, 2, 1, 9) + tlvs)
        reply, control, _, _ = sender.recvmsg(999, 64)
        address = socket.inet_pton(sender.family, host).ljust(16, b"\0")
        location = struct.pack("!BBHHHBBH", 0, 2, 24, port,
                               sender.getsockname()[1], 0, 9 if v6 else 8, 16) + address
    assert control[0][2][0] == 46 << 2
    assert reply[44:80] == struct.pack("!BBHI", 0, 4, 4, 46 << 26 | 10 << 20 | 1 << 18) + location
    assert reply[80:88] == struct.pack("!BBHI", 0, 7, 16, 0) and first[4:12] < reply[88:96] < reply[4:12]


def test_noise_and_strangers_are_counted_not_answered(monitor):
    port, noise = free_port(), random.Random(1)
    near = monitor("a", f"{QUICK}reflect_for = 127.0.0.2\n" + broker("a", port))
    with socket.socket(type=socket.SOCK_DGRAM) as stranger, socket.socket(type=socket.SOCK_DGRAM) as guest:
        for sender, host in ((stranger, "127.0.0.3"), (guest, "127.0.0.2")):
            sender.bind((host, 0))
            sender.connect(("127.0.0.1", port))
        guest.settimeout(PATIENCE)
        for size in range(300):
            stranger.send(noise.randbytes(size))
            guest.send(noise.randbytes(14 + size))
            reply = guest.recv(999)
            assert len(reply) == max(44, 14 + size)
        guest.send(reply)  # two reflectors must not answer each other
        guest.send(bytes(14))
        assert len(guest.recv(999)) == 44
        with pytest.raises(BlockingIOError):
            stranger.recv(999, socket.MSG_DONTWAIT)
    near.process.stop()
    assert re.search("15 unreadable, 286 from unknown senders.*key_file", near.process.log())


def test_probes_are_marked_and_guests_get_one_test_and_a_bounded_rate(monitor):
    port = free_port()
    with socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", 0))
        peer.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
        peer.settimeout(PATIENCE)
        mesh = broker("a", port, peers="b") + broker("b", peer.getsockname()[1])
        near = monitor("a", f"{QUICK}dscp = 46\n{mesh}")
        assert peer.recvmsg(999, 64)[1][0][2][0] == 46 << 2

    with socket.socket(type=socket.SOCK_DGRAM) as first, socket.socket(type=socket.SOCK_DGRAM) as second:
        def tell(sender, kind):
            sender.settimeout(PATIENCE)
            sender.sendto(
                bytes(44) + tlv(248, bytes(16)) + tlv(249, bytes([kind, *[0] * 7])), ("127.0.0.1", port))

        question, end, granted, busy = 1, 2, 1, 2
        tell(first, question)
        tell(second, question)
        tell(first, end)
        tell(second, question)
        assert [sender.recv(999)[69] for sender in (first, second, second)] == [granted, busy, granted]

        def flood():
            for _ in range(1000):
                first.sendto(bytes(44), ("127.0.0.1", port))
            return re.search("[1-9][0-9]* over the rate limit", near.process.log())

        wait_for(flood, "the rate limit")


def signature(data):
    return hmac.digest(KEY, data, "sha256")[:16]


def test_authenticated_mode(monitor, tmp_path):
    key, local, ports = tmp_path / "key", tmp_path / "local.conf", [free_port() for _ in "abc"]
    key.write_bytes(KEY + b"\r\n")
    local.write_text("[monitor]\nkey_file = key\n")
    mesh = QUICK.replace("off", "1h") + broker("a", ports[0], peers="b, c") + broker("b", ports[1]) + broker(
        "c", ports[2])
    near, _, _ = monitor("a", mesh, "--local", local), monitor("b", mesh, "--local",
                                                               local), monitor("c", mesh)
    near.await_link("b", "@bandwidth_mbps > 0")
    near.await_link("c", "@state = 'down'")
    assert "Bandwidth" in run("kbnctl", "probe", f"127.0.0.1:{ports[1]}", "--key-file", key, "--duration",
                              "100ms").stdout

    base, tlvs = struct.pack("!I12xQHH68x", 7, 1234, 1, 9), tlv(3, bytes(4))
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", ports[0]))
        sender.settimeout(PATIENCE)
        sender.send(base + bytes(16))
        sender.send(base + signature(base) + tlvs + tlv(8, signature(base[:4] + tlvs)))
        reply = sender.recv(999)
        assert reply[96:112] == signature(reply[:96]) and reply[124:] == signature(reply[:4] + reply[112:120])
        assert struct.unpack("!I12xQH", reply[48:74]) == (7, 1234, 1) and reply[112] == 0
        sender.send(base + signature(base) + tlvs + tlv(8, bytes(16)))
        assert sender.recv(999)[112] & 0x20


def test_a_site_behind_nat_is_measured_both_ways_and_tshark_reads_it(monitor, tmp_path):
    port = free_port()
    with Nat(port) as nat:
        mesh = QUICK + broker("hub", port, peers="site") + f"[link site -> hub]\nprobe_port = {nat.port}\n"
        hub = monitor("hub", mesh + broker("site", free_port(), url=f"tcp://127.0.0.1:{free_port()}"))
        site = monitor("site", mesh + broker("site", free_port()))
        site.await_link("hub")
        before = hub.await_link("site")["address"]
        nat.change_port()
        hub.await_link("site", f"@state = 'up' and @address != '{before}'")
        site.await_link("hub")

    def frame(packet):
        ip = struct.pack("!BxH4xBB2x4s4s", 0x45, 28 + len(packet), 64, 17, bytes([127, 0, 0, 1]),
                         bytes([127, 0, 0, 2]))
        return struct.pack("<8xII", *[28 + len(packet)] * 2) + ip + struct.pack(
            "!HHH2x", 8620, 8620, 8 + len(packet)) + packet
    packets = [packet for outward, packet in nat.passed if not outward and any(packet[16:24])][:5]
    (tmp_path / "replies.pcap"
     ).write_bytes(struct.pack("<IHH8xII", 0xa1b2c3d4, 2, 4, 65535, 101) + b"".join(map(frame, packets)))
    decoded = subprocess.check_output([
        "tshark", "-nr", tmp_path / "replies.pcap", "-d", "udp.port==8620,twamp.test", "-Tfields",
        "-etwamp.test.seq_number", "-etwamp.test.sender_seq_number", "-e_ws.malformed"], text=True)
    first_probe = int.from_bytes(packets[0][24:28], "big")
    assert decoded.splitlines() == [f"{n}\t{first_probe + n}\t" for n in range(5)]


def test_a_dead_link_is_not_bypassed_through_the_peers_own_address(monitor):
    port = free_port()
    with Nat(port) as relay:
        mesh = QUICK + broker("a", free_port(), peers="b") + broker(
            "b", port) + f"[link a -> b]\nprobe_port = {relay.port}\n"
        near, far = monitor("a", mesh), monitor("b", mesh)
        near.await_link("b")
        relay.cut = True
        near.await_link("b", "@loss_pct = 100")
        far.await_link("a")


def test_names_that_hang_move_or_have_a_silent_family(monitor, tmp_path):
    skip_without_ipv6()
    names, port, v6_port = StandIns(tmp_path / "stand-ins"), free_port(), free_port()
    names.set("hangs.test", "")
    names.set("moves.test", "::1 127.0.0.2")
    mesh = (broker("a", free_port(), peers="hangs, moves, six") + broker("hangs", port, "hangs.test")
            + broker("moves", port, "moves.test") + f"[broker six]\nhost = [::1]:{v6_port}\n")
    near = monitor("a", f"{QUICK}probe_listen = 127.0.0.1\n{mesh}", env=names.environment)
    far_mesh = mesh.replace("hangs.test", "127.0.0.1").replace("moves.test", "127.0.0.1")
    far = monitor("moves", f"{QUICK}probe_listen = 127.0.0.2\n{far_mesh}")
    monitor("six", QUICK + far_mesh)
    assert near.await_link("moves")["address"] == f"127.0.0.2:{port}"
    assert near.await_link("six")["address"] == f"[::1]:{v6_port}"
    assert "looked up" in near.await_link("hangs", "@state = 'down'")["reason"]
    names.set("moves.test", "127.0.0.3")
    far.reload(f"{QUICK}probe_listen = 127.0.0.3\n{far_mesh}")
    near.await_link("moves", f"@state = 'up' and @address = '127.0.0.3:{port}'")


def test_steps_of_the_wall_clock_and_a_pause_leave_no_mark(monitor, tmp_path):
    clock = StandIns(tmp_path / "stand-ins")
    mesh = f"{QUICK}trust_clock = on\n" + broker("a", free_port(), peers="b") + broker("b", free_port())
    far, near = monitor("b", mesh), monitor("a", mesh, env=clock.environment)
    for seconds in (0, 3600, 0, -5):
        clock.set("clock", str(seconds))
        for each, to in ((near, "b"), (far, "a")):
            each.await_link(to, "@rtt_ms and not(@delay_out_ms)" if seconds else "@delay_out_ms")
    far.process.child.send_signal(signal.SIGSTOP)
    near.await_link("b", "@state = 'down'")
    far.process.child.send_signal(signal.SIGCONT)
    near.await_link("b", "@loss_pct = 0 and @state = 'up'")
    for each in (near, far):
        assert not each.reports().xpath(
            "//link[@rtt_p99_ms > 4000 or @jitter_out_ms > 4000 or @delay_out_ms > 4000]")


def test_a_link_to_the_monitors_own_address_is_named(monitor):
    port = free_port()
    near = monitor("a", broker("a", port, peers="b, c") + broker("b", port) + broker("c", free_port()))
    assert re.findall(r"(\S+ -> \S+) leads to this monitor's own address", near.process.log()) == ["a -> b"]
