"""The URLs that a live stream may open, and how they appear in messages."""

import re
import ssl

from ...errors import InvalidOptionError

SCHEMES = ("udp", "tcp", "rtsp", "rtsps", "rtmp", "rtmps", "http", "https")
NETWORK_TIMEOUT = 10.0  # seconds to connect, and for each read or write

# Without `file`, so that a remote playlist cannot name a local path.
_PROTOCOL_WHITELIST = ",".join((*SCHEMES, "rtp", "tls", "crypto", "httpproxy"))
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?P<authority>[^/?#]*)(?P<rest>.*)", re.DOTALL | re.IGNORECASE)


def get_scheme(field: str, address: str) -> str | None:
    """None if `address` is not a URL."""
    if not (match := _URL.match(address)):
        return None
    if match["scheme"] not in SCHEMES:
        raise InvalidOptionError(f"{field}: the scheme {match['scheme']} is not supported. Use {', '.join(SCHEMES)}.")
    return match["scheme"]


def redact_url(address: str) -> str:
    """Keeps the scheme, host and port. The user info, the path and the query may all contain credentials."""
    if not (match := _URL.match(address)):
        return address
    # A password with an unescaped slash looks like a port followed by a path.
    return f"{match['scheme']}://{'...' if '@' in match['rest'] else match['authority'].rpartition('@')[2]}"


def get_network_options(scheme: str) -> dict[str, str]:
    options = {"protocol_whitelist": _PROTOCOL_WHITELIST}
    if scheme.endswith("s"):
        options["tls_verify"] = "1"
        if path := ssl.get_default_verify_paths().cafile:  # the wheel's TLS library does not know the system's
            options["ca_file"] = path
    return options


def describe_error(error: Exception) -> str:
    """`str` of an FFmpeg error contains the whole URL."""
    return str(getattr(error, "strerror", None) or error).rstrip(".")
