"""Which tab may show which image, so that no two labelers get the same one."""

import threading
import time
from collections.abc import Hashable, Iterable

# A tab asks again this often, and its leases lapse if it has been silent for the longer time.
HEARTBEAT_SECONDS = 4
LEASE_SECONDS = 15
# What a tab no longer lists may still be in a reply that is on its way.
_LINGER_SECONDS = 2


class Leases:
    """Hold `lock` from asking what is taken until renewing, or two tabs could choose the same."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._expiries: dict[str, dict[Hashable, float]] = {}

    def taken(self, tab: str) -> tuple[set[Hashable], int]:
        """What the other tabs hold, and how many of them there are."""
        now = time.monotonic()
        live = {holder: {k: t for k, t in held.items() if t > now} for holder, held in self._expiries.items()}
        self._expiries = {holder: held for holder, held in live.items() if held}
        others = [held for holder, held in self._expiries.items() if holder != tab]
        return {key for held in others for key in held}, len(others)

    def renew(self, tab: str, keys: Iterable[Hashable]) -> None:
        now = time.monotonic()
        lapsing = {key: min(expiry, now + _LINGER_SECONDS) for key, expiry in self._expiries.get(tab, {}).items()}
        # The last key marks the tab as present, also while there is nothing left for it.
        self._expiries[tab] = lapsing | dict.fromkeys([*keys, ("tab", tab)], now + LEASE_SECONDS)
