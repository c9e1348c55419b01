"""The monitor watches the broker beside it."""
import contextlib
import http.server
import itertools
import shutil
import signal
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest

import brokers
from harness import free_port, run, wait_for
from monitors import QUICK, StandIns, broker, mosquitto, nats, self_signed
from routers import Client
from web import page

SETTINGS = QUICK + "metrics_interval = 1s\n"
OPEN = "allow_anonymous true\nsys_interval 1\n"


@pytest.fixture
def watch(monitor, tmp_path):
    """Starts the monitor of a lone site. `login` is the [monitor] section of its local file."""
    numbers = itertools.count()

    def start(url, login="", more="", **settings):
        local = tmp_path / f"{next(numbers)}.local.conf"
        local.write_text(f"[monitor]\n{login}\n")
        started = monitor("a", SETTINGS + broker("a", free_port(), url=url, **settings) + more,
                          "--local", local)
        started.local = local
        return started

    return start


def doctor(watching, expect=0):
    printed = run("kbnctl", "doctor", "--monitor-only", "--config", watching.mesh_path, "--broker", "a",
                  "--local", watching.local, expect=expect).stdout
    return "\n".join(line for line in printed.splitlines() if " service " in line)


def firing(aggregator):
    return {(alert["rule"], alert.get("broker")): alert["summary"]
            for alert in aggregator.alerts() if alert["state"] == "firing"}


def report_to(aggregator, monitor, name, mesh):
    mesh = f"[aggregator]\nurl = {aggregator.url}\n[monitor]\nbandwidth_interval = off\n{mesh}"
    return monitor(name, mesh, "--token-file", aggregator.token_path, "--memory")


@contextlib.contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        yield server.server_address[1]
        server.shutdown()


def scripted(talk):
    """A server on loopback that calls `talk` with each connection."""
    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with contextlib.suppress(OSError):
                talk(self.request)

    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))


def passwords(folder, user):
    path = folder / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", path, user, "secret"], check=True)
    return f"password_file {path}\n"


def test_a_hung_broker_that_no_peer_can_reach_is_down(monitor, spawn, aggregator, tmp_path):
    settings = {"open": OPEN, "closed": "allow_anonymous false"}
    ports = {name: free_port() for name in (*settings, "nats")}
    servers = [mosquitto(spawn, tmp_path, f"listener {ports[name]} 127.0.0.1\n{text}")[0]
               for name, text in settings.items()] + [nats(spawn, ports["nats"])]
    mesh = broker("bare", free_port()) + "".join(
        broker(name, free_port(), url=f"{'nats' if name == 'nats' else 'mqtt'}://127.0.0.1:{port}",
               dial_only="on") for name, port in ports.items())
    for name in ("bare", *ports):
        report_to(aggregator, monitor, name, mesh)

    def down():
        return {name for rule, name in firing(aggregator) if rule == "broker-down"}

    def network(path):
        return aggregator.get("/api/v1/network").xml.xpath(path)

    wait_for(lambda: len(network("broker[@service = 'up' and @service_rtt_ms]")) == 3
             and network("broker[@id = 'bare' and not(@service) and @cpu_pct]"), "all to be up")
    assert "give it a login under [monitor]" in page(aggregator, "/broker", name="closed").text_content()
    for server in servers:
        server.child.send_signal(signal.SIGSTOP)
    wait_for(lambda: down() == set(ports), "broker-down")
    assert firing(aggregator)["broker-down", "open"] == (
        f"open is down: the broker at mqtt://127.0.0.1:{ports['open']} does not answer")
    assert not network("broker[@clients or @service_rtt_ms]")
    for server in servers:
        server.child.send_signal(signal.SIGCONT)
    wait_for(lambda: not down(), "the alerts to end")


