"""From what is to be installed to the wheels that this would bring."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from gpuobj.analysis.doctor.place import NEW_ENVIRONMENT, Place, folder_path
from gpuobj.analysis.doctor.planned import WheelReader
from gpuobj.engine.request import ReadOptions
from gpuobj.inventory.summaries import InputSummary
from gpuobj.model.errors import GpuobjError, RequestError, UnsupportedError
from gpuobj.model.wording import listed
from gpuobj.packages.import_path import own_site
from gpuobj.packages.interpreters import usual_python
from gpuobj.remote.addresses import is_address
from gpuobj.remote.platforms import InstallTarget
from gpuobj.remote.requirement_files import requirements_in
from gpuobj.remote.resolving import Resolution, Resolver
from gpuobj.remote.wheels import Wheel
from gpuobj.system.files import Roots


class Planned(NamedTuple):
    wheels: list[InputSummary]
    site: str
    """The folder that they would be installed into."""
    not_judged: dict[str, str]
    downloaded_bytes: int
    is_for_this_computer: bool


def wheel_reader(
    version: str | None, platform: str | None, options: ReadOptions, *, cache: bool
) -> WheelReader:
    """By default for the Python that this shell would start."""
    roots = Roots(options.get("roots"))
    roots.require_network()
    if version is None:
        with suppress(GpuobjError):
            version = usual_python(roots).version
    return WheelReader(Resolver(InstallTarget.of(version, platform)), options, cache=cache)


def planned(reader: WheelReader, found: Resolution, site: str | None = None) -> Planned:
    target = reader.resolver.target
    site = site or f"{NEW_ENVIRONMENT}/lib/python{target.version}/site-packages"
    wheels = reader.summaries(list(dict.fromkeys(found.wheels)))
    return Planned(wheels, site, found.not_judged, reader.meter.done, target.platform is None)


def plan_install(
    reader: WheelReader,
    specs: Sequence[str],
    files: Sequence[str],
    locks_and_addresses: Sequence[str],
    place: Place,
) -> Planned:
    if len(place.interpreters) > 1:
        raise RequestError("an install goes into one environment; name only that")
    resolver, into = reader.resolver, next(iter(place.interpreters), None)
    addresses = [each for each in locks_and_addresses if is_address(each)]
    wheels = [Wheel.at(each) for each in addresses]
    parts = [resolver.locked(each) for each in locks_and_addresses if each not in addresses]
    if specs or files or addresses:
        # The wheels' own metadata says what else they need.
        named = (f"{parse_wheel_filename(each.file_name)[0]} @ {each.address}" for each in wheels)
        sites = [each.path for each in into.folders] if into else []
        parts.append(resolver.resolve(requirements_in([*specs, *named], files), sites))
    given = {each.file_name: each for each in wheels}
    found = Resolution(
        [_with_hash(each, given.get(each.file_name)) for part in parts for each in part.wheels],
        {name: why for part in parts for name, why in part.not_judged.items()},
    )
    if found.not_judged and not found.wheels:
        reasons = listed(f"{name} {why}" for name, why in found.not_judged.items())
        raise UnsupportedError(f"nothing can be judged: {reasons}")
    return planned(reader, found, str(folder_path(own_site(into.python))) if into else None)


def _with_hash(resolved: Wheel, given: Wheel | None) -> Wheel:
    """The address as it was given keeps its login, and the hash in it is the one to check."""
    return given._replace(sha256=given.sha256 or resolved.sha256) if given else resolved
