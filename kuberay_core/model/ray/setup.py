"""How a running pod was set up, which an edit of the spec does not change."""

from typing import NamedTuple

import attrs

from .._frozen import Document

TOKEN_KEY = "auth_token"
TLS_WAITER = "wait-for-tls-ip-san"
NAMESPACE_ENV, ADDRESS_ENV = "RAY_external_storage_namespace", "RAY_REDIS_ADDRESS"
USERNAME_ENV, PASSWORD_ENV = "REDIS_USERNAME", "REDIS_PASSWORD"
REDIS_ENV = (NAMESPACE_ENV, ADDRESS_ENV, USERNAME_ENV, PASSWORD_ENV)


class Auth(NamedTuple):
    """How Ray's processes prove themselves to one another."""

    mode: str = ""  # RAY_AUTH_MODE
    secret: str = ""  # where the token is, if it comes from a Secret
    key: str = TOKEN_KEY
    by_kubernetes: bool = False

    @property
    def on(self) -> bool:
        return self.mode == "token"

    def admits(self, other: "Auth") -> bool:
        return self == other or not (self.on or other.on)


@attrs.frozen
class Setup:
    """Of a worker, only `auth` and `tls` are read."""

    auth: Auth = Auth()
    account: str = ""
    image: str = ""
    redis: Document | None = None  # its `env` entries for Redis by name, less any inline credential
    replaces_workers: bool = False  # it was built to an auth, or a use of TLS, that older workers lack
    tls: bool = False  # it was built for `tlsOptions`


PLAIN = Setup()


def without_login(addresses: str) -> str:
    """Redis addresses, less the user name and password that a URL may hold."""
    scheme, separator, _ = addresses.partition("://")
    if "@" not in addresses:
        return addresses
    return (scheme + separator if separator and scheme.isalpha() else "") + addresses.rpartition("@")[2]
