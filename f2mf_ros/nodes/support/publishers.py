"""Noticing a second publisher on a topic that must have one, since frames of two cameras must never be mixed."""

import time
from collections.abc import Sequence
from typing import Any

from f2mf_ros.frame import NS_PER_S
from f2mf_ros.runtime.stamps import MAX_GAP_NS

GAP_S = MAX_GAP_NS / NS_PER_S
HOLD_OFF_S = GAP_S + 0.1  # a gap, even if the stamps jitter
PROCESS_BYTES = 12  # of a publisher's id, which name its DDS participant


def _node_of(publisher: Any) -> str:
    return f"{publisher.node_namespace.rstrip('/')}/{publisher.node_name}"


class Publishers:
    """Humble does not say who sent a message, so this goes by the graph.

    A driver that was killed stays in the graph for up to 20 s. It is taken for dead if the topic had fallen silent
    when another process came with a node of the same name.
    """

    def __init__(self) -> None:
        self.live: list[Any] = []
        self._silent_before: dict[bytes, set[bytes]] = {}  # by publisher: the others that were silent when it came
        self._last_message: float | None = None
        self._last_conflict = -float("inf")

    def update(self, publishers: Sequence[Any]) -> None:
        """Takes the topic's TopicEndpointInfos."""
        now, by_id = time.monotonic(), {bytes(publisher.endpoint_gid): publisher for publisher in publishers}
        silent = self._last_message is not None and now - self._last_message > GAP_S
        known = self._silent_before
        self._silent_before = {id: known.get(id, set(known) if silent else set()) for id in by_id}
        dead = {
            old
            for new, earlier in self._silent_before.items()
            for old in earlier & by_id.keys()
            if old[:PROCESS_BYTES] != new[:PROCESS_BYTES] and _may_be_same_node(by_id[old], by_id[new])
        }
        self.live = [publisher for id, publisher in by_id.items() if id not in dead]
        if len(self.live) > 1:
            self._last_conflict = now

    @property
    def known(self) -> int:
        return len(self._silent_before)

    @property
    def names(self) -> list[str]:
        return sorted(map(_node_of, self.live))

    def admit(self) -> bool:
        """Call for each message. After a conflict it refuses them for HOLD_OFF_S, so that the stamps show a gap."""
        self._last_message = time.monotonic()
        return len(self.live) < 2 and self._last_message - self._last_conflict > HOLD_OFF_S


def _may_be_same_node(old: Any, new: Any) -> bool:
    """The name of a publisher's node becomes known a little later than the publisher."""
    return _node_of(old) == _node_of(new) or "UNKNOWN" in old.node_name + new.node_name
