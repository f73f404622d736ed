"""Every selector, by family and by name."""

from collections.abc import Iterable
from typing import Any, cast, get_args

from failrank.errors import FailrankError
from failrank.ranking import certified, coverage, disagreement, diversity, dropout, surprise, testrank, uncertainty
from failrank.ranking.selector import OnDemandSignal, Selector
from failrank.ranking.true_class import FailRank

DEFAULT_SELECTOR = FailRank.name
FAMILIES: dict[str, tuple[type[Selector[Any]], ...]] = {
    "Context": (FailRank, testrank.TestRank, testrank.ContextualTestRank, testrank.ExactTestRank),
    "Uncertainty": (uncertainty.DeepGini, uncertainty.MaxP, uncertainty.Margin, uncertainty.Entropy, uncertainty.MCP),
    "Dropout": (
        dropout.Variance,
        dropout.WeightedVariance,
        dropout.KL,
        dropout.VarianceThenMaxP,
        dropout.KLThenMaxP,
        dropout.MeanEntropy,
        dropout.BALD,
    ),
    "Surprise": (surprise.LSA, surprise.DSA, surprise.Silhouette),
    "Coverage": (coverage.NC, coverage.ANC, coverage.KMNC, coverage.NBC, coverage.SNAC),
    "Other models": (disagreement.Disagreement,),
    "Proofs": (certified.CertifiedRadius,),
    "Retraining": (diversity.BADGE, diversity.KCenter),
    "Baseline": (uncertainty.Random,),
}
# The Label page's goals, each with the selector that measured best for it.
GOALS = {"Find failures": DEFAULT_SELECTOR, "Improve the model": uncertainty.Margin.name}
SELECTORS = {selector.name: selector for family in FAMILIES.values() for selector in family}


def selector_named(name: str) -> type[Selector[Any]]:
    if not isinstance(name, str) or name not in SELECTORS:
        raise FailrankError(f"unknown selector {name!r}: choose from {', '.join(SELECTORS)}")
    return SELECTORS[name]


def selector_names(given: Any) -> list[str]:
    """A user's one name, or several, as a list without repeats. Commas separate names too."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = [name for each in names for name in (filter(None, each.split(",")) if isinstance(each, str) else [each])]
    return names if names == ["all"] else list(dict.fromkeys(selector_named(name).name for name in names))


def on_demand_needs(name: str) -> list[OnDemandSignal]:
    return [cast(OnDemandSignal, signal) for signal in selector_named(name).needs if signal in get_args(OnDemandSignal)]
