"""Which installer looks after a package, where the evidence settles that."""

import os
from collections.abc import Sequence

from gpuobj.analysis.doctor.environment import Environment
from gpuobj.analysis.doctor.package import Package
from gpuobj.gpus.libraries import is_vendors_package
from gpuobj.packages.commands import Installer
from gpuobj.packages.conda_record import channel_in
from gpuobj.packages.notes import CONDA
from gpuobj.system.files import read_text


def installer_of(
    package: Package, environment: Environment, replacing: Sequence[Package] = ()
) -> Installer | None:
    """conda keeps to the channels of the packages that it is `replacing`, then to this one's."""
    if (tool := _tool_of(package, environment)) is None:
        return None
    if tool == CONDA:
        return _conda([*replacing, package], environment)
    if not environment.is_here:
        return Installer(tool)
    if environment.executable is None:
        return None
    # A leading dash or a bare name would be taken for something else.
    python = os.path.abspath(environment.executable)
    return Installer(tool, python=python, has_pip=environment.has_package("pip"))


def folder_installer(package: Package, environment: Environment) -> Installer | None:
    """For what `--target` has filled. pip cannot add to a folder that a vendor's packages share."""
    tool, home = _tool_of(package, environment), environment.home
    if tool is None or tool == CONDA or not environment.is_here:
        return None
    is_shared = any(is_vendors_package(each.name) for each in environment.packages)
    if is_shared or package.distributions[0].root != home:
        return None
    return Installer(tool, target=f"./{home}" if str(home).startswith("-") else str(home))


def reinstall_command(package: Package, environment: Environment) -> str | None:
    installer = installer_of(package, environment)
    return installer.reinstall(package.distributions[0]) if installer else None


def _tool_of(package: Package, environment: Environment) -> str | None:
    if not (package.distributions and environment.is_whole and environment.home):
        return None
    first = package.distributions[0]
    if first.is_conda:
        return CONDA
    tool = first.installer or "pip"
    return tool if tool in ("pip", "uv") else None


def _conda(packages: Sequence[Package], environment: Environment) -> Installer | None:
    """The channel is in a package's record, which can be opened again only on this computer."""
    if not environment.is_here:
        return None
    records = (str(each.distributions[0].metadata) for each in packages)
    channels = [channel_in(read_text(each, environment.roots)) for each in records]
    prefix = os.path.abspath(str(environment.home))
    return Installer(CONDA, prefix, channels=tuple(dict.fromkeys(filter(None, channels))))
