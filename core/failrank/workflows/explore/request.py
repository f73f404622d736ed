"""What a map is asked for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MapRequest:
    method: str  # one of `projection.layout.METHODS`
