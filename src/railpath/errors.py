"""Exceptions whose one-line messages are shown to users."""

import re
from importlib.util import find_spec
from urllib.parse import urlsplit

REDACTED = "..."
PUBLIC_PATH_SEGMENT = re.compile(
    r"(live|main|sub|stream(ing)?|videos?|cam(era)?|ch(annels?)?|h26[45]|mjpe?g|media|)\d{0,3}(\.(sdp|cgi|mjpe?g))?",
    re.IGNORECASE,
)
"""Common names of camera streams. Any other path segment could be a key, a token or a password."""


class RailpathError(Exception):
    """An input or an option is invalid."""


class InputError(RailpathError, ValueError):
    """An image, video or label file is missing or unreadable."""


class UsageError(RailpathError, ValueError):
    """The options contradict each other, or one is missing."""


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(f'{purpose} needs the {extra} extra: in railpath\'s directory, run pip install ".[{extra}]"')


def redact_url(address: str, is_file: bool = False) -> str:
    """Returns the scheme, host, port and public path segments of `address`. With `is_file`, it keeps the file name."""
    scheme, is_url, remainder = address.partition("://")
    if not is_url:
        return address
    try:
        url = urlsplit(address)
        _ = url.port
    except ValueError:
        return f"{scheme}://{REDACTED}"
    host = url.netloc.rpartition("@")[2]
    before_at, has_later_at, _tail = remainder[len(url.netloc) :].rpartition("@")
    # If a password contains an unescaped / ? or #, the parser returns part of it as the host.
    is_in_query = "@" not in url.netloc and re.search(r"/.*\?.*=", before_at)
    if (has_later_at and not is_in_query) or not re.fullmatch(r"[\w.:%\[\]-]*", host):
        return f"{scheme}://{REDACTED}"
    segments = url.path.split("/")
    redacted_segments = [segment if PUBLIC_PATH_SEGMENT.fullmatch(segment) else REDACTED for segment in segments]
    if url.scheme.startswith("rtmp"):
        # All that follows the application's name is the stream key.
        redacted_segments[2:] = [REDACTED] if segments[2:] else []
    if is_file and re.fullmatch(r"[^=;]+\.\w{2,4}", segments[-1]):
        redacted_segments[-1] = segments[-1]
    return f"{scheme}://{host}{'/'.join(redacted_segments)}"
