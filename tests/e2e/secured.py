"""A mesh on loopback whose files come from kbnctl init."""
import json
import os
import subprocess

from harness import BIN, free_port, run, wait_for
from monitors import QUICK, broker

ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("KBN_")}


def openssl(*arguments, **options):
    done = subprocess.run(["openssl", *map(str, arguments)], capture_output=True, text=True, **options)
    return done.stdout + done.stderr


def contents(folder, *patterns):
    return {path: path.read_bytes() for pattern in patterns for path in folder.glob(pattern)}


class Secured:
    def __init__(self, spawn, folder):
        self.spawn, self.folder, self.mesh_path = spawn, folder / "ops", folder / "ops/mesh.conf"
        self.folder.mkdir()
        self.url = f"https://127.0.0.1:{free_port()}"

    def describe(self, *sites, extra=""):
        """Links each site to the first."""
        self.mesh_path.write_text(f"[aggregator]\nurl = {self.url}\n{QUICK}{extra}" + "".join(
            broker(site, free_port(), peers="" if site == sites[0] else sites[0]) for site in sites))

    def append(self, text):
        self.mesh_path.write_text(self.mesh_path.read_text() + text)

    def kbnctl(self, *arguments, cwd=".", **options):
        return run("kbnctl", *arguments, cwd=self.folder / cwd, env=ENVIRONMENT, **options)

    def aggregator(self, *arguments, local="kbn-aggregator.local.conf"):
        process = self.spawn([BIN / "kbn-aggregator", "--config", "mesh.conf", "--local", local, *arguments],
                             cwd=self.folder)
        process.wait_for_log("listening on https://")
        return process

    def daemon(self, program, site):
        return self.spawn([BIN / program, "--config", "mesh.conf", "--broker", site, "--local",
                           f"{site}.local.conf", "--data", f"{site}-{program}"], cwd=self.folder)

    def await_links(self, count, **options):
        query = "count(//link[@kind = 'broker' and @state = 'up'])"
        wait_for(lambda: self.kbnctl("query", query, **options).stdout == f"{count}\n", f"{count} links")

    def await_certificate_alerts(self, *wanted):
        """Each is a rule and a broker or None. It returns their summaries."""
        def firing():
            alerts = [each for each in json.loads(self.kbnctl("alerts", "--format", "json").stdout)["alerts"]
                      if each["rule"].endswith("-expiring")]
            return {(each["rule"], each.get("broker")) for each in alerts} == set(wanted) and [alerts]
        return [each["summary"] for each in wait_for(firing, f"the alerts {wanted}")[0]]
