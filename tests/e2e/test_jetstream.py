"""Reports through a NATS JetStream stream."""
import email.utils
import re
import shutil
import subprocess
import time

import pytest

from clusters import Domains, Member, start_all
from harness import BIN, PATIENCE, free_port, report, run, stopwatch, wait_for
from monitors import QUICK, broker
from nats_operator import Operator
from streams import Nats
from test_domains import NEIGHBOURS
from web import page


def times(aggregator, near, far):
    return [sample["time"] for sample in aggregator.samples(near, far)]


def test_killing_the_leader_and_then_an_aggregator_loses_no_report_and_counts_none_twice(spawn, tmp_path):
    nats, domains = Nats(spawn, tmp_path, 3), Domains(spawn, tmp_path)
    parent, east, west = members = domains.parent, domains.east, domains.west
    domains.write(nats.section)
    start_all(*members)
    monitors = [domains.monitor(name) for name in "abcd"]
    wait_for(lambda: "d" in parent.routes("a"), "a route across both domains")
    wait_for(lambda: sum(each["current"] for each in nats.info()["cluster"]["replicas"]) == 2, "replicas")

    def await_more():
        def counts():
            return [len(member.samples(near, far))
                    for near, far in NEIGHBOURS.items() for member in (parent, domains.home(near))]
        before = counts()
        wait_for(lambda: all(now >= then + 3 for now, then in zip(counts(), before)), "more reports")

    await_more()
    parent.await_contacts("up")
    leader = nats.info()["cluster"]["leader"]
    nats.nodes[leader].kill()
    with stopwatch("Reports flow again after the death of the stream's leader"):
        await_more()
    west.process.kill()
    wanted = len(parent.samples("d", "c")) + 3
    wait_for(lambda: len(parent.samples("d", "c")) >= wanted, "the parent to go on without it")
    east.process.kill()
    shutil.rmtree(east.data)
    start_all(west, east)
    await_more()
    assert "broker-silent" not in page(parent, "/timeline").text_content(), "an election is not silence"
    assert f"replica on {leader}" in parent.await_contacts("degraded")[0]["problem"]

    def stream_has_all_so_far():
        made = nats.reports()
        numbers = [{int(each.get("seq")) for each in made if each.get("broker") == name} for name in "abcd"]
        return all(len(each) == max(each) for each in numbers)

    wait_for(stream_has_all_so_far, "the monitors' backlog")
    assert all(monitor.stop() == 0 for monitor in monitors)
    last = nats.info()["state"]["last_seq"]
    acknowledged = nats.reports()
    for near, far in NEIGHBOURS.items():
        made = {each.get("seq"): each.get("time") for each in acknowledged if each.get("broker") == near}
        for member in parent, domains.home(near):
            wait_for(lambda: times(member, near, far) == sorted(made.values()), f"all of {near}, once")
    print(f"{len(acknowledged)} reports in {last} messages; the parent met "
          f"{parent.metric('kbn_repeated_reports_total'):.0f} repeats")


def lone_aggregator(spawn, folder, nats, local=""):
    aggregator = Member(spawn, folder, "alone", local)
    aggregator.mesh_path.write_text(nats.section)
    aggregator.start()
    aggregator.await_contacts("up")
    return aggregator


def test_any_publisher_counts_once_through_crashes_and_a_new_stream(spawn, tmp_path):
    nats = Nats(spawn, tmp_path, 1)
    aggregator, subject = lone_aggregator(spawn, tmp_path, nats), "kbn-reports._.Z%C3%BCrich%20%2E%2A"

    def publish(*round_trips, **options):
        for rtt_ms in round_trips:
            nats.publish(subject, report("Zürich .*", {"to": "b", "rtt_ms": rtt_ms}), **options)

    def await_round_trips(*wanted):
        wait_for(lambda: list(wanted) == sorted(
            each["rtt_ms"] for each in aggregator.samples("Zürich .*", "b")), f"the samples {wanted}")

    nats.publish(subject, "<report")
    nats.publish(subject, "")
    nats.publish(subject, report("another"))
    publish(1, 2)
    await_round_trips(1, 2)
    assert aggregator.metric("kbn_contact_lost_total") == 3
    assert aggregator.get("/api/v1/network").xml.xpath("broker/@id") == ["Zürich .*"]
    wait_for(lambda: [each["ack_floor"]["stream_seq"] for each in nats.ask(
        "$JS.API.CONSUMER.LIST.kbn-reports")["consumers"]] == [5], "the acknowledgement")

    aggregator.process.kill()
    for _ in range(2):
        nats.publish(subject, report("Zürich .*", {"to": "b", "rtt_ms": 3}, run="r", seq=1))
    aggregator.start()
    wait_for(lambda: aggregator.metric("kbn_repeated_reports_total") == 1, "the report that was sent twice")
    await_round_trips(1, 2, 3)

    nats.nodes["n0"].kill()
    aggregator.await_contacts("unreachable")
    assert "The stream kbn-reports.*.* is unreachable" in page(aggregator, "/").text_content()
    shutil.rmtree(tmp_path / "n0")
    nats.start("n0")
    aggregator.await_contacts("up")
    publish(4, date=email.utils.formatdate(time.time() + 3600, usegmt=True))
    await_round_trips(1, 2, 3, 4)
    offset_ms, = aggregator.get("/api/v1/network").xml.xpath("broker/@clock_offset_ms")
    assert abs(float(offset_ms) - 3600000) < 60000


