"""What a daemon needs only later, --check misses at once."""
import pytest

from harness import run

MESH = "[aggregator]\nurl = https://127.0.0.1:1\n[broker a]\nhost = 127.0.0.1\nurl = mqtt://127.0.0.1:1\n"


@pytest.mark.parametrize("program, local", [
    ("kbn-aggregator", "[aggregator]\ntls_certificate = absent\ntls_key = present\n"),
    ("kbn-aggregator", "[aggregator]\ntls_certificate = present\ntls_key = absent\n"),
    ("kbn-aggregator", "[aggregator]\npeer_key_file = present\nca_file = absent\n"),
    ("kbn-aggregator", "[notify]\nca_file = absent\n"),
    ("kbn-monitor --broker a", "[aggregator]\nca_file = absent\n"),
    ("kbn-router --broker a", "[aggregator]\nca_file = absent\n")])
def test_a_missing_file_is_a_fault_of_the_configuration(tmp_path, program, local):
    for name, text in ("mesh.conf", MESH), ("local.conf", local), ("present", "a key that is long enough"):
        (tmp_path / name).write_text(text)
    done = run(*program.split(), "--check", "--config", "mesh.conf", "--local", "local.conf",
               cwd=tmp_path, expect=2)
    assert done.stderr.startswith("absent: cannot read the ")
