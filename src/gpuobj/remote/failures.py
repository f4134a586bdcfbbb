"""Turns a client's complaint into an error that shows no login."""

import re

from gpuobj.model.errors import AccessDeniedError, GpuobjError, NotFoundError
from gpuobj.remote.addresses import without_secrets

_REFUSED = re.compile(r"\b40[13]\b|[Uu]nauthorized|Forbidden|authentication|credentials")
_LONGEST_COMPLAINT = 600


def network_error(what: str, complaint: str) -> GpuobjError:
    text = without_secrets(" ".join(complaint.split()))
    if len(text) > _LONGEST_COMPLAINT:
        text = f"{text[: _LONGEST_COMPLAINT // 2]} … {text[-_LONGEST_COMPLAINT // 2 :]}"
    if _REFUSED.search(text):
        return AccessDeniedError(f"{what}, because the login was refused or is missing: {text}")
    return NotFoundError(f"{what}: {text}")
