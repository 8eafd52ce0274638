"""Who may use what. The log holds people's prompts, and the proxy may hold a key."""

from __future__ import annotations

import os
from base64 import b64decode
from hmac import compare_digest
from urllib.parse import urlsplit

from graticule.server.client import Client, is_loopback
from graticule.settings.schema import ServerSettings, UpstreamSettings
from graticule.wire.document import Refusal

_AS_A_CREDENTIAL = "as a bearer token or a password"
_BESIDE_THE_KEY = "in x-graticule-admin-token, beside the key of the caller that is meant"


class Access:
    def __init__(self, settings: ServerSettings, *, exposed: bool) -> None:
        """`exposed`: the server listens beyond loopback."""
        self._settings, self._exposed = settings, exposed
        self._token = os.environ.get(settings.admin_token_env, "").strip()
        self._keys = os.environ.get(settings.client_keys_env, "").replace(",", " ").split()

    def check_setup(self, upstream: UpstreamSettings) -> None:
        if self._exposed and upstream.holds_key and not self._keys:
            message = (
                "The proxy holds an upstream's key and listens beyond loopback, so it needs keys for its "
                f"clients. Put them in {self._settings.client_keys_env}."
            )
            raise Refusal(message, None, "client_keys_required", 403)

    def to_upstream(self, client: Client, upstream: UpstreamSettings) -> None:
        """For one whose key the proxy holds."""
        self.check_setup(upstream)
        if self._is_foreign(client, own_page=False):
            raise Refusal(
                "A web page may not use the key that this proxy holds.", None, "forbidden_origin", 403
            )
        if self._keys and not self._has_key(client):
            raise Refusal("This is not one of the proxy's client keys.", None, "invalid_api_key", 401)

    def to_own_data(self, client: Client) -> None:
        """For routes that reach only what belongs to the caller."""
        if not self._has_key(client) or self._is_foreign(client, own_page=True):
            self.to_log(client, required=self._exposed, how=_BESIDE_THE_KEY)
        is_named = self._settings.identity_header and client.header(self._settings.identity_header)
        if self._token and _same(client.key or "", self._token) and not (is_named or self._has_key(client)):
            message = f"The admin token is nobody's key, so it has no memory. Send it {_BESIDE_THE_KEY}."
            raise Refusal(message, None, "caller_required")

    def to_log(self, client: Client, *, required: bool = True, how: str = _AS_A_CREDENTIAL) -> None:
        if self._is_foreign(client, own_page=True):
            message = "This is not for other sites, nor under a name that `server.allowed_hosts` lacks."
            raise Refusal(message, None, "forbidden_origin", 403)
        if self._exposed and not self._token:
            message = (
                f"Beyond loopback this needs an admin token. Put one in {self._settings.admin_token_env}."
            )
            raise Refusal(message, None, "admin_token_required", 403)
        if self._token and required and not any(_same(given, self._token) for given in _tokens(client)):
            raise Refusal(f"This needs the admin token, {how}.", None, "admin_token_required", 401)

    def _has_key(self, client: Client) -> bool:
        return any(_same(client.key or "", key) for key in self._keys)

    def _is_foreign(self, client: Client, *, own_page: bool) -> bool:
        """Whether a browser sent this for some site, directly or through a name rebound to loopback."""
        host, origin = client.header("host") or "localhost", client.header("origin")
        try:
            name, is_own = urlsplit(f"//{host}").hostname or "", urlsplit(origin or "").netloc == host
        except ValueError:
            return True
        rebound = not self._exposed and not is_loopback(name) and name not in self._settings.allowed_hosts
        # A link from elsewhere may open the page, since the site that holds the link cannot read it.
        followed = own_page and client.method == "GET" and client.header("sec-fetch-dest") == "document"
        elsewhere = client.header("sec-fetch-site") in ("cross-site", "same-site") and not followed
        return rebound or elsewhere or (origin is not None and not (own_page and is_own))


def _tokens(client: Client) -> list[str]:
    scheme, _, value = (client.header("authorization") or "").partition(" ")
    if scheme.lower() == "basic":
        try:
            value = b64decode(value).decode().partition(":")[2]
        except ValueError:
            value = ""
    return [value.strip(), client.header("x-graticule-admin-token") or ""]


def _same(given: str, secret: str) -> bool:
    return compare_digest(given.encode(), secret.encode())
