"""`doctor`: reads the records of an installation, and judges it package by package."""

from __future__ import annotations

import os
from typing import Annotated, Unpack, cast

from gpuobj.analysis.doctor.answer import DoctorAnswer
from gpuobj.analysis.doctor.judging import Asked, judge
from gpuobj.analysis.doctor.place import Place, is_to_install, place_of
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import Input, Inputs, as_list
from gpuobj.gpus.software import Software
from gpuobj.inventory.keywords import GPU_NAMES, Driver, ForwardCompat, Ignore, Rocm
from gpuobj.model.errors import RequestError
from gpuobj.model.options import Option, Words, as_words
from gpuobj.remote.addresses import IMAGE_SCHEME, PLATFORM_MARK
from gpuobj.system.files import Roots

OwnGpus = Annotated[
    Words | None, Option(f"The GPUs, {GPU_NAMES}. By default, this computer's.", "NAME")
]
PythonVersion = Annotated[
    str | None, Option("Choose wheels for this Python, such as 3.12.", "VERSION", writes=True)
]
PlatformName = Annotated[
    str | None,
    Option(
        "Choose wheels or an image for this, such as linux/arm64 or win_amd64.", "NAME", writes=True
    ),
]
UseCache = Annotated[
    bool, Option("Keep what was read of each file in the user's cache folder.", writes=True)
]


def doctor(
    inputs: Inputs | None = None,
    *,
    gpus: OwnGpus = None,
    driver: Driver = None,
    rocm: Rocm = None,
    forward_compat: ForwardCompat = False,
    python: Annotated[
        str | None, Option("Examine what this Python would import. It is not run.", "EXE")
    ] = None,
    install: Annotated[
        Words,
        Option("Judge what installing this would give.", "SPEC", splits=False, writes=True),
    ] = (),
    requirements: Annotated[
        Words, Option("Likewise for a file of requirements.", "FILE", splits=False, writes=True)
    ] = (),
    python_version: PythonVersion = None,
    platform: PlatformName = None,
    package: Annotated[
        str | None,
        Option("Explain only this package, with the GPUs and drivers that it supports.", "NAME"),
    ] = None,
    depth: Annotated[
        int | None,
        Option(
            "Group files of no package by this many folders, as 2 does for name/version/lib.", "N"
        ),
    ] = None,
    ignore: Ignore = (),
    cache: UseCache = True,
    **options: Unpack[ReadOptions],
) -> DoctorAnswer:
    """Whether each package in `inputs` loads and works on each of `gpus`, and what mends it.

    By default, the active environment, else `.venv`, else the `python` on the PATH is examined, for
    this computer's GPUs and driver. Files of no package are grouped by their folder or, with
    `depth`, by that many folders below the input. An index may take the place of the inputs.
    Nothing is imported or run. `install`, `requirements`, a lock file and an address download.
    """
    if depth is not None and not 0 <= depth <= 1000:
        raise RequestError(f"the depth is a number of folders from 0 to 1000, not {depth}")
    software = Software.of(driver, rocm, forward_compat=forward_compat)
    specs, files = as_words(install), as_words(requirements)
    given = [] if inputs is None else as_list(inputs)
    locks = [os.fspath(cast(str, each)) for each in given if is_to_install(each)]
    others = [_for_platform(each, platform) for each in given if not is_to_install(each)]
    installs = bool(specs or files or locks)
    place = Place([], [])
    if others or python or not installs:
        named = others if others or (inputs is not None and not installs) else None
        place = place_of(named, python, Roots(options.get("roots")))
    asked = Asked.of(gpus, software, package=package, depth=depth, ignore=ignore)
    plan = None
    if installs:
        from gpuobj.analysis.doctor.plan import plan_install, wheel_reader

        version = python_version or next((each.python.version for each in place.interpreters), None)
        reader = wheel_reader(version, platform, options, cache=cache)
        plan = plan_install(reader, specs, files, locks, place)
    elif python_version or (platform and others == given):
        raise RequestError("a Python version or a platform goes with something to install or pull")
    return judge(place, plan, asked, options, cache=cache)


def _for_platform(given: Input, platform: str | None) -> Input:
    if platform and isinstance(given, str) and given.startswith(IMAGE_SCHEME):
        return f"{given}{PLATFORM_MARK}{platform}"
    return given
