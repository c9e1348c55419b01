"""What kbnctl init makes is encrypted and authenticated, can be renewed, and is never lost."""
import contextlib
import hmac
import os
import re
import shlex
import shutil
import socket
import ssl
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from harness import BIN, PATIENCE, ROOT, free_port, wait_for
from monitors import QUICK, broker
from routers import Wire
from secured import ENVIRONMENT, Secured, contents, openssl

SECRETS = "*.key", "*.token", "*.keys/*.key", "*.keys/*token"


@pytest.fixture
def mesh(spawn, tmp_path):
    return Secured(spawn, tmp_path)


class Tap(Wire):
    """A relay that keeps every byte."""

    def __init__(self, target_port):
        self.seen = []
        super().__init__(target_port)

    def carry(self, source, sink, outbound):
        self.seen.append(stream := bytearray())
        with contextlib.suppress(OSError), source:
            while data := source.recv(65536):
                stream += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def probe(seq, key=None):
    """A STAMP probe of RFC 8762, in authenticated mode if there is a key."""
    if not key:
        return struct.pack("!IQHH28x", seq, 1 << 63, 1, 7)
    body = struct.pack("!I12xQHH68x", seq, 1 << 63, 1, 7)
    return body + hmac.digest(key, body, "sha256")[:16]


def test_the_readme_sends_no_secret_in_the_clear_and_a_forged_probe_is_ignored(mesh, spawn, tmp_path):
    readme = (ROOT / "README.md").read_text().split("## On your own hosts")[1]
    text, script = re.findall(r"```\w+\n(.*?)```", readme, re.DOTALL)[:2]
    ports, tap = {site: free_port() for site in ("dublin", "paris", "oslo")}, Tap(free_port())
    text = text.replace("ops.example.org:8460", f"localhost:{tap.port}\nlisten = 127.0.0.1:{tap.target_port}")
    text = re.sub(r"(\w+)\.example\.org", lambda host: f"127.0.0.1:{ports[host[1]]}", text)
    mesh.mesh_path.write_text(QUICK + text)
    init, aggregator, scp, monitor, links = (shlex.split(line.rstrip("&")) for line in script.splitlines()
                                             if not line.startswith("#"))
    mesh.kbnctl(*init[1:])
    spawn([BIN / aggregator[0], *aggregator[1:]], cwd=mesh.folder).wait_for_log("listening on https://")
    for site in "dublin", "paris":
        (host := tmp_path / site).mkdir()
        subprocess.run(["cp", *(word.replace("dublin", site) for word in scp[1:-1]), host], cwd=mesh.folder,
                       check=True)
        spawn([BIN / monitor[0], *(word.replace("dublin", site) for word in monitor[1:])], cwd=host)
    wait_for(lambda: len(re.findall(r" up ", mesh.kbnctl(*links[1:]).stdout)) == 2, "both directions")
    mesh.kbnctl("user", "create", "me", "--role", "admin", input="a password of my own")

    key = (mesh.folder / "kbn-probe.key").read_bytes().strip()
    with socket.socket(type=socket.SOCK_DGRAM) as oslo, socket.socket(type=socket.SOCK_DGRAM) as sender:
        oslo.bind(("127.0.0.1", ports["oslo"]))
        oslo.settimeout(PATIENCE)
        signed = oslo.recv(2000)
        assert signed[96:112] == hmac.digest(key, signed[:96], "sha256")[:16]
        sender.settimeout(PATIENCE)
        for packet in probe(1), probe(2, b"another key, just as long"), probe(3, key):
            sender.sendto(packet, ("127.0.0.1", ports["dublin"]))
        assert struct.unpack_from("!I", sender.recv(2000), 48) == (3,)
    tap.close()
    wire = b"".join([signed, *tap.seen])
    assert tap.connections >= 4 and all(stream[:2] == b"\x16\x03" for stream in tap.seen if stream)
    secrets = [each.strip() for each in contents(mesh.folder, *SECRETS, "kbn-data/admin.token").values()]
    assert not [each for each in [*secrets, b"password", b"Bearer", b"<report"] if each in wire]


