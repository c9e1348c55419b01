"""Retained values that change while no site takes them."""
from harness import wait_for


def reload(mesh):
    mesh.write_mesh()
    for router in mesh.routers.values():
        router.reload()


def change_values(client):
    client.publish("plant/valve", "new", retain=True)
    client.publish("plant/gone", "", retain=True)


def test_a_site_that_stops_watching_gets_the_present_values(sites, tmp_path):
    mesh, local = sites("ab ac"), tmp_path / "b.conf"
    mesh.topics = {"c": "other/#"}
    local.write_text("")
    mesh.start(lambda name: ["--local", local] if name == "b" else [])
    at_a, at_c = mesh.client("a"), mesh.client("c", "other/#")
    for topic in "plant/valve", "plant/gone":
        at_a.publish(topic, "old", retain=True)
    wait_for(lambda: len(mesh.retained("b")) == 2, "the old values")
    local.write_text("[router]\nwatch_only = on\n")
    mesh.routers["b"].reload()
    wait_for(lambda: mesh.routers["b"].log().count("subscribed to") > 1, "b to watch")
    at_a.publish("other/x", "before")
    at_c.expect("before")
    change_values(at_a)
    at_a.publish("other/x", "taken")
    at_c.expect("taken")
    local.write_text("")
    mesh.routers["b"].reload()
    wait_for(lambda: mesh.retained("b") == {"plant/valve": "new"}, "the present values")


def test_a_topic_that_is_wanted_again_brings_no_value_from_before(sites):
    mesh = sites("ab ac")
    mesh.topics = {"a": "other/#", "c": "other/#"}
    mesh.start()
    at_a, at_c = mesh.client("a"), mesh.client("c", "plant/#")
    for topic in "plant/valve", "plant/gone":
        at_a.publish(topic, "old", retain=True)
    wait_for(lambda: len(mesh.retained("b")) == 2, "the old values")
    mesh.topics["b"] = "other/#"
    reload(mesh)
    mesh.routers["a"].wait_for_log("subscribed to 1 filter")
    change_values(at_a)
    mesh.topics["c"] = "plant/#"
    reload(mesh)
    at_c.expect("new")
    at_a.publish("plant/end", "end")
    at_c.expect("end")
    assert "old" not in at_c.payloads()