@pytest.mark.parametrize("kind", ["mosquitto", "other-mosquitto"])
def test_a_bridge_that_is_down_and_drops(monitor, spawn, aggregator, tmp_path, kind):
    program = "/usr/sbin/mosquitto" if kind == "mosquitto" else brokers.installed("KBN_MOSQUITTO",
                                                                                  "sbin/mosquitto")
    ports = {"hub": free_port(), "mill": free_port()}
    hub, hub_path = mosquitto(spawn, tmp_path, f"listener {ports['hub']} 127.0.0.1\n{OPEN}", program)
    mosquitto(spawn, tmp_path, f"listener {ports['mill']} 127.0.0.1\n{OPEN}connection uplink\n"
              f"address 127.0.0.1:{ports['hub']}\ntopic data/# out 1\nrestart_timeout 1", program)
    url = f"mqtt://127.0.0.1:{ports['mill']}"
    report_to(aggregator, monitor, "mill", broker("mill", free_port(), url=url))

    def mill(test):
        return wait_for(lambda: aggregator.get("/api/v1/network").xml.xpath(f"broker[{test}]"), test)[0]

    calm = mill("@bridges_down = 0 and @dropped_per_s = 0 and @queued = 0 and @messages_out_per_s = 0")
    assert calm.get("service_problem") is None
    hub.kill()
    mill("@bridges_down = 1")
    client = Client(ports["mill"])
    for number in range(6000):
        client.paho.publish("data/x", number, 1)
    wanted = {("bridge-down", "mill"), ("broker-dropping", "mill")}
    wait_for(lambda: wanted <= set(firing(aggregator)), "both alerts")
    assert firing(aggregator)["bridge-down", "mill"] == "mill has 1 of its bridges down: uplink"
    mill("@queued >= 990 and @queued <= 1030 and @clients >= 2")
    client.close()
    spawn([program, "-c", hub_path])
    wait_for(lambda: ("bridge-down", "mill") not in firing(aggregator), "the bridge to return")


def test_a_hub_does_not_take_its_spokes_bridge_for_its_own(watch, spawn, tmp_path):
    port = free_port()
    _, path = mosquitto(spawn, tmp_path, f"listener {port} 127.0.0.1\n{OPEN}")
    spoke, _ = mosquitto(spawn, tmp_path, f"listener {free_port()} 127.0.0.1\nconnection up\n"
                                          f"address 127.0.0.1:{port}\ntopic # out\nremote_clientid mill")
    listener = Client(port, "$SYS/broker/connection/mill/state")
    listener.expect("1")
    spoke.kill()
    listener.expect("0")
    listener.close()
    hub = watch(f"mqtt://127.0.0.1:{port}")
    hub.await_report("@bridges_down = 0 and contains(@service_problem, 'set mosquitto_config')")
    hub.local.write_text(f"[monitor]\nmosquitto_config = {path}\n")
    hub.process.reload()
    # The monitor's own connection is no client's link.
    hub.await_report("@bridges_down = 0 and not(@service_problem) and not(link)")


def test_peers_leave_a_broker_that_wants_a_login_alone_and_still_see_it_hang(monitor, spawn, tmp_path):
    port, local = free_port(), tmp_path / "b.local.conf"
    server, _ = mosquitto(spawn, tmp_path, f"listener {port} 127.0.0.1\n{passwords(tmp_path, 'monitor-b')}")
    local.write_text("[monitor]\nusername = monitor-b\npassword = secret\n")
    mesh = QUICK + broker("a", free_port(), peers="b")
    mesh += broker("b", free_port(), url=f"mqtt://127.0.0.1:{port}")
    far, near = monitor("b", mesh, "--local", local), monitor("a", mesh)
    near.await_link("b", "@state = 'up' and @broker_rtt_ms")
    refusals = wait_for(lambda: server.log().count("not authorised"), "a refusal")
    wait_for(lambda: len(near.reports()) > 35, "seven seconds of reports")
    assert refusals <= 3
    server.child.send_signal(signal.SIGSTOP)
    near.await_link("b", "@state = 'down' and contains(@reason, 'does not answer') and @rtt_ms")
    server.child.send_signal(signal.SIGCONT)
    near.await_link("b", "@state = 'up'")
    far.process.kill()
    near.await_link("b", "@state = 'unknown' and @broker_rtt_ms")
    assert server.log().count("not authorised") == refusals