def test_a_login_comes_from_the_local_file_and_a_spool_waits_for_the_right_one(spawn, tmp_path):
    users = ("authorization { users = [{user: test, password: any}, {user: top, password: secret, "
             'permissions: {publish: ["$JS.API.>", "$JS.ACK.>"], subscribe: "_INBOX.>"}}, '
             "{user: a, password: other, "
             'permissions: {publish: "kbn-reports._.a", subscribe: "_INBOX.>"}}] }')
    nats = Nats(spawn, tmp_path, 1, users, {"user": "test", "pass": "any"})
    (tmp_path / "password").write_text("secret\r\n")
    aggregator = lone_aggregator(spawn, tmp_path, nats,
                                 "[jetstream]\nusername = top\npassword_file = password\n")
    mesh, local = tmp_path / "sites.conf", tmp_path / "site.conf"
    mesh.write_text(nats.section + QUICK + broker("a", free_port(), peers="b") + broker("b", free_port()))
    local.write_text("[jetstream]\nusername = a\npassword = wrong\n")
    near, far = (spawn([BIN / "kbn-monitor", "--config", mesh, "--local", local, "--broker", name])
                 for name in "ab")
    for each in near, far:
        each.wait_for_log("(?i)cannot connect to NATS: .*authorization")
    local.write_text("[jetstream]\nusername = a\npassword = other\n")
    near.reload(), far.reload()
    wait_for(lambda: any(each.get("seq") == "1" for each in nats.reports()), "the first report")
    wait_for(lambda: aggregator.samples("a", "b"), "the aggregator to have them")
    far.wait_for_log("(?i)permissions violation")


def self_signed(folder, name):
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ed25519 -nodes -addext subjectAltName=DNS:localhost -subj"
    subprocess.run([*command.split(), f"/CN={name}", "-keyout", key, "-out", certificate], check=True,
                   capture_output=True)
    return certificate, key


def test_tls_needs_trust_and_the_right_name(spawn, tmp_path):
    certificate, key = self_signed(tmp_path, "certificate")
    nats = Nats(spawn, tmp_path, 1, f'tls {{ cert_file: "{certificate}", key_file: "{key}" }}')
    named = nats.section.replace("127.0.0.1", "localhost")
    members = [Member(spawn, tmp_path, name, local) for name, local in [
        ("untrusting", named + "tls = on\n"), ("misnaming", nats.section + "ca_file = certificate.pem\n"),
        ("right", named + "ca_file = certificate.pem\n")]]
    members[0].mesh_path.write_text("")
    start_all(*members)
    for member in members[:2]:
        assert "SSL" in member.await_contacts("unreachable")[0]["problem"]
    members[2].await_contacts("up")


def await_a_monitors_reports(spawn, folder, aggregator, section, local):
    (folder / "sites.conf").write_text(section + QUICK + broker("a", free_port(), peers="b") +
                                       broker("b", free_port()))
    (folder / "site.conf").write_text(local)
    spawn([BIN / "kbn-monitor", "--config", folder / "sites.conf", "--local", folder / "site.conf",
           "--broker", "a"])
    wait_for(lambda: aggregator.samples("a", "b"), "the monitor's reports")


def refusal(spawn, folder, name, local):
    refused = Member(spawn, folder, name, local)
    refused.start()
    return refused.await_contacts("unreachable")[0]["problem"]


