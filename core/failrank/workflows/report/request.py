"""What a report is asked for."""

from dataclasses import dataclass
from pathlib import Path

from failrank.errors import FailrankError


@dataclass(frozen=True)
class ReportRequest:
    html: str | None = None  # a file to write it to as well
    state: str = ""  # the project's `report_state` when a page asked

    def __post_init__(self) -> None:
        if self.html and Path(self.html).suffix.lower() not in (".html", ".htm"):
            raise FailrankError("the name must end in .html", path=Path(self.html))