def test_server_unavailable_is_down_and_nats_that_starts_with_tls_is_up(monitor, watch, spawn, tmp_path):
    certificate, key = self_signed(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def unavailable(connection):
        connection.recv(1000)
        connection.sendall(b"\x20\x02\x00\x03")

    def tls_first(connection):  # Debian's nats-server is too old for handshake_first.
        with context.wrap_socket(connection, server_side=True) as secure:
            secure.sendall(b'INFO {"tls_required":true}\r\n')
            for line in secure.makefile("rb"):
                if line.startswith(b"PING"):
                    secure.sendall(b"PONG\r\n")

    def only_mqtt5(connection):
        accepted = connection.recv(1000)[8:9] == b"\x05"
        connection.sendall(b"\x20\x03\x00\x00\x00" if accepted else b"\x20\x03\x00\x84\x00")
        while accepted and (packets := connection.recv(1000)):
            connection.sendall(b"\xd0\x00" * packets.endswith(b"\xc0\x00"))

    with scripted(unavailable) as busy, scripted(tls_first) as secure, scripted(only_mqtt5) as modern:
        urls = {"busy": f"mqtt://127.0.0.1:{busy}", "secure": f"nats://127.0.0.1:{secure}",
                "modern": f"mqtt://127.0.0.1:{modern}"}
        own = {name: watch(url, f"ca_file = {certificate}") for name, url in urls.items()}
        mesh = QUICK + broker("a", free_port()) + broker("b", free_port())
        mesh += "".join(f"[link a -> b {name}]\nurl = {url}\n" for name, url in urls.items())
        _, near = monitor("b", mesh), monitor("a", mesh)
        near.await_link("b", "@name = 'busy' and @state = 'down' and contains(@reason, 'Server unavailable')")
        near.await_link("b", "@name = 'secure' and @state = 'up' and @broker_rtt_ms")
        own["busy"].await_report("@service = 'down' and contains(@service_reason, 'Server unavailable')")
        own["secure"].await_report("@service = 'up' and contains(@service_problem, 'set metrics_url')")
        own["modern"].await_report("@service = 'up' and contains(@service_problem, 'shows no $SYS')")
        assert "Server unavailable" in doctor(own["busy"], expect=1)


def test_a_login_goes_only_to_a_certificate_that_was_checked(watch, spawn, tmp_path):
    certificate, key = self_signed(tmp_path)
    port, secret, acl = free_port(), tmp_path / "secret", tmp_path / "acl"
    url = f"mqtts://127.0.0.1:{port}"
    (tmp_path / "mesh.conf").write_text(broker("a", 1, url=url))
    acl.write_text(run("kbnctl", "acl", "--config", tmp_path / "mesh.conf", "a").stdout)
    server, _ = mosquitto(spawn, tmp_path, f"listener {port} 127.0.0.1\ncertfile {certificate}\n"
                          f"keyfile {key}\nsys_interval 1\nacl_file {acl}\n"
                          + passwords(tmp_path, "monitor-a"))
    secret.write_text("secret\n")
    login = f"username = monitor-a\npassword_file = {secret}\n"
    watching = watch(url, login)
    watching.await_report("@service = 'up' and not(@clients) and contains(@service_problem, 'set ca_file')")
    assert "monitor-a" not in server.log() and "set ca_file" in doctor(watching)

    secret.write_text("wrong\n")
    watching.local.write_text(f"[monitor]\n{login}ca_file = {certificate}\n")
    watching.process.reload()
    watching.await_report("@service = 'up' and contains(@service_problem, 'Not authorized')")
    secret.write_text("secret\n")
    watching.process.reload()
    watching.await_report("not(@service_problem) and @clients >= 1 and @queued and @messages_in_per_s")
    assert "shows its figures" in doctor(watching)
    assert "secret" not in watching.process.output() + watching.process.log()


def test_nats_with_tls_and_a_login_gives_its_figures(watch, spawn, tmp_path):
    certificate, key = self_signed(tmp_path)
    port, http_port, path = free_port(), free_port(), tmp_path / "nats.conf"
    path.write_text(f"tls {{ cert_file: '{certificate}', key_file: '{key}', timeout: 30 }}\n"
                    "authorization { user: u, password: p, timeout: 30 }\n"
                    f"leafnodes {{ remotes [{{ url: 'nats://127.0.0.1:{free_port()}' }}] }}\n")
    nats(spawn, port, "-m", http_port, "-c", path)
    watching = watch(f"nats://127.0.0.1:{port}", f"username = u\npassword = p\nca_file = {certificate}",
                     metrics_url=f"http://127.0.0.1:{http_port}", metrics_mapping="nats")
    watching.await_report(
        "@clients = 1 and @bridges_down = 1 and @dropped_per_s = 0 and not(@service_problem)")
    context = ssl.create_default_context(cafile=certificate)
    with socket.create_connection(("127.0.0.1", port)) as plain:
        plain.makefile("rb").readline()
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as client:
            client.sendall(b'CONNECT {"verbose":false,"user":"u","pass":"p"}\r\nSUB t 1\r\n')

            def busy():
                client.sendall(b"PUB t 1\r\nx\r\nPONG\r\n")
                return watching.reports().xpath(
                    "report[@messages_in_per_s > 0 and @messages_out_per_s > 0 and @clients = 2]")

            wait_for(busy, "the rates")


def test_a_bad_endpoint_costs_only_its_values(monitor):
    state, counter, released = {"answer": "good"}, itertools.count(), threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            answer = state["answer"]
            body = {"huge": "# filler\n" * 600000, "html": "<html>\n", "other": "renamed 1\n"}.get(
                answer, f'open{{kind="a"}} 3\nopen{{kind="b"}} 4\nlogins {next(counter)}\n').encode()
            if answer == "slow":
                released.wait()
            with contextlib.suppress(OSError):
                self.send_response(401 if answer == "login" else 200)
                self.send_header("Content-Length", len(body) + (answer == "cut"))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as port:
        mesh = (SETTINGS + broker("b", free_port())
                + "[metrics mine]\nclients = open\nx_logins_per_s = logins\n"
                + broker("a", free_port(), peers="b", metrics_url=f"http://127.0.0.1:{port}/metrics",
                         metrics_mapping="mine"))
        _, near = monitor("b", mesh), monitor("a", mesh)
        good = "@clients = 7 and @x_logins_per_s > 0 and not(@service_problem) and not(@service)"
        near.await_report(good)
        causes = {"huge": "longer than", "html": "text format", "other": "no series open",
                  "login": "status 401", "cut": "1 bytes", "slow": "timed out"}
        for state["answer"], cause in causes.items():
            near.await_report(f"contains(@service_problem, '{cause}') and not(@clients) and @memory_pct"
                              " and link/@state = 'up' and link/@sent > 0")
        state["answer"] = "good"
        released.set()
        near.await_report(good)


def test_the_hosts_figures_and_a_url_that_is_not_reached(watch, tmp_path):
    watching = watch(f"mqtt://127.0.0.1:{free_port()}", f"disk_path = {tmp_path}")
    told = watching.await_report("@cpu_pct and @memory_pct > 0 and contains(@service_reason, 'refused')")
    disk = shutil.disk_usage(tmp_path)
    assert float(told["disk_pct"]) == pytest.approx(100 * disk.used / (disk.used + disk.free), abs=5)
    assert watching.reports()[0].get("service") is None, "a broker gets a moment to start"
    watching.local.write_text(f"[monitor]\ndisk_path = {tmp_path}/gone\n")
    watching.process.reload()
    watching.await_report("not(@disk_pct) and contains(@service_problem, 'set disk_path')")


def test_a_name_that_only_other_sites_know_is_no_outage(monitor, tmp_path):
    stand_ins = StandIns(tmp_path / "stand-ins")
    stand_ins.set("public.test", "")
    watching = monitor("a", QUICK + broker("a", free_port(), url="mqtt://public.test"),
                       env=stand_ins.environment)
    watching.await_report("contains(@service_problem, 'never reached mqtt://public.test')")
    assert not watching.reports().xpath("report/@service")


def test_a_site_that_reports_seldom_tells_of_trouble_at_once(monitor, spawn, tmp_path):
    port, hub_port = free_port(), free_port()
    hub, _ = mosquitto(spawn, tmp_path, f"listener {hub_port} 127.0.0.1\n{OPEN}")
    server, _ = mosquitto(spawn, tmp_path, f"listener {port} 127.0.0.1\n{OPEN}"
                                           f"connection up\naddress 127.0.0.1:{hub_port}\ntopic x out")
    hub.wait_for_log("New bridge connected")
    watching = monitor("a", "[monitor]\nreport_interval = 1h\n"
                       + broker("a", free_port(), url=f"mqtt://127.0.0.1:{port}"))
    for test, fault in [("@service = 'up'", hub.kill), ("@bridges_down = 1", server.kill),
                        ("@service = 'down'", lambda: None)]:
        wait_for(lambda test=test: watching.reports().xpath(f"report[{test}]"), test)
        fault()


@pytest.mark.parametrize("lines, error", [
    ("metrics_url = http://a/metrics", "set metrics_mapping too"),
    ("metrics_url = http://a\nmetrics_mapping = rabbit", "there is no [metrics rabbit]"),
    ("metrics_url = http://user:secret@a\nmetrics_mapping = nats", "metrics_url"),
    ("[metrics m]\nclient = a", 'did you mean "clients"'),
    ("[metrics m]\nqueued = sum(a)", "no function is needed"),
    ("[metrics m]", "maps nothing"),
    ("[monitor]\nusername = u", "move it to the file given with --local")])
def test_a_wrong_setting_names_its_cure(tmp_path, lines, error):
    (tmp_path / "mesh.conf").write_text(f"[broker a]\nhost = a\n{lines}\n")
    assert error in run("kbn-monitor", "--config", tmp_path / "mesh.conf", "--broker", "a", "--check",
                        expect=2).stderr


@pytest.mark.slow
def test_the_shipped_mapping_fits_rabbitmq(sites, watch):
    mesh, rabbit = sites("ab"), brokers.RabbitMq()
    rabbit.metrics_port = free_port()
    rabbit.start(mesh, "a")
    port = mesh.ports["a"]
    watching = watch(f"mqtt://127.0.0.1:{port}", metrics_mapping="rabbitmq",
                     metrics_url=f"http://127.0.0.1:{rabbit.metrics_port}/metrics")
    watching.await_report("@service = 'up' and @clients = 1 and @dropped_per_s = 0 and @x_alarms = 0")
    subprocess.run(["mosquitto_sub", "-p", str(port), "-c", "-i", "away", "-q", "1", "-t", "kept", "-E"],
                   check=True)
    client = mesh.client("a", "live")
    for topic in ("kept", "live", "unwanted") * 5:
        client.publish(topic, "x")
    watching.await_report("@clients = 2 and @queued = 5 and @dropped_per_s = 0 and not(@service_problem)")
    busy = "report[@messages_in_per_s > 0 and @messages_out_per_s > 0]"
    wait_for(lambda: client.publish("live", "x") or watching.reports().xpath(busy), "the rates")
    rabbit.control("set_policy", "short", ".*", '{"max-length": 2}')
    client.publish("kept", "x")
    watching.await_report("@dropped_per_s > 0")
