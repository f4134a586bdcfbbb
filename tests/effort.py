"""A developer's run has every test, but saves time where CI does not."""

import os

THOROUGH = bool(os.environ.get("GPUOBJ_THOROUGH"))


def cases(most):
    """How many inputs a test generates."""
    return most if THOROUGH else most // 4
