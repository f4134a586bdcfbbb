"""The releases of a package that the indexes offer, and what stands behind one without a wheel."""

import io
import logging
import os
import ssl
import tarfile
import tomllib
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from packaging.requirements import Requirement
from packaging.version import Version

from gpuobj.model.errors import GpuobjError
from gpuobj.model.limits import MIB
from gpuobj.remote.addresses import without_secrets
from gpuobj.remote.failures import network_error
from gpuobj.remote.indexes import Indexes
from gpuobj.remote.platforms import InstallTarget

if TYPE_CHECKING:
    from unearth import PackageFinder

_LARGEST_STUB = MIB


class Offer(NamedTuple):
    version: Version
    has_wheel: bool
    sdist: str | None
    """Its address."""


class Offers:
    def __init__(self, indexes: Indexes, target: InstallTarget) -> None:
        self._finder = _finder(indexes, target)
        self._as_source: dict[str, set[Version]] = {}
        # The finder takes an index that refuses for one that has nothing.
        self._refused_by: list[str] = []
        cast(Any, self._finder.session).event_hooks["response"].append(self._note_refusal)

    def _note_refusal(self, response: Any) -> None:
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            self._refused_by.append(str(response.url))

    def only_as_source(self, name: str) -> set[Version]:
        if name not in self._as_source:
            self._as_source[name] = set()
            with suppress(GpuobjError):
                offers = self.of(Requirement(f"{name}>=0.dev0"))
                self._as_source[name] = {each.version for each in offers if not each.has_wheel}
        return self._as_source[name]

    def of(self, requirement: Requirement) -> list[Offer]:
        """The newest first, less those that are yanked or for another Python."""
        import httpx2

        found: dict[Version, Offer] = {}
        failure = f"cannot list the releases of {requirement.name}"
        self._refused_by.clear()
        try:
            matches = list(self._finder.find_matches(f"{requirement.name}{requirement.specifier}"))
        except (httpx2.HTTPError, OSError) as error:
            raise network_error(failure, str(error)) from error
        if self._refused_by and not matches:
            raise network_error(failure, f"401 from {self._refused_by[0]}")
        for each in matches:
            version = Version(each.version or "0")
            offer = found.get(version, Offer(version, False, None))
            is_wheel = each.link.is_wheel
            sdist = offer.sdist if is_wheel else each.link.url
            found[version] = Offer(version, offer.has_wheel or is_wheel, sdist)
        return sorted(found.values(), key=lambda each: each.version, reverse=True)

    def why_no_wheel(self, requirement: Requirement) -> str:
        # uv may reach an index that this client cannot, and only the wording depends on it.
        with suppress(GpuobjError):
            for offer in self.of(requirement)[:1]:
                if offer.sdist and (index := self._index_behind(offer.sdist)):
                    return f"is a stub, which fetches its wheel from {index} as it is built"
        return "has no wheel here, only source code, which gpuobj never builds"

    def _index_behind(self, address: str) -> str | None:
        import httpx2

        with suppress(
            httpx2.HTTPError, OSError, EOFError, tarfile.TarError, ValueError, LookupError
        ):
            with self._finder.session.get_stream(address) as reply:
                start = next(iter(reply.iter_bytes(_LARGEST_STUB)), b"")
            with tarfile.open(fileobj=io.BytesIO(start), mode="r|gz") as sdist:
                for member in sdist:
                    if member.size > _LARGEST_STUB:
                        break
                    is_own = member.isfile() and member.name.partition("/")[2] == "pyproject.toml"
                    if is_own and (file := sdist.extractfile(member)):
                        settings = tomllib.load(file)["tool"]["wheel_stub"]
                        return without_secrets(str(settings["index_url"]))
        return None


def _finder(indexes: Indexes, target: InstallTarget) -> "PackageFinder":
    from unearth import PackageFinder, TargetPython
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    logging.getLogger("unearth").addHandler(logging.NullHandler())
    python = TargetPython((*target.python, target.patch), impl="cp", platforms=target.platforms)
    # Without any address, it gives that of the public index.
    main = indexes.main or PackageFinder().sources[0]["url"]
    urls = [] if indexes.is_set("no-index") else [main, *indexes.others]
    session: Any = PyPIClient(
        trusted_hosts=indexes.listed("trusted-host"),
        verify=_tls_context(indexes),
        proxy=indexes.pip.get("proxy"),
        follow_redirects=True,
        timeout=60,
    )
    session.auth = MultiDomainBasicAuth(prompting=False, index_urls=[*urls, *indexes.addresses])
    links = indexes.listed("find-links")
    finder = PackageFinder(session, index_urls=urls, find_links=links, target_python=python)
    finder.sources = finder.sources if urls or links else []
    return finder


def _tls_context(indexes: Indexes) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if path := indexes.certificates:
        context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    if own := indexes.pip.get("client-cert"):
        context.load_cert_chain(own)
    return context