def test_no_host_gets_a_secret_of_another_and_all_are_private(mesh):
    mesh.describe("a", "a.keys", "kbn-aggregator", "kbn-authority")
    mesh.kbnctl("init", umask=0)
    private = contents(mesh.folder, *SECRETS, "*.local.conf")
    assert {path.stat().st_mode & 0o777 for path in private} == {0o600}
    assert not [path for path in mesh.folder.rglob("*") if path.stat().st_mode & 0o022]
    handed_out = contents(mesh.folder, "*.keys/tls.key", "*.keys/token")
    assert len(set(handed_out.values())) == 9
    assert (mesh.folder / "kbn-authority.key").read_bytes() not in contents(mesh.folder, "*.keys/*").values()
    probe_keys = contents(mesh.folder, "*.keys/probe.key")
    assert len(probe_keys) == 4 and len(set(probe_keys.values())) == 1
    for local in mesh.folder.glob("*.local.conf"):
        named = set(re.findall(r"(?m)^\w+ = (.*)/", local.read_text()))
        assert named == {local.name.replace(".local.conf", ".keys")}


def test_a_site_is_added_by_one_command_while_the_aggregator_runs_and_nothing_is_replaced(mesh):
    mesh.describe("a", "b")
    mesh.kbnctl("init", "--data", "elsewhere")
    aggregator = mesh.aggregator("--data", "elsewhere")
    local = mesh.folder / "b.local.conf"
    local.write_text(local.read_text().replace("\nkey_file", "\n# key_file") + "[monitor]\ndscp = 8\n")
    before = contents(mesh.folder, *SECRETS, "*.crt", "*.keys/*", "*.local.conf", "kbnctl.conf")
    (mesh.folder / "kbn-probe.key").unlink()
    (mesh.folder / "kbn-authority.key").rename(mesh.folder / "safe")
    assert "wrote" not in mesh.kbnctl("init").stdout
    mesh.append(broker("c", free_port(), peers="a"))
    assert "kbn-authority.key is missing" in mesh.kbnctl("init", expect=1).stderr
    (mesh.folder / "kbn-authority.crt").rename(mesh.folder / "safe.crt")
    assert "kbn-authority.key is missing" in mesh.kbnctl("init", expect=1).stderr
    (mesh.folder / "safe.crt").rename(mesh.folder / "kbn-authority.crt")
    (mesh.folder / "safe").rename(mesh.folder / "kbn-authority.key")
    mesh.kbnctl("init")
    assert {path: path.read_bytes() for path in before} == before and not (mesh.folder / "kbn-data").exists()
    aggregator.reload()
    for site in "ac":
        mesh.daemon("kbn-monitor", site)
    mesh.await_links(2)


def test_a_mesh_on_plain_http_is_told_so_and_is_secured_by_changing_its_url(mesh):
    secure, mesh.url = mesh.url, mesh.url.replace("https", "http")
    mesh.describe("a", "b")
    assert "in the clear" in mesh.kbnctl("init").stderr
    mesh.mesh_path.write_text(mesh.mesh_path.read_text().replace(mesh.url, secure))
    assert "added listen, tls_certificate, tls_key, ca_file" in mesh.kbnctl("init").stdout
    mesh.aggregator()
    for site in "ab":
        mesh.daemon("kbn-monitor", site)
    mesh.await_links(2)


def test_a_new_url_is_certified_and_the_lines_that_it_outdates_are_named(mesh):
    mesh.kbnctl("init", "a=h")
    assert not mesh.kbnctl("init").stderr
    mesh.mesh_path.write_text(mesh.mesh_path.read_text().replace("127.0.0.1:8460", "ops.example.org:9000"))
    said = mesh.kbnctl("init").stderr
    assert 'local.conf: the mesh file now calls for "listen = 0.0.0.0:9000"' in said
    assert re.search("kbnctl.conf: .*url = .*https://ops.example.org:9000", said)
    assert handshake(mesh.folder, "kbn-aggregator", "a", "ops.example.org")


