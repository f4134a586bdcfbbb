"""The optional parts of an installation."""

from importlib.util import find_spec

from gpuobj.model.errors import NotFoundError


def how_to_install(extra: str) -> str:
    return f'in a clone of gpuobj, run: pip install ".[{extra}]"'


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise NotFoundError(f"this needs the {extra} extra; {how_to_install(extra)}")
