"""The registry lists every selector, built in or a user's, by family and by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast, get_args

from failrank.errors import FailrankError
from failrank.ranking import (
    certified,
    coverage,
    disagreement,
    diversity,
    dropout,
    mutation,
    surprise,
    uncertainty,
    unfamiliar,
)
from failrank.ranking.plugins import Plugins
from failrank.ranking.selector import OnDemandSignal, Selector, SelectorClass
from failrank.ranking.teach import Teach
from failrank.ranking.testrank import TestRank
from failrank.ranking.testrank_paper import ContextualTestRank, ExactTestRank, PaperTestRank
from failrank.ranking.true_class import FailRank
from failrank.records import REVIEW, SHEET

Registered = TypeVar("Registered", bound=Selector[Any])


class _NotChosen(str):
    """It equals the default selector's name, and `is` tells it from that name given on purpose."""


DEFAULT_SELECTOR = FailRank.name
# The default of the `selector` that users give. It stands for `teach` while no model is in use.
PROJECT_DEFAULT = _NotChosen(DEFAULT_SELECTOR)
_BUILT_IN_FAMILIES: dict[str, tuple[SelectorClass, ...]] = {
    "Look-alikes": (FailRank, TestRank, PaperTestRank, ContextualTestRank, ExactTestRank),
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
    "Mutants": (mutation.Mutation,),
    "Surprise": (surprise.LSA, surprise.DSA, surprise.Silhouette, unfamiliar.Unfamiliar),
    "Coverage": (coverage.NC, coverage.ANC, coverage.KMNC, coverage.NBC, coverage.SNAC),
    "Other models": (disagreement.Disagreement,),
    "Proofs": (certified.CertifiedRadius,),
    "Retraining": (Teach, diversity.BADGE, diversity.KCenter),
    "Baseline": (uncertainty.Random,),
}
# The Label page's goals, each with the selector that measured best for it.
GOALS = {"Find failures": DEFAULT_SELECTOR, "Improve the model": uncertainty.Margin.name}
BUILT_IN = {kind.name: kind for family in _BUILT_IN_FAMILIES.values() for kind in family}
_PLUGIN_FAMILY = "Plug-ins"

# The label log stores REVIEW and SHEET in the place of a selector's name.
_plugins = Plugins(reserved={*BUILT_IN, "all", REVIEW, SHEET})


class _Selectors(Mapping[str, SelectorClass]):
    """This live view has every selector by name. Looking up a built-in one imports no plug-in."""

    def __getitem__(self, name: str) -> SelectorClass:
        return BUILT_IN[name] if name in BUILT_IN else _plugins.selectors()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(BUILT_IN | _plugins.selectors())

    def __len__(self) -> int:
        return len(BUILT_IN | _plugins.selectors())


class _Families(Mapping[str, tuple[SelectorClass, ...]]):
    """This live view has every selector by family. The users' come last, if there are any."""

    def _current(self) -> dict[str, tuple[SelectorClass, ...]]:
        own = tuple(_plugins.selectors().values())
        return _BUILT_IN_FAMILIES | {_PLUGIN_FAMILY: own} if own else _BUILT_IN_FAMILIES

    def __getitem__(self, family: str) -> tuple[SelectorClass, ...]:
        return self._current()[family]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())


SELECTORS = _Selectors()
FAMILIES = _Families()


def register_selector(selector: type[Registered]) -> type[Registered]:
    """Make a selector available by its name, in this process. This works as a class decorator.

    The app and the command line are other processes. They find a selector through an entry point of the group
    `failrank.selectors` in an installed package, which needs no call of this function.

    Args:
        selector: A subclass of `Selector`. It replaces one of the same name from the same module, so a notebook's
            cell can run again.

    Returns:
        The class, unchanged.

    Raises:
        FailrankError: It is no subclass of `Selector`, it lacks `scores`, an attribute is missing or not as `Selector`
            describes it, or its name belongs to failrank or to a selector from another module.
    """
    _plugins.register(selector)
    return selector


def selector_named(name: str) -> SelectorClass:
    if not isinstance(name, str) or name not in SELECTORS:
        raise FailrankError(f"unknown selector {name!r}: choose from {', '.join(SELECTORS)}")
    return SELECTORS[name]


def selector_names(given: Any) -> list[str]:
    """Return a user's one name, or several, as a list without repeats. Commas separate names too."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    names = [name for each in names for name in (filter(None, each.split(",")) if isinstance(each, str) else [each])]
    return names if names == ["all"] else list(dict.fromkeys(selector_named(name).name for name in names))


def on_demand_needs(name: str) -> list[OnDemandSignal]:
    return [cast(OnDemandSignal, signal) for signal in selector_named(name).needs if signal in get_args(OnDemandSignal)]
