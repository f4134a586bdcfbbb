"""Read the GPU code inside binaries without running them.

The names in `__all__` are the public interface; every module below this one is private.
They are imported on first use, which keeps the command line and the workers quick to start.
"""

from importlib import import_module

__version__ = "0.1.0"

# Importing `typing` here would widen the moment in which Ctrl-C prints a traceback.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from gpuobj._api import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        api = None if name.startswith("_") and name != "__all__" else import_module("gpuobj._api")
        if api is None or (name != "__all__" and name not in api.__all__):
            raise AttributeError(f"module 'gpuobj' has no attribute {name!r}")
        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*import_module("gpuobj._api").__all__, "__version__"]
