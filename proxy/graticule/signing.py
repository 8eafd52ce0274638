"""Ed25519 keys in PEM files. The library is imported only when something is signed or checked."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey


class KeyProblem(Exception):
    pass


def public_path(private: Path) -> Path:
    return private.with_name(f"{private.name}.pub")


def signature_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.sig")


def private_key(path: Path, *, create: bool = False) -> Ed25519PrivateKey:
    """With `create`, a missing one is made, and its public half is put beside it."""
    from cryptography.hazmat.primitives import serialization as form
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        if create and not path.exists():
            new = Ed25519PrivateKey.generate()
            with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(
                    new.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())
                )
            public = new.public_key().public_bytes(form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo)
            public_path(path).write_bytes(public)
        key = form.load_pem_private_key(path.read_bytes(), None)
    except OSError as error:
        raise KeyProblem(f"cannot use the key {path}: {error.strerror}") from None
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise KeyProblem(f"{path} is not an unencrypted Ed25519 private key in PEM form")
    return key


def public_key(path: Path) -> Ed25519PublicKey:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    try:
        key = load_pem_public_key(path.read_bytes())
    except OSError as error:
        raise KeyProblem(f"cannot read the key {path}: {error.strerror}") from None
    except ValueError:
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise KeyProblem(f"{path} is not an Ed25519 public key in PEM form")
    return key


def is_signed(key: Ed25519PublicKey, signature: bytes, data: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature

    try:
        key.verify(signature, data)
    except (InvalidSignature, TypeError):
        return False
    return True


def signable(text: str) -> bytes:
    """A file's text as it is signed, which no change of line endings or encoding alters."""
    return b"graticule rules\n" + text.strip("\n").encode("utf-8", "surrogatepass")
