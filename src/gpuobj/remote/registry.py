"""Pulls an image from a registry into a folder that is laid out as OCI says."""

import hashlib
import json
import logging
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from gpuobj.model.errors import (
    ChangedError,
    GpuobjError,
    MalformedError,
    NotFoundError,
    RequestError,
)
from gpuobj.model.extras import require_extra
from gpuobj.model.limits import MIB
from gpuobj.model.wording import listed
from gpuobj.remote.addresses import IMAGE_SCHEME, PLATFORM_MARK
from gpuobj.remote.failures import network_error
from gpuobj.remote.indexes import EXTRA
from gpuobj.remote.meter import DownloadMeter
from gpuobj.remote.platforms import Platform

_REFERENCE = re.compile(
    r"(?:(?P<host>localhost|[\w-]+(?:\.[\w-]+)+|[\w.-]+:\d+)/)?(?P<name>[a-z\d][a-z\d._/-]*)"
    r"(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[\da-f]{64}))?",
    re.ASCII,
)
_DIGEST = re.compile(r"sha256:[\da-f]{64}|sha512:[\da-f]{128}")
_LOOPBACK = re.compile(r"(?:localhost|127(?:\.\d+){3})(?::\d+)?")
_LARGEST_MANIFEST, _TIMEOUT_SECONDS = 4 * MIB, 60


def pull(address: str, folder: str, meter: DownloadMeter) -> None:
    require_extra("oras", EXTRA)
    reference, _, named = address.removeprefix(IMAGE_SCHEME).partition(PLATFORM_MARK)
    if (match := _REFERENCE.fullmatch(reference)) is None:
        raise RequestError("an image is named as docker://HOST/NAME:TAG, and a login is stored")
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    wanted = (Platform.parse(named) if named else Platform(False, is_arm)).for_images
    with _translated():
        repository = _Repository(match["host"], match["name"], folder)
        digest, manifest = repository.manifest(match["digest"] or match["tag"] or "latest")
        if "manifests" in manifest:
            digest, manifest = repository.manifest(_chosen(manifest, wanted, is_named=bool(named)))
        blobs = {each["digest"]: each for each in (manifest["config"], *manifest["layers"])}
        meter.expect(reference, sum(int(each["size"]) for each in blobs.values()))
        configuration, *layers = blobs
        repository.blob(configuration, meter)
        if named:
            with open(repository.path_of(configuration), "rb") as file:
                own = _platform_of(json.loads(file.read(_LARGEST_MANIFEST)))
            if own != wanted:
                raise NotFoundError(f"the image is only for {own}")
        for each in layers:
            repository.blob(each, meter)
    kind = manifest.get("mediaType", "application/vnd.oci.image.manifest.v1+json")
    index = {"schemaVersion": 2, "manifests": [{"mediaType": kind, "digest": digest}]}
    for name, document in (("index.json", index), ("oci-layout", {"imageLayoutVersion": "1.0.0"})):
        with open(os.path.join(folder, name), "w", encoding="utf-8") as text:
            json.dump(document, text)


def _platform_of(stated: dict[str, Any]) -> str:
    return f"{stated.get('os')}/{stated.get('architecture')}"


def _chosen(index: dict[str, Any], wanted: str, *, is_named: bool) -> str:
    digests = {_platform_of(e.get("platform", {})): e["digest"] for e in index["manifests"][::-1]}
    digests.pop("unknown/unknown", None)
    if wanted not in digests and (is_named or len(digests) != 1):
        raise NotFoundError(f"the image is not for {wanted}, only for {listed(sorted(digests), 8)}")
    return str(digests.get(wanted) or digests.popitem()[1])


@contextmanager
def _translated() -> Iterator[None]:
    import requests

    try:
        yield
    except GpuobjError:
        raise
    except requests.RequestException as error:
        raise network_error("cannot pull the image", str(error)) from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise MalformedError(f"the registry's answer cannot be understood ({error!r})") from error


