"""A small store as a release wrote it. Run at a release's commit: python -m tests.release.stores FORMAT"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests import servers
from tests.providers.answers import run
from tests.providers.fake import Agent, Provider

HERE = Path(__file__).parent
FLAGS = "--config", HERE / "config.yaml", "--budget", 3000
ANCHOR, FACT = "Never deploy on Fridays.", "The build runs on ci-7.internal."


def write_keys(data):
    """Always the same pair, so that none has to be kept."""
    key = Ed25519PrivateKey.from_private_bytes(bytes(32))
    data.mkdir(exist_ok=True)
    private = key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
    public = key.public_key().public_bytes(form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo)
    (data / "graticule.key").write_bytes(private)
    (data / "graticule.key.pub").write_bytes(public)


def unpacked(version, data):
    """Puts the store into `data`. Returns the client's history, the last prompt and the records."""
    write_keys(data)
    (data / "graticule.db").write_bytes(gzip.decompress((HERE / f"store-{version}.db.gz").read_bytes()))
    return json.loads(gzip.decompress((HERE / f"store-{version}.json.gz").read_bytes()))


def agent_of(proxy):
    return Agent("chat", lambda body: proxy.post(body, x_graticule_memory="team").json)


def model(n, _):
    return (
        run("serve --port 8080", "Trying.") if n in (2, 17) else run(f"cat src/module_{n}.py", f"Step {n}.")
    )


def write(version):
    with tempfile.TemporaryDirectory() as folder, servers.scripted_upstream() as upstream:
        upstream.script, data = Provider(model), Path(folder)
        write_keys(data)
        with servers.proxy(upstream.url, data, *FLAGS) as proxy:
            for kind, text in ("anchor", ANCHOR), ("fact", FACT):
                proxy.post({"type": kind, "text": text}, "/graticule/api/memory/team")
            agent = agent_of(proxy)
            agent.work(18)
            proxy.stop()
        seen = {"history": agent.history, "prompt": upstream.script.accepted[-1], "records": proxy.records()}
        for suffix, content in (
            ("db", (data / "graticule.db").read_bytes()),
            ("json", json.dumps(seen).encode()),
        ):
            (HERE / f"store-{version}.{suffix}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    write(sys.argv[1])
