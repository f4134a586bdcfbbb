"""The user's indexes, in the terms of each tool that asks them.

uv reads none of pip's settings, and pip none of uv's. Those of uv count if it has any.
"""

import ast
import os
import subprocess
import sys
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlsplit

from gpuobj.model.errors import RequestError
from gpuobj.model.extras import require_extra

EXTRA = "remote"
PIP = [sys.executable, "-I", "-m", "pip", "--disable-pip-version-check", "--no-input"]
_SECTIONS = ("global", "install", ":env:")
_UV_MAIN = ("UV_DEFAULT_INDEX", "UV_INDEX_URL")
_UV_OTHERS = ("UV_INDEX", "UV_EXTRA_INDEX_URL")
_TRUE = ("1", "true", "yes", "on")
_SYSTEM_STORES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt")


class Indexes(NamedTuple):
    main: str | None
    """None for the public one."""
    others: list[str]
    is_of_uv: bool
    pip: dict[str, str]

    @classmethod
    def configured(cls) -> Self:
        for module in ("uv", "pip", "unearth"):
            require_extra(module, EXTRA)
        pip, of_uv = _pip_settings(), list(_of_uv())
        if of_uv:
            main = next((url for url, is_main in of_uv if is_main), None)
            return cls(main, [url for url, is_main in of_uv if not is_main], True, pip)
        return cls(pip.get("index-url"), pip.get("extra-index-url", "").split(), False, pip)

    def under(self, settings: Iterable[tuple[str, str]]) -> Self:
        """With those of a file of requirements. Only for pip do they beat the configuration."""
        main, others, pip = self.main, [*self.others], {**self.pip}
        for name, value in settings:
            if name == "index-url" and not self.is_of_uv:
                main, others = value, []
            elif name.endswith("index-url"):
                others.append(value)
            else:
                pip[name] = f"{pip.get(name, '')} {value or 'true'}"
        return self._replace(main=main, others=others, pip=pip)

    @property
    def addresses(self) -> list[str]:
        links = (each for each in self.listed("find-links") if "://" in each)
        return list(filter(None, (self.main, *self.others, *links)))

    def require_valid(self) -> None:
        """The tools' own complaints would quote a part of the password."""
        for url in self.addresses:
            try:
                _ = urlsplit(url).port
            except ValueError:
                raise RequestError(
                    "an index's address is not valid; percent-encode any /, ? or # in its login"
                ) from None

    @property
    def certificates(self) -> str | None:
        """The file that pip trusts, if it is not the usual ones."""
        named = map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))
        return next(filter(None, (self.pip.get("cert"), *named)), None)

    @property
    def against_building(self) -> list[tuple[str, str]]:
        """As a file of requirements would state them."""
        found = [("only-binary", each) for each in self.listed("only-binary")]
        return [*found, ("prefer-binary", "")] if self.is_set("prefer-binary") else found

    def listed(self, setting: str) -> list[str]:
        return [] if self.is_of_uv else self.pip.get(setting, "").split()

    def is_set(self, setting: str) -> bool:
        return any(each.lower() in _TRUE for each in self.listed(setting))

    def variables_for_uv(self) -> dict[str, str]:
        """Variables, unlike arguments, are hidden from other users."""
        if self.is_of_uv:
            return {}
        has_keyring = "subprocess" in self.listed("keyring-provider")
        links = (
            each for each in self.listed("find-links") if "://" in each or os.path.exists(each)
        )
        found = {
            "UV_DEFAULT_INDEX": self.main,
            "UV_INDEX": " ".join(filter(_exists, self.others)),
            # pip takes the best version across all its indexes.
            "UV_INDEX_STRATEGY": "unsafe-best-match",
            "UV_FIND_LINKS": ",".join(
                each if "://" in each else os.path.abspath(each) for each in links
            ),
            "UV_CONSTRAINT": " ".join(filter(os.path.isfile, self.listed("constraint"))),
            "UV_INSECURE_HOST": " ".join(self.listed("trusted-host")),
            "UV_PRERELEASE": "allow" if self.is_set("pre") else None,
            "UV_KEYRING_PROVIDER": "subprocess" if has_keyring else "",
            "SSL_CERT_FILE": self.certificates,
            # pip also trusts the system's certificates, as a company's proxy needs.
            "UV_SYSTEM_CERTS": "1" if any(map(os.path.isfile, _SYSTEM_STORES)) else "",
            "SSL_CLIENT_CERT": self.pip.get("client-cert"),
            "ALL_PROXY": self.pip.get("proxy"),
        }
        return {name: value for name, value in found.items() if value}

    def variables_for_pip(self) -> dict[str, str]:
        """It takes the login for an address from the index that lies nearest to it."""
        found = {"PIP_EXTRA_INDEX_URL": " ".join(self.addresses), "PIP_NO_INDEX": "0"}
        if not self.certificates:
            found["PIP_CERT"] = os.environ.get("SSL_CERT_FILE", "")
        # These are about installing, and would refuse a wheel that is only to be read.
        found |= {"PIP_CONSTRAINT": os.devnull, "PIP_REQUIRE_VIRTUALENV": "0", "PIP_QUIET": "0"}
        return {name: value for name, value in found.items() if value} | {"PIP_REQUIRE_HASHES": "0"}


def _exists(url: str) -> bool:
    """pip passes over a folder that is missing."""
    return not url.startswith("file:///") or os.path.exists(url.removeprefix("file://"))


def _pip_settings() -> dict[str, str]:
    done = subprocess.run(
        [*PIP, "config", "list"], capture_output=True, text=True, errors="replace"
    )
    settings = {}
    for section in _SECTIONS:
        for line in done.stdout.splitlines():
            key, _, value = line.partition("=")
            if key.startswith(f"{section}."):
                with suppress(ValueError, SyntaxError):
                    settings[key.removeprefix(f"{section}.")] = str(ast.literal_eval(value))
    return settings


def _of_uv() -> Iterator[tuple[str, bool]]:
    """Each address, and whether it takes the public index's place."""
    for name in (*_UV_MAIN, *_UV_OTHERS):
        for word in os.environ.get(name, "").split():
            label, _, url = word.partition("=") if "=" in word.partition("/")[0] else ("", "", word)
            yield _with_login(url, label), name in _UV_MAIN
    for settings in _uv_settings():
        with suppress(AttributeError, LookupError, TypeError):
            for each in settings.get("index", ()):
                yield _with_login(each["url"], each.get("name", "")), bool(each.get("default"))
            for table in (settings, settings.get("pip", {})):
                yield from ((table[key], True) for key in ("index-url",) if key in table)
                yield from ((url, False) for url in table.get("extra-index-url", ()))


def _with_login(url: str, name: str) -> str:
    start = f"UV_INDEX_{name.upper().replace('-', '_')}"
    user, password = (os.environ.get(f"{start}_{each}", "") for each in ("USERNAME", "PASSWORD"))
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    return url.replace("://", f"://{login}", 1)


def _uv_settings() -> Iterator[dict[str, Any]]:
    own = Path(os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config")
    folders = (Path.cwd(), *Path.cwd().parents, own.expanduser() / "uv", Path("/etc/uv"))
    paths = [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")]
    if named := os.environ.get("UV_CONFIG_FILE"):
        paths = [Path(named)]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        paths = []
    for path in paths:
        with suppress(OSError, ValueError, LookupError, TypeError):
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            yield document["tool"]["uv"] if path.name == "pyproject.toml" else document