class _Repository:
    def __init__(self, host: str | None, name: str, folder: str) -> None:
        from oras import defaults
        from oras.auth import get_auth_backend
        from oras.provider import Registry

        logging.getLogger("oras.logger").disabled = True
        hub = defaults.registry
        spellings = [host or "", f"https://{host}"]
        if host in (None, hub.index_name, hub.index_hostname):
            host, spellings = hub.default_v2_registry["host"], [hub.index_server, hub.index_name]
            name = name if "/" in name else f"library/{name}"
        # As with Docker, only a registry on this computer may do without TLS.
        client = Registry(insecure=bool(_LOOPBACK.fullmatch(host or "")))
        client.session.request = partial(client.session.request, timeout=_TIMEOUT_SECONDS)
        # Otherwise a login in `.netrc` would take the token's place.
        client.session.auth = lambda request: request
        root = f"{client.prefix}://{host}/v2/"
        if client.session.get(root).headers.get("Www-Authenticate", "").startswith("Basic"):
            client.auth = get_auth_backend("basic", client.session)
            client.auth._basic_auth = ""
        _load_login(client.auth, spellings)
        self._client, self._url, self._folder = client, root + name, folder
        self._accepted = ", ".join(defaults.default_manifest_accepted_media_types)

    def _get(self, path: str) -> Any:
        # A token may have run out during the last layer.
        self._client.auth.token = None
        try:
            # Its wrapper would retry a refusal for two minutes.
            reply = type(self._client).do_request.__wrapped__(
                self._client, f"{self._url}/{path}", headers={"Accept": self._accepted}, stream=True
            )
        except ValueError as error:
            raise network_error("cannot pull the image", "401 Unauthorized") from error
        if not reply.ok:
            raise network_error("cannot pull the image", f"{reply.status_code} {reply.reason}")
        return reply

    def path_of(self, digest: str) -> str:
        if not _DIGEST.fullmatch(digest):
            raise MalformedError(f"the image names a blob by {digest[:80]!r}, which is no digest")
        path = os.path.join(self._folder, "blobs", *digest.split(":"))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return path

    def manifest(self, reference: str) -> tuple[str, dict[str, Any]]:
        is_digest = ":" in reference and bool(self.path_of(reference))
        with self._get(f"manifests/{reference}") as reply:
            data = b""
            for chunk in reply.iter_content(MIB):
                data += chunk
                if len(data) > _LARGEST_MANIFEST:
                    raise MalformedError("the image's manifest is too large")
        own = f"sha256:{hashlib.sha256(data).hexdigest()}"
        digest = reference if is_digest else reply.headers.get("Docker-Content-Digest", own)
        with open(self.path_of(digest), "wb") as file:
            file.write(data)
        _verify(digest, hashlib.new(digest.partition(":")[0], data).hexdigest())
        return digest, json.loads(data)

    def blob(self, digest: str, meter: DownloadMeter) -> None:
        with open(self.path_of(digest), "wb") as file, self._get(f"blobs/{digest}") as reply:
            found = hashlib.new(digest.partition(":")[0])
            for chunk in reply.iter_content(MIB):
                meter.advance(len(chunk))
                found.update(chunk)
                file.write(chunk)
        _verify(digest, found.hexdigest())


def _verify(digest: str, found: str) -> None:
    if digest.partition(":")[2] != found:
        raise ChangedError(f"what the registry sent for {digest} has another hash")


def _load_login(auth: Any, spellings: list[str]) -> None:
    """From the first file that has one. oras would merge the files in no fixed order."""
    for path in _login_files():
        with suppress(OSError, ValueError, LookupError, AttributeError), open(path, "rb") as file:
            auth._auth_config = json.load(file)
            if any(map(auth._load_auth, spellings)):
                return


def _login_files() -> Iterator[str]:
    """Those of Podman, Docker and Apptainer."""
    home = os.path.expanduser("~")
    yield os.environ.get("REGISTRY_AUTH_FILE", "")
    if folder := os.environ.get("XDG_RUNTIME_DIR"):
        yield os.path.join(folder, "containers", "auth.json")
    docker = os.environ.get("DOCKER_CONFIG") or os.path.join(home, ".docker")
    yield os.path.join(docker, "config.json")
    yield os.path.join(home, ".apptainer", "docker-config.json")
