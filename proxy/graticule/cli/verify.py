"""`graticule verify` and `graticule sign`."""

from __future__ import annotations

import json
from base64 import b64encode
from pathlib import Path

import click

from graticule import signing
from graticule.cli import options
from graticule.cli.terminal import say
from graticule.engine.verify import Verification
from graticule.settings.schema import RulesFile
from graticule.settings.yaml import Document
from graticule.store.audit import Checkpoint
from graticule.store.store import Store


@click.command()
@click.option(
    "--public-key", type=options.PATH, metavar="FILE", help="The default is the one beside the signing key."
)
@click.option(
    "--checkpoint",
    type=options.PATH,
    metavar="FILE",
    help="Also require the log to extend the checkpoint in this file, and then save the current one there.",
)
@options.with_store
def verify(store: Store, public_key: Path | None, checkpoint: Path | None) -> None:
    """Check the store against its signed Merkle log, and name what was altered, removed or reordered."""
    if not store.is_audited():
        raise click.ClickException(
            "this store has no audit log: `store.audit` was never on, or the log was removed"
        )
    key = signing.public_key(public_key or signing.public_path(store.audit_key))
    earlier = _saved(checkpoint) if checkpoint and checkpoint.exists() else None
    result = Verification(store, key, earlier)
    if result.problems:
        say("\n".join(result.problems))
        raise SystemExit(1)
    size, root, signature = result.checkpoint
    older = f" {result.older:,} more are older than the log." if result.older else ""
    say(f"Verified {result.covered:,} requests against {size:,} entries with the root {root.hex()}.{older}")
    if checkpoint:
        _write(checkpoint, json.dumps({"size": size, "root": root.hex(), "signature": signature.hex()}))
        say(
            f"It extends {checkpoint}."
            if earlier
            else f"There was no {checkpoint} to compare with; now there is."
        )


def _saved(path: Path) -> Checkpoint:
    try:
        saved = json.loads(path.read_bytes())
        return Checkpoint(int(saved["size"]), bytes.fromhex(saved["root"]), bytes.fromhex(saved["signature"]))
    except (OSError, ValueError, LookupError, TypeError):
        raise click.ClickException(f"{path} is not a checkpoint that `graticule verify` saved") from None


def _write(path: Path, line: str) -> None:
    try:
        path.write_text(f"{line}\n")
    except OSError as error:
        raise click.ClickException(f"cannot write {path}: {error.strerror}") from None


@click.command()
@click.argument("file", type=options.PATH)
@click.option(
    "--key",
    type=options.PATH,
    required=True,
    metavar="FILE",
    help="An Ed25519 private key. A missing one is made.",
)
def sign(file: Path, key: Path) -> None:
    """Sign a rules FILE, for a policy that has `signed_by`. The signature goes into FILE.sig."""
    text = Document(file, RulesFile).text
    _write(
        signing.signature_path(file),
        b64encode(signing.private_key(key, create=True).sign(signing.signable(text))).decode(),
    )
    say(f"Wrote {signing.signature_path(file)}. The public key is {signing.public_path(key)}.")