def test_a_credentials_file_signs_in_and_a_bad_one_is_named(spawn, tmp_path):
    operator = Operator(tmp_path)
    nats = Nats(spawn, tmp_path, 1, operator.settings)
    (tmp_path / "top.creds").write_text(operator.credentials("$JS.API.>", "$JS.ACK.>"))
    (tmp_path / "a.creds").write_text(operator.credentials("kbn-reports._.a"), newline="\r\n")
    (tmp_path / "foreign.creds").write_text(Operator(tmp_path).credentials(">"))
    local = "[jetstream]\ncredentials_file = {}.creds\n".format
    aggregator = lone_aggregator(spawn, tmp_path, nats, local("top"))
    await_a_monitors_reports(spawn, tmp_path, aggregator, nats.section, local("a"))
    assert "Authorization Violation" in refusal(spawn, tmp_path, "foreign", local("foreign"))
    good = operator.credentials(">")
    (tmp_path / "damaged.creds").write_text(re.sub(r"\nSU.{56}", "\nSU" + "A" * 56, good))
    assert "credentials_file is damaged" in refusal(spawn, tmp_path, "damaged", local("damaged"))
    for text, lack in ("", "JWT"), (good[:-40], "seed"):
        (tmp_path / "top.creds").write_text(text)
        assert f"top.creds holds no {lack}" in run(
            "kbn-aggregator", "--config", aggregator.mesh_path, "--local", aggregator.local_path, "--check",
            expect=2).stderr


def test_a_client_certificate_signs_in_and_the_lack_of_one_is_named(spawn, tmp_path):
    (certificate, key), (client, _) = (self_signed(tmp_path, name) for name in ("server", "client"))
    self_signed(tmp_path, "stranger")
    nats = Nats(spawn, tmp_path, 1,
                f'tls {{ cert_file: "{certificate}", key_file: "{key}", ca_file: "{client}", verify: true }}')
    nats.section = nats.section.replace("127.0.0.1", "localhost") + "ca_file = server.pem\n"
    local = "[jetstream]\ntls_certificate = {}.pem\ntls_key = {}.key\n".format
    aggregator = lone_aggregator(spawn, tmp_path, nats, local("client", "client"))
    await_a_monitors_reports(spawn, tmp_path, aggregator, nats.section, local("client", "client"))
    assert "tls_certificate" in refusal(spawn, tmp_path, "none", "")
    assert "tls_certificate" in refusal(spawn, tmp_path, "stranger", local("stranger", "stranger"))
    assert "stranger.key" in refusal(spawn, tmp_path, "mixed", local("client", "stranger"))


def account(limits):
    return (f"accounts {{ kbn {{ users: [{{user: any, password: any}}], jetstream {{ {limits} }} }} }}\n"
            "no_auth_user: any")


@pytest.mark.parametrize("limits, settings, count", [
    ("max_request_batch: 500", "", 3000),
    ("max_ack_pending: 1000", "", 3000),
    ("max_request_batch: 1, max_ack_pending: 1, duplicate_window: 1s", "", 200),
    ("", account("max_ack_pending: 10, max_mem: 0, max_bytes_required: true"), 200),
    ("", "max_payload: 16KB\nmax_pending: 32KB", 3000),
], ids=["batch", "pending", "one-at-a-time", "account", "slow-consumer"])
def test_a_backlog_is_read_whole_within_the_servers_limits(spawn, tmp_path, limits, settings, count):
    nats = Nats(spawn, tmp_path, 1, settings, limits=limits)
    aggregator = lone_aggregator(spawn, tmp_path, nats)
    assert aggregator.process.stop() == 0
    with nats.connection(PATIENCE) as ask:
        for number in range(count):
            body = report("a", {"to": "b", "rtt_ms": 1}, run="r", seq=number + 1) + " " * 4000
            assert "seq" in ask("kbn-reports._.a", body)
    aggregator.start()
    wait_for(lambda: aggregator.metric("kbn_reports_total") == count, "every report", 20)
    assert aggregator.metric("kbn_repeated_reports_total") == 0


@pytest.mark.parametrize("limits, cure", [
    ("disk_max_stream_bytes: 1MB", "lower max_disk"),
    ("max_file: 1MB", "lower max_disk"),
    ("max_consumers: 1", "raise max_consumers"),
])
def test_a_limit_that_cannot_be_met_is_named_with_its_cure(spawn, tmp_path, limits, cure):
    nats = Nats(spawn, tmp_path, 1, account(limits))
    members = [Member(spawn, tmp_path, name) for name in ("one", "two")]
    members[0].mesh_path.write_text(nats.section)
    start_all(*members)
    wait_for(lambda: any(cure in each.process.log() for each in members), "the cure", 20)