def test_sites_trust_the_system_if_the_aggregator_has_its_own_certificate(mesh):
    mesh.describe("a")
    mesh.kbnctl("init", "--own-certificate")
    mesh.append(broker("b", free_port()))
    mesh.kbnctl("init")
    for host in "a", "b", "kbn-aggregator":
        section = (mesh.folder / f"{host}.local.conf").read_text().split("[aggregator]")[1].split("\n[")[0]
        assert not re.search(r"(?m)^(ca_file|tls_|listen)", section)
    assert not (mesh.folder / "kbnctl.conf").exists()


def handshake(folder, server, client, host):
    """Runs TLS 1.3 between two hosts' certificates, and returns what the server learns of the client."""
    contexts = []
    for stem, protocol in (server, ssl.PROTOCOL_TLS_SERVER), (client, ssl.PROTOCOL_TLS_CLIENT):
        contexts.append(context := ssl.SSLContext(protocol))
        context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(folder / f"{stem}.keys/ca.crt")
        context.load_cert_chain(folder / f"{stem}.keys/tls.crt", folder / f"{stem}.keys/tls.key")
    near, far = socket.socketpair()
    learnt = []

    def serve():
        with contextlib.suppress(OSError), contexts[0].wrap_socket(far, server_side=True) as tls:
            learnt.append(tls.getpeercert())

    (thread := threading.Thread(target=serve)).start()
    with contextlib.suppress(OSError), contexts[1].wrap_socket(near, server_hostname=host):
        thread.join()
    thread.join()
    return learnt[0] if learnt else None


def test_certificates_fit_odd_names_and_addresses_and_no_site_can_pass_for_the_aggregator(mesh):
    long = "é" * 63
    mesh.kbnctl("init", "--aggregator", "https://ops.example.org:8460", "v4=192.0.2.7", "v6=[2001:db8::7]",
                "beside=OPS.example.org.", "Zürich, CH/1=mqtt://z_1.example.org", f"{long}1=h", f"{long}2=h")
    odd = handshake(mesh.folder, "v4", "Z%C3%BCrich%2C%20CH%2F1", "192.0.2.7")
    assert odd["subjectAltName"] == (("URI", "urn:kbn:site:Z%C3%BCrich%2C%20CH%2F1"),
                                     ("DNS", "z_1.example.org"))
    assert handshake(mesh.folder, "v6", "v4", "2001:db8::7")["subject"][1] == (("commonName", "router-v4"),)
    longs = [handshake(mesh.folder, "v4", path.stem, "192.0.2.7") for path in mesh.folder.glob("%C3*.keys")]
    assert len({each["subject"] for each in longs}) == 2
    assert handshake(mesh.folder, "kbn-aggregator", "v4", "ops.example.org")
    assert not handshake(mesh.folder, "beside", "v4", "ops.example.org")
    assert not handshake(mesh.folder, "v4", "kbn-aggregator", "192.0.2.7")

    keys = contents(mesh.folder, *SECRETS)
    mesh.append("[link v6 -> v4]\nhost = v4.vpn.example.org\n")
    assert re.findall(r"(?m)^(.*): issued", mesh.kbnctl("init").stdout) == ["v4"]
    assert handshake(mesh.folder, "v4", "v6", "v4.vpn.example.org")
    assert contents(mesh.folder, *SECRETS) == keys


def test_files_of_another_authority_are_refused_and_left_alone(mesh, tmp_path):
    mesh.kbnctl("init", "a=h")
    mesh.kbnctl("init", "a=h", cwd=tmp_path)
    shutil.copy(tmp_path / "kbn-authority.key", mesh.folder)
    before = contents(mesh.folder, "*.keys/*", "*.crt")
    assert "is not the key of" in mesh.kbnctl("renew", "--days", "3650", expect=1).stderr
    assert contents(mesh.folder, "*.keys/*", "*.crt") == before
    shutil.copy(tmp_path / "kbn-authority.crt", mesh.folder)
    for command in "init", "renew":
        assert "a.keys/tls.crt is not signed by" in mesh.kbnctl(command, expect=1).stderr


