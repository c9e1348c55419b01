"""What kbnctl convert writes and says. test_convert_trees.py checks the deliveries with real brokers."""
import re

import pytest

from bridged import read_mesh
from harness import ROOT, run

HUB = "listener 1883\n"
TO_HUB = "connection up\naddress hub.example.org\n"


def convert(folder, *options, expect=0, **files):
    for name, text in files.items():
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "mosquitto.conf").write_text(text)
    done = run("kbnctl", "convert", *options, *(f"{name}/mosquitto.conf" for name in files), cwd=folder,
               expect=expect)
    if expect:
        assert not done.stdout
    else:
        (folder / "mesh.conf").write_text(done.stdout)
        run("kbnctl", "check", folder / "mesh.conf")
    return read_mesh(done.stdout), done


def sections(mesh, kind):
    return {name.split(" ", 1)[1]: section for name, section in mesh.items() if name.startswith(f"{kind} ")}


def test_the_manual_shows_what_it_writes(tmp_path):
    page = (ROOT / "docs/bridges.md").read_text()
    north = re.search(r"```\n(connection .*?)```", page, re.DOTALL)[1]
    _, done = convert(tmp_path, hub=HUB, north=north, south=north.replace("north", "south"))
    for shown in re.search(r"```ini\n(.*?)```", page, re.DOTALL)[1].split("\n\n"):
        assert shown in done.stdout


def test_a_dozen_factories_share_their_flows(tmp_path):
    names = [f"factory-number-{number}" for number in range(12)]
    lines = ('topic temp/# out 1 "" site/NAME/\ntopic power out 1 "" site/NAME/\n'
             'topic cmd/# in 1 "" site/NAME/\ntopic alarms/# both 1\nkeepalive_interval 30\n')
    mesh, done = convert(tmp_path, hub=HUB, **{name: TO_HUB + lines.replace("NAME", name) for name in names})
    flows = {name: {key: value.replace("\\\n", "") for key, value in flow.items()}
             for name, flow in sections(mesh, "flow").items()}
    factories = ", ".join(names)
    assert flows == {
        "cmd": {"from": "hub", "to": factories, "topics": "site/{to}/cmd/#", "strip_prefix": "site/{to}/"},
        "alarms": {"from": f"hub, {factories}", "to": f"hub, {factories}", "topics": "alarms/#"},
        "temp": {"from": factories, "to": "hub", "topics": "temp/#, power", "add_prefix": "site/{from}/"}}
    assert mesh["router"] == {"transit": "hub"}
    assert len(done.stderr.splitlines()) == 2 and "and 8 more" in done.stderr


def test_a_sites_name_in_a_topic_that_all_get_stays_as_it_is(tmp_path):
    bridge = TO_HUB + "topic north/# in 1\n"
    mesh, _ = convert(tmp_path, hub=HUB, north=bridge, south=bridge)
    assert sections(mesh, "flow") == {"north": {"from": "hub", "to": "north, south", "topics": "north/#"}}


