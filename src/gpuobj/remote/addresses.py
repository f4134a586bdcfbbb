"""Inputs that are addresses, and how to show one without its credentials."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

IMAGE_SCHEME = "docker://"
PLATFORM_MARK = "?platform="
_SCHEMES = ("https://", "http://", IMAGE_SCHEME)
# The second form has a slash in its password, which should have been encoded.
_CREDENTIALS = re.compile(r"(?<=://)(?:[^/\s]*|[\w.%+-]+:(?!\d+/)[^@\s]*)@(?!sha\d+:)")
_QUERY = re.compile(r"(https?://[^\s?#]*)[?#][^\s`'\")]*")


shared_downloads = ContextVar[tuple[ExitStack, dict[str, str]] | None]("downloads", default=None)


@contextmanager
def downloading_once() -> Iterator[None]:
    """For a command that reads its inputs more than once."""
    with ExitStack() as resources:
        resources.callback(shared_downloads.reset, shared_downloads.set((resources, {})))
        yield


def is_address(text: object) -> bool:
    return isinstance(text, str) and text.startswith(_SCHEMES)


def without_secrets(text: str) -> str:
    """For any text with addresses in it. A query may hold a token too."""
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", text))


def shown_address(address: str) -> str:
    from urllib.parse import unquote

    return unquote(without_secrets(address))


def file_name_of(address: str) -> str:
    return shown_address(address).rpartition("/")[2]
