"""A view of the pool on one of its maps."""

from dataclasses import dataclass, field

import numpy as np

from failrank.projection.layout import layout_mark
from failrank.projection.window import Window
from failrank.records import Floats, Ints
from failrank.workflows.explore.filtering import rows_on_map
from failrank.workflows.explore.map_colouring import ColourMemory
from failrank.workflows.explore.map_drawing import MapDrawing, draw_map
from failrank.workflows.explore.request import View
from failrank.workspace_parts.exploring import ExploringPart

_MAX_MARKED = 2000


@dataclass(frozen=True)
class Layout:
    method: str
    positions: Floats
    colours: ColourMemory = field(default_factory=dict)

    @property
    def name(self) -> str:
        """A lasso names its layout by this. The checksum keeps it from holding other images after a new layout."""
        return f"{self.method}.{layout_mark(self.positions)}"


class MapViewPart(ExploringPart):
    _colours: dict[str, ColourMemory] | None = None

    def layout(self, *wanted: str) -> Layout:
        """Return the first of these layouts that is there, or else the best that is. It starts no job."""
        found = ((name, self.layout_positions(name)) for name in wanted)
        there = ((name.partition(".")[0], positions) for name, positions in found if positions is not None)
        method, positions = next(there, None) or self.any_map()
        self._colours = self._colours or {}
        return Layout(method, positions, self._colours.setdefault(f"{method}.{layout_mark(positions)}", {}))

    def map_drawing(self, layout: Layout, view: View, colour: str, window: Window) -> MapDrawing:
        return draw_map(self.columns(), layout.positions, view, self.view_mask, colour, window, layout.colours)

    def map_marks(self, layout: Layout, rows: Ints, window: Window) -> Floats:
        """Return the positions of those rows that are on the map, or of a sample of them."""
        marked = np.zeros(len(layout.positions), dtype=bool)
        marked[rows[rows < len(marked)]] = True
        marked &= rows_on_map(self.columns())
        return layout.positions[window.sample(layout.positions, [marked], _MAX_MARKED)]