def test_addresses_become_sites_and_links(tmp_path):
    mesh, done = convert(
        tmp_path, paris="listener 8883\ncertfile c.pem\n",
        dublin="connection up\naddresses paris.example.org:8883 192.0.2.7:8883\nbridge_cafile /etc/ca.pem\n"
               'remote_username dublin\nremote_password hunter2\ntopic "a b,c/#" in\n'
               "connection backup\naddress paris.lte.example.org:8883\ntopic b/#\n",
        oslo="port 1884\nbind_address 10.0.0.3\nconnection paris # the VPN\naddress 10.8.0.2\ntopic oil/#\n")
    assert sections(mesh, "broker") == {
        "paris": {"host": "paris.example.org",
                  "url": "mqtts://paris.example.org:8883, mqtts://192.0.2.7:8883"},
        "dublin": {"host": "localhost", "url": "mqtt://localhost:1883", "peers": "paris", "dial_only": "on"},
        "oslo": {"host": "10.0.0.3", "url": "mqtt://10.0.0.3:1884", "peers": "paris"}}
    assert sections(mesh, "link") == {
        "dublin -> paris backup": {"host": "paris.lte.example.org",
                                   "url": "mqtt://paris.lte.example.org:8883"},
        "oslo -> paris": {"host": "10.8.0.2", "url": "mqtt://10.8.0.2:1883"}}
    assert mesh["flow a"]["topics"] == '"a b,c/#"'
    for told in ("dublin/mosquitto.conf:5: remote_password is not copied", "set password in [broker paris]",
                 "mqtts://192.0.2.7:8883 is taken for another address of paris", "are a guess",
                 "mqtt://10.8.0.2:1883 is taken for paris", "oslo/mosquitto.conf:2: bind_address"):
        assert told in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_a_bridges_own_address_becomes_the_source_of_its_link(tmp_path):
    mesh, _ = convert(tmp_path, hub=HUB, edge=TO_HUB + "bridge_bind_address 10.0.0.1\ntopic a\n"
                      "connection lte\naddress hub.example.org\nbridge_bind_address 10.1.0.1\ntopic b\n")
    assert {name: link["source"] for name, link in sections(mesh, "link").items()} == {
        "edge -> hub": "10.0.0.1", "edge -> hub lte": "10.1.0.1"}


def test_two_hosts_that_are_taken_for_one_site_are_named(tmp_path):
    _, done = convert(tmp_path, hub=HUB, a=TO_HUB + "topic a",
                      b="connection up\naddress hub.example.com\ntopic b")
    assert "mqtt://hub.example.com:1883 is taken for hub, and so is mqtt://hub.example.org" in done.stderr


def test_brokers_on_one_host_are_told_apart_by_port(tmp_path):
    mesh, _ = convert(tmp_path, **{
        name: f"listener {port}\nconnection x\naddress 127.0.0.1:{far}\ntopic t{port}/#\n"
        for name, port, far in (("a", 1001, 1002), ("b b", 1002, 1003), ("c", 1003, 1001))})
    assert [(each["peers"], each.get("probe_port")) for each in sections(mesh, "broker").values()] == [
        ('"b b"', None), ("c", "8621"), ("a", "8622")]


def test_each_setting_that_is_not_carried_over_is_named(tmp_path):
    settings = """bridge_protocol_version mqttv311, remote_clientid x, local_clientid y, clientid z,
        bind_address ::, bridge_bind_address eth0, keepalive_interval 5, idle_timeout 5,
        notifications true, round_robin true, notifications_local_only true, notification_topic $SYS/up,
        restart_timeout 5, start_type once, threshold 5,
        local_username u, local_password p, username u, password p, bridge_capath /c, bridge_certfile /c,
        bridge_keyfile /k, bridge_insecure true, bridge_require_ocsp true, bridge_tls_version tlsv1.3,
        bridge_max_packet_size 0, bridge_outgoing_retain true""".split(",")
    _, done = convert(tmp_path, hub=HUB, edge=TO_HUB + "\n".join(map(str.strip, settings)) + "\ntopic a\n")
    for line, setting in enumerate(settings, 3):
        assert f"note: edge/mosquitto.conf:{line}: {setting.split()[0]} " in done.stderr


@pytest.mark.parametrize("hub, bridge, max_age", [
    ("", "topic a out 0", "3s"), ("", "topic a out 1", None), ("", "topic a in 2\ncleansession true", "3s"),
    ("", "topic a out 0\nqueue_qos0_messages true", None), ("", "topic a out 0\nstart_type lazy", None),
    ("queue_qos0_messages true", "topic a in 0", None), ("queue_qos0_messages true", "topic a out 0", "3s"),
    ("", "topic a out 1\ntopic a out 0", "3s"), ("", "topic a out 0\ntopic # out 1", None),
    ("persistent_client_expiration 2w", "topic a in 1", "14d"),
    ("", "topic a in 1\nbridge_protocol_version mqttv50\nbridge_session_expiry_interval 600", "10m")])
