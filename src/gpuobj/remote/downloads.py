"""A wheel's or an image's address as a path, for as long as it is needed."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from gpuobj.model.errors import naming
from gpuobj.model.limits import Limits
from gpuobj.remote.addresses import IMAGE_SCHEME, shared_downloads, shown_address
from gpuobj.remote.indexes import Indexes
from gpuobj.remote.meter import DownloadMeter
from gpuobj.remote.registry import pull
from gpuobj.remote.wheels import Wheel, fetched


@contextmanager
def downloaded(address: str, limits: Limits, report: Callable[[int, int], None]) -> Iterator[str]:
    with ExitStack() as own:
        resources, paths = shared_downloads.get() or (own, {})
        if address not in paths:
            meter = DownloadMeter(limits, report)
            if address.startswith(IMAGE_SCHEME):
                path = resources.enter_context(tempfile.TemporaryDirectory(prefix="gpuobj-"))
                with naming(shown_address(address)):
                    pull(address, path, meter)
            else:
                wheel = Wheel.at(address)
                path = resources.enter_context(fetched(wheel, Indexes.configured(), meter))
            paths[address] = path
        yield paths[address]
