"""How routers and kbnctl get into a NATS server: logins, TLS and permissions."""
import contextlib
import json
import re
import select
import socket
import ssl
import subprocess

import pytest
from harness import BIN, PATIENCE, ROOT, assert_no_sanitizer_report, run, wait_for
from monitors import self_signed
from nats_operator import Operator
from routers import Wire


class TlsFirst(Wire):
    """Makes a plain server look like one that starts with TLS, as nats-server can from 2.10 on."""

    def __init__(self, target_port, certificate, key):
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(certificate, key)
        super().__init__(target_port)

    def carry(self, source, sink, outbound):
        if not outbound:
            return
        with contextlib.suppress(OSError), sink, self.context.wrap_socket(source, server_side=True) as near:
            while True:
                ready = near if near.pending() else select.select([near, sink], [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                (sink if ready is near else near).sendall(data)


def secured(sites, settings, local, streams=None):
    """Site n has a NATS server with these settings. Both routers have `local` for it, and are not started."""
    mesh = sites("mn")
    mesh.nats = {"n": streams}
    mesh.start_nats("n", settings)
    mesh.local = mesh.folder / "n.local.conf"
    mesh.local.write_text(f"[broker n]\n{local}\n")
    return mesh


def start(mesh):
    return mesh.start(lambda name: ["--local", mesh.local])


def exchange(mesh, **login):
    at_m, at_n = mesh.client("m", "plant/up"), mesh.client("n", "plant/down", **login)
    at_n.publish("plant/up", "up")
    at_m.publish("plant/down", "down")
    at_m.expect("up")
    at_n.expect("down")


def doctor(mesh, name, *options):
    done = subprocess.run([BIN / "kbnctl", "doctor", "--config", mesh.mesh_path, "--broker", name,
                           "--format", "json", *options], capture_output=True, text=True, timeout=PATIENCE)
    assert_no_sanitizer_report(done.stderr)
    return {(finding["verdict"], finding["text"]) for finding in json.loads(done.stdout)["findings"]
            if finding["check"] in ("acl", "broker", "link", "streams")}


def test_a_token_is_read_anew_after_a_refusal(sites, tmp_path):
    (tmp_path / "n.token").write_text("wrong\n")
    mesh = secured(sites, 'authorization { token: "s3\\"cret" }', "nats_token_file = n.token")
    mesh.launch(lambda name: ["--local", mesh.local])
    mesh.routers["n"].wait_for_log("Authorization Violation.*nats_token_file")
    (tmp_path / "n.token").write_text('s3"cret\n')
    exchange(start(mesh), auth_token='s3"cret')


def test_a_credentials_file_signs_in_and_a_damaged_one_is_named(sites, tmp_path):
    operator = Operator(tmp_path)
    (tmp_path / "n.creds").write_text(good := operator.credentials(">", reads=[">"]))
    mesh = start(secured(sites, operator.settings, "credentials_file = n.creds"))
    # The answer shows that both routers are in, and that kbnctl is.
    wait_for(lambda: subprocess.run([BIN / "kbnctl", "trace", "--config", mesh.mesh_path, "n", "m"],
                                    capture_output=True).returncode == 0, "a tracer to arrive")
    mesh.routers["m"].wait_for_log("m -> n: connected to nats://")
    (tmp_path / "n.creds").write_text(re.sub(r"\nSU.{56}", "\nSU" + "A" * 56, good))
    assert "n.creds is damaged" in run("kbn-router", "--config", mesh.mesh_path, "--local", mesh.local,
                                       "--broker", "n", "--check", expect=2).stderr


@pytest.mark.parametrize("tls_first", [False, True])
def test_tls_needs_trust(sites, tmp_path, tls_first):
    certificate, key = self_signed(tmp_path)
    users = "authorization { user: u, password: p }\n"
    tls = f'tls {{ cert_file: "{certificate}", key_file: "{key}", timeout: 60 }}'
    mesh = secured(sites, users + ("" if tls_first else tls), "username = u\npassword = p")
    if tls_first:
        relay = TlsFirst(mesh.ports["n"], certificate, key)
        mesh.closers.append(relay.close)
        mesh.proxy_ports["n"] = relay.port
    mesh.launch(lambda name: ["--local", mesh.local])
    mesh.routers["n"].wait_for_log("certificate is refused.*set ca_file")
    mesh.local.write_text(mesh.local.read_text() + f"ca_file = {certificate}\n")
    for router in mesh.routers.values():
        router.reload()
    exchange(start(mesh), user="u", **{"pass": "p"},
             tls=None if tls_first else ssl.create_default_context(cafile=certificate))


def test_no_password_goes_to_a_server_that_offers_no_tls_though_it_should(sites, tmp_path):
    certificate, _ = self_signed(tmp_path)
    mesh = sites("mn")
    mesh.nats = {"n": None}
    mesh.write_mesh()
    (tmp_path / "local.conf").write_text(f"[router]\nusername = u\npassword = p\nca_file = {certificate}\n")
    with socket.create_server(("127.0.0.1", mesh.ports["n"])) as server:
        router = mesh.start_router("n", "--local", tmp_path / "local.conf")
        server.settimeout(PATIENCE)
        while "offers no TLS" not in router.log():
            with server.accept()[0] as line, contextlib.suppress(ConnectionError):
                line.sendall(b'INFO {"headers":true,"auth_required":true}\r\n')
                assert b"CONNECT" not in line.recv(4096)


def documented_users():
    return re.search(r"```\n(authorization \{.*?)```", (ROOT / "docs/nats.md").read_text(), re.S)[1]


def test_the_documented_permissions_are_enough(sites, tmp_path):
    users = documented_users().replace("users: [", "users: [\n{user: admin, password: p}")
    users = users.replace("router-dc", "router-n").replace("mill", "m").replace('"..."', "p")
    mesh = secured(sites, users, "username = router-n\npassword = p", streams={})
    admin = {"user": "admin", "pass": "p"}
    mesh.client("n", **admin).add_stream("PLANT", "plant.up")
    (tmp_path / "m.local.conf").write_text("[broker n]\nusername = router-m\npassword = p\n")
    exchange(mesh.start(lambda name: ["--local", tmp_path / f"{name}.local.conf"]), **admin)
    assert "reading 1 stream" in mesh.routers["n"].log() and "Violation" not in re.sub(
        '.*Subject "plant".*', "", mesh.brokers["n"].log())
    findings = doctor(mesh, "n", "--local", mesh.local)
    assert {("ok", "the stream PLANT keeps part of plant.> for a router that is away"),
            ("ok", "a client without a login may not publish on kbn.in.m here")} < findings
    assert not [text for verdict, text in findings if verdict == "problem"]
    assert ("ok", "m -> n: the router may publish on kbn.in.m there") in doctor(
        mesh, "m", "--local", tmp_path / "m.local.conf")


@pytest.mark.parametrize("denied, words", [
    ("$JS.API.>", "cannot list the streams"),
    ("$JS.API.CONSUMER.>", "cannot use a consumer on the stream PLANT")])
def test_without_jetstreams_api_messages_still_flow_and_the_lack_is_named(sites, denied, words):
    users = (f'authorization {{ users: [{{user: admin}}, {{user: u, password: p, permissions: '
             f'{{publish: {{deny: ["{denied}"]}}}}}}] }}\nno_auth_user: admin')
    mesh = start(secured(sites, users, "username = u\npassword = p", {"PLANT": ["plant.>"]}))
    exchange(mesh)
    mesh.routers["n"].wait_for_log(words)


def test_a_refused_subscription_is_named_by_the_router_and_the_doctor(sites):
    users = 'authorization { users: [{user: u, permissions: {subscribe: ["kbn.>", "_INBOX.>"]}}] }\n'
    mesh = start(secured(sites, users + "no_auth_user: u", ""))
    mesh.routers["n"].wait_for_log(r"refuses the subscription to plant\.>")
    findings = doctor(mesh, "n")
    assert ("problem", "the router may not subscribe to plant.> here") in findings
    assert any(text.startswith("anyone may publish on kbn.in.m") for _, text in findings)


def test_a_server_that_has_room_for_only_one_connection_is_named(sites):
    mesh = secured(sites, "max_connections: 1", "")
    mesh.write_mesh()
    # Either of the router's two connections may be the one that is refused.
    mesh.start_router("n").wait_for_log("maximum connections exceeded")


def test_a_server_that_is_only_monitored_is_left_alone(sites, start_aggregator):
    mesh = sites("ab bn")
    mesh.nats, mesh.topics = {"n": None}, {"n": ""}
    mesh.start_nats("n", "authorization { token: secret }")
    mesh.aggregator = start_aggregator(mesh.mesh())
    mesh.write_mesh()
    run("kbnctl", "check", mesh.mesh_path)
    for name in "ab":
        mesh.start_broker(name)
        mesh.start_router(name)
    wait_for(lambda: mesh.link("b", "a").get("state") == "up", "the routers' status")
    assert "nats://" not in mesh.routers["b"].log() and not mesh.status("n")
    assert not doctor(mesh, "n", "--token-file", mesh.aggregator.token_path)
    # Once a flow leads there, it is expected to have a router.
    mesh.topics = {}
    mesh.write_mesh()
    assert any("Authorization Violation" in text for _, text in doctor(mesh, "n"))
