"""Which packages an installer may build from source, and which it must."""

from collections.abc import Iterable

from packaging.utils import canonicalize_name

_ALL, _NONE = ":all:", ":none:"


class Building:
    """By pip's `no-binary`, `only-binary` and `prefer-binary`, of which a later one wins."""

    def __init__(self, settings: Iterable[tuple[str, str]]) -> None:
        self._prefers_wheels = False
        self._setting_for: dict[str, str] = {}
        for setting, names in settings:
            if setting == "prefer-binary":
                self._prefers_wheels = True
            else:
                for name in names.split(","):
                    self._enter(setting, name)

    def _enter(self, setting: str, name: str) -> None:
        if name == _ALL:
            self._setting_for = {_ALL: setting}
        elif name == _NONE:
            self._setting_for = {
                n: each for n, each in self._setting_for.items() if each != setting
            }
        else:
            self._setting_for[canonicalize_name(name)] = setting

    def _setting(self, name: str) -> str | None:
        return self._setting_for.get(name) or self._setting_for.get(_ALL)

    def is_forced(self, name: str) -> bool:
        return self._setting(name) == "no-binary"

    def is_avoided(self, name: str) -> bool:
        """Whether an older release with a wheel comes before a newer one without."""
        return self._prefers_wheels or self._setting(name) == "only-binary"