def test_each_certificate_that_ends_soon_alerts_until_it_is_renewed_and_reloaded(mesh):
    mesh.describe("a", "b")
    mesh.kbnctl("init")
    mesh.kbnctl("renew", "--days", "31")
    aggregator, a, b = mesh.aggregator(), mesh.daemon("kbn-monitor", "a"), mesh.daemon("kbn-monitor", "b")
    mesh.await_links(2)
    assert mesh.kbnctl("query", "sum(//@certificate_days | /*/@aggregator_certificate_days)").stdout == "90\n"
    mesh.await_certificate_alerts()

    openssl("x509", "-in", "kbn-authority.crt", "-signkey", "kbn-authority.key", "-days", "21", "-out",
            "kbn-authority.crt", cwd=mesh.folder)
    keys = contents(mesh.folder, *SECRETS)
    assert "the authority" not in mesh.kbnctl("renew", "--days", "10").stdout
    aggregator.reload()
    a.reload()
    alerts = [("certificate-expiring", "a"), ("aggregator-certificate-expiring", None),
              ("authority-expiring", None)]
    summaries = mesh.await_certificate_alerts(*alerts)
    assert sorted(re.search(r'has (\d+) days left; run "kbnctl renew"', each)[1] for each in summaries) == [
        "20", "9", "9"]
    doctor = "doctor", "--config", "mesh.conf", "--broker", "a", "--local", "a.local.conf"
    assert re.findall(r"warning +certificate +that of (.*) ends on .*kbnctl renew",
                      mesh.kbnctl(*doctor).stdout) == ["this site", "the authority", mesh.url]

    # The alerts outlast a restart, although the site has not reported since.
    a.stop()
    aggregator.stop()
    aggregator = mesh.aggregator()
    mesh.await_certificate_alerts(*alerts)
    a = mesh.daemon("kbn-monitor", "a")
    a.wait_for_log("listening on")

    assert "the authority: renewed" in mesh.kbnctl("renew").stdout
    assert contents(mesh.folder, *SECRETS) == keys
    aggregator.reload()
    mesh.await_certificate_alerts(alerts[0])
    for monitor in a, b:
        monitor.reload()
    mesh.await_certificate_alerts()
    mesh.await_links(2)
    assert len(re.findall(r"ok +certificate", mesh.kbnctl(*doctor).stdout)) == 3


def test_monitors_whose_keys_do_not_fit_say_so(mesh):
    mesh.describe("a", "bare", "other")
    mesh.kbnctl("init")
    local = mesh.folder / "bare.local.conf"
    local.write_text(local.read_text().replace("\nkey_file", "\n# key_file"))
    (mesh.folder / "other.keys/probe.key").write_text("the key of some other mesh\n")
    assert "other.keys/probe.key differs" in mesh.kbnctl("init").stderr
    mesh.aggregator()
    a, bare, other = (mesh.daemon("kbn-monitor", site) for site in ("a", "bare", "other"))
    a.wait_for_log("bare is .*: its monitor has no probe key, and this one has")
    bare.wait_for_log("its monitor has a probe key, and this one has none")
    other.wait_for_log("its monitor has another probe key")
    query = "count(//link[@state = 'down' and contains(@reason, 'probe key')])"
    wait_for(lambda: mesh.kbnctl("query", query).stdout == "4\n", "the reason on each link")


def test_kbnctl_gives_its_token_to_no_other_url_and_trusts_no_strangers_file(mesh, aggregator):
    mesh.describe("a")
    mesh.kbnctl("init")
    mesh.aggregator()
    mesh.kbnctl("status", "--url", mesh.url)
    assert "Give --token-file" in mesh.kbnctl("status", "--url", aggregator.url, expect=1).stderr
    assert "--ca-file" in mesh.kbnctl("status", "--url", mesh.url, cwd="..", expect=1).stderr
    if os.geteuid() == 0:
        os.chown(mesh.folder / "kbnctl.conf", 4321, 4321)
        assert "belongs to another user" in mesh.kbnctl("status", "--url", mesh.url, expect=1).stderr


def test_a_pair_shares_one_local_file_and_the_tokens(mesh):
    ports = free_port(), free_port()
    mesh.url = f"https://127.0.0.1:{ports[0]}, https://localhost:{ports[1]}"
    mesh.describe("a", "b")
    mesh.kbnctl("init")
    for port, folder in zip(ports, ("kbn-data", "second")):
        mesh.aggregator("--listen", f"127.0.0.1:{port}", "--data", folder)
    for site in "ab":
        mesh.daemon("kbn-monitor", site)
    at_second = "--url", f"https://localhost:{ports[1]}", "--token-file", "second/admin.token"
    wait_for(lambda: mesh.kbnctl("links", *at_second).stdout.count(" up ") == 2, "reports at the second")


