"""Who may add nodes over HTTP."""

import hmac
import os
import re
from collections.abc import Mapping
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from amendflow.errors import InputError, option

TOKEN_VARIABLE = "AMEND_TOKEN"


def read_token(file: Path | None, host: str) -> bytes | None:
    """The token in `file` or else in the environment. A server that listens on `host` may do without on loopback."""
    token = (file.read_bytes() if file else os.fsencode(os.environ.get(TOKEN_VARIABLE, ""))).strip()
    if (token or file) and not re.fullmatch(rb"[!-~]+", token):
        raise InputError(f"{file or TOKEN_VARIABLE} must hold a token: ASCII letters, digits and signs, on one line.")
    if not token and not is_loopback(host):
        raise InputError(
            f"With {option('host', host)}, other machines could change the model, so {option('journal')} needs a "
            f"token. Set {TOKEN_VARIABLE}, or give {option('token_file')}."
        )
    return token or None


def is_loopback(host: str) -> bool:
    """Whether a name or an address surely means this machine alone."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def refusal(headers: Mapping[str, str], token: bytes | None) -> tuple[int, str] | None:
    """The status and the reason, if a request with these headers may not add nodes."""
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if not hmac.compare_digest(given.strip().encode("latin-1"), token) or scheme.lower() != "bearer":
            return 401, "Send the server's token, as the header `Authorization: Bearer TOKEN`."
    elif not _is_local(host := headers.get("host", "")):
        # A web page can have its own name resolve to this machine, and so be of the same origin.
        return 403, f"Without a token, nodes are taken only at a loopback address. Set {TOKEN_VARIABLE} on the server."
    elif headers.get("origin", f"http://{host}") != f"http://{host}":
        return 403, "Pages of other sites may not add nodes."
    if headers.get("content-type", "application/json").partition(";")[0].strip().lower() != "application/json":
        return 415, "Send the header `Content-Type: application/json`."
    return None


def _is_local(host: str) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    except ValueError:
        return False
