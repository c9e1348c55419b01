"""The kinds of broker that test_brokers.py runs. KBN_MOSQUITTO and KBN_RABBITMQ name the installed ones."""
import os
import socket
import subprocess
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest
from harness import free_port, wait_for


def installed(variable, program):
    path = Path(os.environ.get(variable, "/nonexistent")) / program
    if not path.exists():
        pytest.skip(f"{variable} names no folder that has {program}; see scripts/brokers")
    return path


class Mosquitto:
    """The system's."""

    max_qos = 2

    def start(self, mesh, name):
        mesh.start_broker(name)


class OtherMosquitto(Mosquitto):
    def start(self, mesh, name):
        mesh.start_broker(name, program=installed("KBN_MOSQUITTO", "sbin/mosquitto"))


class RabbitMq:
    """With its MQTT plugin and default settings. It and Erlang's port mapper listen only on loopback."""

    max_qos = 1
    metrics_port = None

    def start(self, mesh, name):
        server = installed("KBN_RABBITMQ", "lib/rabbitmq/sbin/rabbitmq-server")
        programs, folder = installed("KBN_RABBITMQ", "bin"), mesh.folder / f"rabbitmq-{name}"
        folder.mkdir()
        plugins, metrics = "rabbitmq_mqtt", ""
        if self.metrics_port:
            plugins += ", rabbitmq_prometheus"
            metrics = f"prometheus.tcp.ip = 127.0.0.1\nprometheus.tcp.port = {self.metrics_port}\n"
        (folder / "plugins").write_text(f"[{plugins}].\n")
        (folder / "rabbitmq.conf").write_text("listeners.tcp = none\n"
                                              f"mqtt.listeners.tcp.1 = 127.0.0.1:{mesh.ports[name]}\n"
                                              "distribution.listener.interface = 127.0.0.1\n" + metrics)
        environment = {
            "PATH": f"{programs}:{os.environ['PATH']}", "HOME": str(folder), "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1", "ERL_EPMD_PORT": str(free_port()),
            "RABBITMQ_NODENAME": "kbn@localhost", "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS":
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            "RABBITMQ_CONFIG_FILE": str(folder / "rabbitmq.conf"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"), "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-"}
        mesh.spawn([programs / "epmd"], env=environment)
        mesh.brokers[name] = process = mesh.spawn([server], env=environment, cwd=folder)

        def listens():
            assert process.child.poll() is None, process.output() + process.log()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", mesh.ports[name])) == 0

        wait_for(lambda: listens() and "startup complete" in process.output(), "RabbitMQ to start")
        self.control = lambda *arguments: subprocess.run([server.with_name("rabbitmqctl"), *arguments],
                                                         env=environment, check=True)


class NatsMqttPort:
    """nats-server as a broker of MQTT 3.1.1. It lacks No Local, so no topic may go to and from its site.

    What it had sent to a router that has crashed comes again only after `ack_wait`, behind later messages.
    """

    max_qos = 1

    def start(self, mesh, name):
        path = mesh.folder / f"{name}.nats-mqtt"
        path.write_text(f'server_name: test\nlisten: 127.0.0.1:{free_port()}\n'
                        f'jetstream {{ store_dir: "{mesh.folder / f"store-{name}"}" }}\n'
                        f'mqtt {{ listen: 127.0.0.1:{mesh.ports[name]}, ack_wait: 5s }}\n')
        mesh.versions[name] = mqtt.MQTTv311
        mesh.brokers[name] = mesh.spawn(["/usr/sbin/nats-server", "-c", path])
        mesh.brokers[name].wait_for_log("Server is ready")


KINDS = {"mosquitto": Mosquitto(), "other-mosquitto": OtherMosquitto(), "rabbitmq": RabbitMq()}