def test_a_domain_gets_its_files_from_the_parent_and_makes_its_monitors_tokens(mesh):
    mesh.describe("a", extra=f"[domain east]\nurl = https://127.0.0.1:{free_port()}\n")
    mesh.append(broker("b", free_port(), peers="a", domain="east"))
    mesh.kbnctl("init")
    east = mesh.folder / "east.domain"
    shutil.copy(mesh.mesh_path, east)
    mesh.kbnctl("init", cwd=east)
    assert not list(east.glob("kbn-authority*"))
    shutil.copytree(east / "b.keys", mesh.folder / "b.keys", dirs_exist_ok=True)
    mesh.aggregator()
    mesh.aggregator("--data", east / "kbn-data", local=east / "kbn-aggregator.local.conf")
    for site in "ab":
        mesh.daemon("kbn-monitor", site)
    mesh.await_links(2)
    mesh.await_links(1, cwd=east)
    assert mesh.kbnctl("query", "count(//@certificate_days)").stdout == "2\n"


def test_the_services_find_their_files_and_can_read_only_their_own(spawn):
    if os.geteuid() != 0:
        pytest.skip("only root can run the daemons as their users")
    groups = {"kbn": 4320, "kbn-aggregator": 4321, "kbn-monitor": 4322}

    def as_user(name):
        return {"user": groups[name], "group": groups[name], "extra_groups": [groups["kbn"]]}

    def start(daemon, site=""):
        """Does what systemd does with the unit, in another folder than /etc/kbn."""
        (state := top / f"{daemon}{site}.state").mkdir()
        os.chown(state, groups[daemon], groups[daemon])
        unit = (BIN.parent / f"packaging/{daemon}{'@' if site else ''}.service").read_text()
        unit = unit.replace("$KBN_OPTIONS", re.search('KBN_OPTIONS=(.*)"', unit)[1]).replace("%i", site)
        unit = unit.replace("/etc/kbn", str(mesh.folder)).replace("${STATE_DIRECTORY}", str(state))
        unit = re.sub(r"chgrp (\S+)", lambda match: f"chgrp {groups[match[1]]}", unit)
        subprocess.run(re.search(r"ExecStartPre=-\+(.*)", unit)[1].split(), check=True)
        command = re.search("ExecStart=(.*)", unit)[1].split()
        if not site:
            shutil.copytree(mesh.folder / "kbn-data", state, dirs_exist_ok=True)
            subprocess.run(["chown", "-R", str(groups[daemon]), state], check=True)
        program = top / daemon if (top / daemon).exists() else shutil.copy(BIN / daemon, top)
        return spawn([program, *command[1:]], env=ENVIRONMENT, **as_user(daemon))

    def readable_by(name):
        return {str(path.relative_to(mesh.folder)) for path in contents(mesh.folder, *SECRETS)
                if subprocess.run(["test", "-r", path], **as_user(name)).returncode == 0}

    with tempfile.TemporaryDirectory() as name:
        (top := Path(name)).chmod(0o755)
        mesh = Secured(spawn, top)
        mesh.describe("a", "b", "elsewhere")
        mesh.kbnctl("init", umask=0o077)
        daemons = [start("kbn-aggregator")]
        daemons[0].wait_for_log("listening on https://")
        daemons += [start("kbn-monitor", site) for site in "ab"]
        mesh.await_links(2)
        assert readable_by("kbn-monitor") == {f"{site}.keys/{file}" for site in "ab"
                                              for file in ("tls.key", "probe.key", "token")}
        # A site that was set up with a token alone goes on with that.
        (mesh.folder / "elsewhere.local.conf").unlink()
        daemons.append(start("kbn-monitor", "elsewhere"))
        daemons[-1].wait_for_log("cannot read .*/elsewhere.token")
        assert [each.stop() for each in reversed(daemons[:-1])] == [0, 0, 0]
