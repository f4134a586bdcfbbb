"""Lets a worker that has read whole inputs send a summary of them in place of their nodes."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import Struct

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Plan

Summarise = Callable[[Iterable[Node]], Iterable[Any]]


class Summary(Struct):
    """It travels as the `probed` of a node that has nothing else."""

    values: list[Any]
    tracker: CoverageTracker

    @classmethod
    def of(cls, nodes: list[Node], summarise: Summarise, plan: Plan) -> "Summary":
        tracker = CoverageTracker(plan.request.analysis, scan=plan.scan)
        for node in nodes:
            tracker.observe(node)
        tracker.finish()
        return cls(list(summarise(nodes)), tracker)