def test_a_message_waits_only_as_long_as_a_bridge_would_queue_it(tmp_path, hub, bridge, max_age):
    mesh, _ = convert(tmp_path, hub=HUB + hub, edge=TO_HUB + bridge)
    assert [flow.get("max_age") for flow in sections(mesh, "flow").values()] == [max_age]


def bridge_to(site, lines):
    return f"connection to-{site}\naddress {site}.example.org\n{lines}\n"


PROBLEMS = {
    "a cloud": ({"edge": "connection aws\naddress x-ats.iot.eu-west-1.amazonaws.com:8883\ntopic a\n"},
                "edge:1: no file given is that of mqtt://x-ats.iot.eu-west-1.amazonaws.com:8883"),
    "$SYS": ({"edge": TO_HUB + "topic $SYS/# in\n"}, "edge:3: $SYS/# is left out"),
    "to $aws": ({"edge": TO_HUB + 'topic a/# out 1 "" $aws/\n'}, "edge:3: $aws/a/# is left out"),
    "to kbn": ({"edge": TO_HUB + 'topic a in 1 kbn/ ""\n'}, "edge:3: kbn/a is left out"),
    "a negation": ({"edge": TO_HUB + "topic !secret/#\n"}, 'edge:3: topics that start with "!"'),
    "a ring": ({"hub": bridge_to("a", "topic t/#"), "a": bridge_to("b", "topic t/#"),
                "b": bridge_to("hub", "topic #")},
               "b:3: messages on t/# come back to their origin (hub > a > b > hub)"),
    "a loop that grows": ({"hub": bridge_to("a", 'topic # out 0 "" x/'), "a": bridge_to("hub", "topic #")},
                          "a:3: messages on # come back"),
    "two ways": ({"hub": bridge_to("a", "topic t") + bridge_to("b", "topic t"),
                  "a": bridge_to("b", "topic t"), "b": ""},
                 "a:3: messages on t arrive twice, by this line (hub > a > b) and by hub:6 (hub > b)"),
    "duplicates": ({"edge": TO_HUB + "topic a/#\ntopic +/b\nallow_duplicate_messages true\n"},
                   "edge:4: the bridge sends twice"),
    "a queue on one hop": ({"a": TO_HUB + "topic t out 1\n", "b": TO_HUB + "topic t in 0\n"},
                           "b:3: messages on t (a > hub > b) wait out an outage at a:3"),
    "a failover": ({"edge": "connection up\naddress hub spare\ntopic a\n", "spare": ""},
                   "edge:1: the bridge turns to spare while hub is away"),
    "itself": ({"edge": "connection up\naddress localhost\ntopic # out 0 a/ b/\n"},
               "edge:1: the bridge leads to its own"),
    "two that fit": ({"edge": "listener 1884\nconnection up\naddress localhost\ntopic a\n", "other": HUB},
                     "edge:2: mqtt://localhost:1883 may be hub or other"),
    "an ACL": ({"hub": "acl_file /etc/acl\n", "edge": TO_HUB + "topic #\n"}, "hub:1: acl_file may refuse"),
    "a mount point": ({"hub": HUB + "mount_point edge/\n", "edge": TO_HUB + "topic #\n"},
                      "edge:1: the bridge is left out, because its listener has a mount_point (hub:2)"),
    **{setting: ({"edge": TO_HUB + f"{setting}\ntopic a\n"}, f"edge:3: {setting.split()[0]} is")
       for setting in ("bridge_outgoing_retain false", "bridge_max_packet_size 100", "bridge_psk 00",
                       "bridge_alpn mqtt", "notification_topic edge/online", "bridge_of_the_future 1")}}


