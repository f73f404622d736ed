"""A run's neuron coverage and two-way coverage as a table, for the page and the command line."""

from collections.abc import Sequence

from failrank.results import ModelCoverage, Run, SearchCoverage


def coverage_rows(run: Run) -> list[list[str]]:
    """A header, then the shares. There is no row for a run without coverage."""
    figures = run["figures"]
    if "models" in figures:
        rows = (row for model in figures["models"] for row in _model_rows(model))
        return [["Coverage", "Sources", "With cases"], *rows]
    if "norm" in figures or (coverage := figures["coverage"]) is None:
        return []
    return [["Coverage", "Before", "After"], *_search_rows(coverage)]


def _search_rows(coverage: SearchCoverage) -> list[list[str]]:
    rows = [
        _row("Neurons, each source", coverage["per_source"]),
        _row("Neurons, all together", coverage["all_sources"]),
    ]
    if pairs := coverage.get("two_way"):
        rows.append(_row("Two-way, each source", pairs["per_source"]))
        rows.append(_row("Two-way, all together", pairs["all_sources"]))
    return rows


def _model_rows(model: ModelCoverage) -> list[list[str]]:
    rows = [_row(f"Neurons of {model['name']}", [model["sources"], model["with_cases"]])]
    if (before := model.get("two_way_sources")) is not None:
        rows.append(_row(f"Two-way of {model['name']}", [before, model.get("two_way_with_cases")]))
    return rows


def _row(title: str, shares: Sequence[float | None]) -> list[str]:
    return [title, *("hidden" if share is None else f"{share:.1%}" for share in (shares[0], shares[-1]))]
