"""Who may call what. A path is closed to scoring keys and strangers unless it is listed here."""

import hashlib
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from logitd.platform.problems import Problem
from logitd.platform.settings import Settings

_OPEN = ("/health/", "/v2/health/", "/swagger/")
_OPEN_PAGES = ("/", "/docs", "/openapi.json")
_SCORING_ONLY = "logitd.scoring_only"


def is_open(path: str) -> bool:
    return path in _OPEN_PAGES or path.startswith(_OPEN)


def is_scoring(path: str) -> bool:
    return path in ("/predict", "/v2") or path.startswith("/v2/")


def has_scoring_key(scope: Scope) -> bool:
    return bool(scope.get(_SCORING_ONLY))


def require_full_key(scope: Scope, feature: str) -> None:
    """For the parts of a scoring route that a scoring key may not use."""
    if has_scoring_key(scope):
        raise Problem(403, f"A scoring key cannot use {feature}. Send one of LOGITD_API_KEYS.")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


@lru_cache(maxsize=64)
def _is_local(address: bytes) -> bool:
    """Of a Host or an Origin header."""
    try:
        host = urlsplit(address if b"//" in address else b"//" + address).hostname
    except ValueError:
        return False
    return host is not None and is_loopback(host.decode())


class Access:
    def __init__(self, settings: Settings) -> None:
        # Looking up a digest tells a stopwatch nothing about the key.
        self._scoring_only = {
            hashlib.sha256(key.get_secret_value().encode()).digest(): scoring_only
            for keys, scoring_only in ((settings.predict_keys, True), (settings.api_keys, False))
            for key in keys
        }
        self._local_only = not settings.no_auth

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        if self._scoring_only:
            self._check_key(scope, headers.get(b"authorization", b""))
        elif self._local_only:
            # With no key to ask for, this is what keeps other sites' pages out of the service.
            for name in (b"host", b"origin"):
                if name in headers and not _is_local(headers[name]):
                    detail = (
                        f"The {name.decode().title()} header is not local. Set LOGITD_API_KEYS to allow it."
                    )
                    raise Problem(403, detail)

    def _check_key(self, scope: Scope, authorization: bytes) -> None:
        if is_open(scope["path"]):
            return
        scheme, _, key = authorization.partition(b" ")
        scoring_only = self._scoring_only.get(hashlib.sha256(key.strip()).digest())
        if scoring_only is None or scheme.lower() != b"bearer":
            detail = "The key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise Problem(401, detail, headers={"WWW-Authenticate": "Bearer"})
        scope[_SCORING_ONLY] = scoring_only
        if not is_scoring(scope["path"]):
            require_full_key(scope, "this route")