@pytest.mark.parametrize("files, told", PROBLEMS.values(), ids=PROBLEMS)
def test_what_cannot_be_carried_over_is_refused_unless_forced(tmp_path, files, told):
    files = {"hub": HUB, **files}
    _, refused = convert(tmp_path, expect=1, **files)
    assert f"problem: {told}" in refused.stderr.replace("/mosquitto.conf", "") and "--force" in refused.stderr
    assert refused.stderr.count("problem: ") == 1
    _, forced = convert(tmp_path, "--force", **files)
    assert f"# {told}" in forced.stdout.replace("/mosquitto.conf", "")


def test_a_full_mesh_of_bridges_is_a_loop_and_not_too_much_work(tmp_path):
    names = [f"s{number}" for number in range(15)]
    _, done = convert(tmp_path, expect=1, **{
        name: "".join(bridge_to(far, "topic # both") for far in names[:number])
        for number, name in enumerate(names)})
    assert "come back to their origin" in done.stderr and "limit" not in done.stderr


def test_a_mesh_file_that_would_be_too_large_is_refused(tmp_path):
    lines = "".join(f"topic {number:0300}\n" for number in range(1000))
    _, done = convert(tmp_path, expect=1, hub=HUB, edge=TO_HUB + lines)
    assert "the mesh file would be refused" in done.stderr and "longer than the limit" in done.stderr


def test_copied_files_include_their_own_folders(tmp_path):
    """The folder that both files name exists on this host, and is neither site's."""
    shared = tmp_path / "etc/mosquitto/conf.d"
    folders = {"wrong": shared, "x": tmp_path / "a/conf.d", "y": tmp_path / "b/mosquitto/conf.d"}
    for topic, folder in folders.items():
        folder.mkdir(parents=True)
        (folder / "bridge.conf").write_text(f"{TO_HUB}topic {topic}/#\n")
    main = f"include_dir {shared}\n"
    mesh, done = convert(tmp_path, hub=HUB, a=main, b=main)
    assert {name: flow["from"] for name, flow in sections(mesh, "flow").items()} == {"x": "a", "y": "b"}
    assert "# b/mosquitto/conf.d/bridge.conf:3: topic y/#" in done.stdout

    _, done = convert(tmp_path, expect=1, hub=HUB, a=main, c=main)
    assert "c/mosquitto.conf:1: include_dir" in done.stderr and "copy that folder to c/conf.d" in done.stderr

    (tmp_path / "a/d.conf").write_text(main)
    _, done = convert(tmp_path, "a/d.conf", expect=1, hub=HUB, a=main)
    assert "d and a would both include a/conf.d" in done.stderr

    (shared.parent / "mosquitto.conf").write_text(main)
    mesh, _ = convert(tmp_path, f"own={shared.parent}/mosquitto.conf", hub=HUB, a=main)
    assert mesh["flow wrong"]["from"] == "own"


@pytest.mark.parametrize("text, cause", [
    ("listener 1883\n", "no bridge"), ("connection x\ntopic a\n", "-:1: connection x: it has no address"),
    (TO_HUB + "topic a sideways\n", "-:3: topic a sideways: the direction is in, out or both"),
    (TO_HUB + "topic a out 3\n", "0, 1 or 2"), (TO_HUB + 'topic "" out 1 a ""\n', "needs both prefixes"),
    (TO_HUB + 'topic # out 1 "" north\n', "the whole last level"),
    (TO_HUB + "topic a out 1 +/ b/\n", "wildcard"),
    (TO_HUB + "cleansession yes\n", "-:3: cleansession is true or false"),
    (TO_HUB + "Topic a\n", "write topic"),
    ("topic a\n" + TO_HUB, "-:1: topic belongs to a bridge")])
def test_bad_input_names_the_cause_even_if_forced(text, cause):
    done = run("kbnctl", "convert", "--force", "-", input=text, expect=1)
    assert cause in done.stderr and not done.stdout
