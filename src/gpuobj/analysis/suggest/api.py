"""`suggest`: searches the releases of a package for the newest that works."""

from typing import Unpack

from gpuobj.analysis.doctor.api import OwnGpus, PlatformName, PythonVersion, UseCache
from gpuobj.analysis.doctor.judging import Asked
from gpuobj.analysis.suggest.answer import Suggestion
from gpuobj.engine.request import ReadOptions
from gpuobj.gpus.software import Software
from gpuobj.inventory.keywords import Driver, Rocm


def suggest(
    name: str,
    *,
    gpus: OwnGpus = None,
    driver: Driver = None,
    rocm: Rocm = None,
    python_version: PythonVersion = None,
    platform: PlatformName = None,
    cache: UseCache = True,
    **options: Unpack[ReadOptions],
) -> Suggestion:
    """The newest release of a package that works on all of `gpus`, with its dependencies.

    `name` may have extras and a range, as `jax[cuda12]<0.9` does. This downloads wheels.
    """
    from gpuobj.analysis.doctor.plan import wheel_reader
    from gpuobj.analysis.suggest.search import Search

    asked = Asked.of(gpus, Software.of(driver, rocm))
    reader = wheel_reader(python_version, platform, options, cache=cache)
    return Search(name, reader, asked, options).suggestion()
