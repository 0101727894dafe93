"""Names engines, so that a trial can find its own and the driver can start one that is missing."""

from typing import NamedTuple


class EngineAddress(NamedTuple):
    run: str  # sets this run's engines apart from any others on the cluster
    node: str
    gpu: str | None  # None on the CPU
    index_on_node: int = 0  # a node's cores are shared among several engines
    solo: bool = False  # takes one trial at a time: for those that may be what crashed an engine

    @property
    def name(self) -> str:
        return "raysweep/" + "/".join(map(str, self))
