"""kbnctl convert."""
import configparser

from harness import run

DUBLIN = """listener 1883
connection to-paris
address paris.example.org:8883
bridge_cafile /etc/ca.pem
remote_username dublin
remote_password hunter2
topic alarms/# both 1
topic plant/+/status
topic "a b,c/#" in
topic # out 0 site/ dublin/site/
topic $SYS/# in

connection cloud
addresses 192.0.2.7:1883 192.0.2.8
topic orders/# IN 2 "" ""
"""


def convert(folder, **files):
    for name, text in files.items():
        (folder / name).mkdir()
        (folder / name / "mosquitto.conf").write_text(text)
    done = run("kbnctl", "convert", *(folder / name / "mosquitto.conf" for name in files))
    (folder / "mesh.conf").write_text(done.stdout)
    run("kbnctl", "check", folder / "mesh.conf")
    mesh = configparser.ConfigParser()
    mesh.read_string(done.stdout)
    return {name: dict(mesh[name]) for name in mesh.sections() if mesh[name]}, done


def test_bridges_become_peers_and_topics_by_direction(tmp_path):
    mesh, done = convert(tmp_path, dublin=DUBLIN, paris="listener 8883\ncertfile c.pem\n",
                         oslo="listener 1884 10.0.0.3\nconnection paris\naddress 10.8.0.2\ntopic oil/#\n")
    assert mesh == {
        "broker dublin": {"host": "localhost", "url": "mqtt://localhost:1883", "peers": "paris, 192.0.2.7",
                          "topics": 'alarms/#, "a b,c/#", orders/#'},
        "broker paris": {"host": "paris.example.org", "url": "mqtts://paris.example.org:8883",
                         "topics": "alarms/#, plant/+/status, site/#, oil/#"},
        "broker oslo": {"host": "10.0.0.3", "url": "mqtt://10.0.0.3:1884", "peers": "paris"},
        "broker 192.0.2.7": {"host": "192.0.2.7", "url": "mqtt://192.0.2.7:1883, mqtt://192.0.2.8:1883"},
        "link oslo -> paris": {"host": "10.8.0.2", "url": "mqtt://10.8.0.2:1883"}}
    for told in ("remapping", "$SYS/# is left out", "--local file of dublin, set password in [broker paris]",
                 "no bridge leads to dublin"):
        assert told in done.stderr
    assert "hunter2" not in done.stdout + done.stderr


def test_brokers_on_one_host_are_told_apart_by_port(tmp_path):
    mesh, _ = convert(tmp_path, **{
        name: f"listener {port}\nconnection x\naddress 127.0.0.1:{far}\ntopic t/#\n"
        for name, port, far in (("a", 1001, 1002), ("b b", 1002, 1003), ("c", 1003, 1001))})
    assert [(each["peers"], each.get("probe_port")) for each in mesh.values()] == [
        ('"b b"', None), ("c", "8621"), ("a", "8622")]


def test_bad_input_names_the_cause():
    for text, cause in (("listener 1883\n", "no bridge"), ("connection x\ntopic a\n", "no address"),
                        ("connection x\naddress h\ntopic a sideways\n", "in, out or both")):
        done = run("kbnctl", "convert", "-", input=text, expect=1)
        assert cause in done.stderr and not done.stdout
