"""The attributes of ONNX's three tree operators, as an Ensemble."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from failrank.certification.trees.ensemble import Ensemble, Unsupported, parents_first, rounding_of, worst_rounding
from failrank.certification.trees.grid import Grid

MAX_VOTES = 50_000_000

# In the order of the numbers that TreeEnsemble gives them.
_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

_Node = tuple[str, int, float, int, int]  # mode, feature, threshold, child if true, child if false
_LEAF: _Node = ("LEAF", -1, 0.0, 0, 0)


@dataclass(frozen=True)
class _Listing:
    nodes: list[_Node]
    roots: list[int]
    votes: list[tuple[int, int, float]]  # node, output, weight
    outputs: int
    aggregate: str
    transform: str


def readings(operator: str, attributes: dict[str, Any], grid: Grid) -> list[Ensemble]:
    """What the node may mean. ONNX leaves open how one score becomes two classes' outputs, so there can be several."""
    _check_numbers(attributes)
    listing = _by_position(attributes) if operator == "TreeEnsemble" else _by_id(operator, attributes)
    if listing.transform not in _TRANSFORMS[:3]:
        raise Unsupported(f"the post-transform {listing.transform} is not supported")
    if listing.aggregate not in _AGGREGATES:
        raise Unsupported(f"the aggregate function {listing.aggregate} is not supported")
    base = np.array(attributes.get("base_values", []), dtype=np.float64)
    voted_for = {output for _, output, _ in listing.votes}
    if operator != "TreeEnsembleClassifier" or listing.outputs != 2 or len(voted_for) != 1:
        plain = _ensemble(listing, np.pad(base, (0, listing.outputs - len(base))), grid)
        # Some releases of ONNX Runtime ignore the transform of a single output.
        return [plain, replace(plain, transform="NONE")] if listing.outputs == 1 else [plain]
    mirrored = [(node, side, weight if side else -weight) for node, _, weight in listing.votes for side in (0, 1)]
    found = []
    for offset in dict.fromkeys(base.tolist() or [0.0]):
        for whole in (0, 1):
            sides = np.array([whole - offset, offset])
            ensemble = _ensemble(replace(listing, votes=mirrored), sides, grid, abs(offset) + np.array([whole, 0]))
            found += [ensemble, replace(ensemble, transform="NONE")]
    return found


def _check_numbers(attributes: dict[str, Any]) -> None:
    """A number outside its range would be read as another: a negative place counts from the end of a list."""
    limits: dict[str, float] = dict.fromkeys(("target_ids", "class_ids", "leaf_targetids"), np.inf)
    if "tree_roots" in attributes:
        limits |= dict.fromkeys(("nodes_truenodeids", "nodes_falsenodeids"), np.inf)
        limits |= dict.fromkeys(("nodes_trueleafs", "nodes_falseleafs"), 2)
        limits["tree_roots"] = len(attributes["nodes_modes"])
        limits["nodes_modes"] = len(_MODES)
        limits["aggregate_function"] = len(_AGGREGATES)
        limits["post_transform"] = len(_TRANSFORMS)
    for name, limit in limits.items():
        numbers = np.ravel(attributes.get(name, []))
        if len(outside := numbers[(numbers < 0) | (numbers >= limit)]):
            raise Unsupported(f"the value {outside[0]} of {name} is not supported")


def _by_id(operator: str, attributes: dict[str, Any]) -> _Listing:
    tree_ids = attributes["nodes_treeids"]
    position = {key: index for index, key in enumerate(zip(tree_ids, attributes["nodes_nodeids"], strict=True))}
    columns = [attributes[f"nodes_{name}"] for name in ("modes", "featureids", "values", "truenodeids", "falsenodeids")]
    nodes = [
        _LEAF if mode == "LEAF" else (mode, feature, threshold, position[tree, if_true], position[tree, if_false])
        for tree, mode, feature, threshold, if_true, if_false in zip(tree_ids, *columns, strict=True)
    ]
    roots = [index for index, tree in enumerate(tree_ids) if index == 0 or tree != tree_ids[index - 1]]
    if operator == "TreeEnsembleClassifier":
        prefix = "class"
        outputs = len(attributes.get("classlabels_int64s") or attributes["classlabels_strings"])
    else:
        prefix = "target"
        outputs = attributes["n_targets"]
    columns = [attributes[f"{prefix}_{name}"] for name in ("treeids", "nodeids", "ids", "weights")]
    votes = [(position[tree, node], output, weight) for tree, node, output, weight in zip(*columns, strict=True)]
    aggregate = attributes.get("aggregate_function", "SUM")
    transform = attributes.get("post_transform", "NONE")
    return _Listing(nodes, roots, votes, outputs, aggregate, transform)


def _by_position(attributes: dict[str, Any]) -> _Listing:
    """Leaves are listed apart, and here follow the branches. A test for membership becomes a chain of equalities."""
    branches = len(attributes["nodes_modes"])
    leaves = list(zip(attributes["leaf_targetids"], attributes["leaf_weights"], strict=True))
    nodes = [_LEAF] * (branches + len(leaves))
    members = iter(attributes.get("membership_values", []))
    for index, number in enumerate(attributes["nodes_modes"]):
        mode = _MODES[number]
        feature = attributes["nodes_featureids"][index]
        threshold = attributes["nodes_splits"][index]
        if_true, if_false = (
            attributes[f"nodes_{side}nodeids"][index] + branches * attributes[f"nodes_{side}leafs"][index]
            for side in ("true", "false")
        )
        if mode == "BRANCH_MEMBER":
            mode = "BRANCH_EQ"
            threshold = next(members, np.nan)
            while not np.isnan(threshold) and not np.isnan(member := next(members, np.nan)):
                nodes.append((mode, feature, member, if_true, if_false))
                if_false = len(nodes) - 1
        nodes[index] = mode, feature, threshold, if_true, if_false
    votes = [(branches + index, output, weight) for index, (output, weight) in enumerate(leaves)]
    aggregate = _AGGREGATES[attributes.get("aggregate_function", 1)]
    transform = _TRANSFORMS[attributes.get("post_transform", 0)]
    return _Listing(nodes, attributes["tree_roots"], votes, attributes["n_targets"], aggregate, transform)


def _ensemble(listing: _Listing, base: Any, grid: Grid, base_size: Any = None) -> Ensemble:
    if len(listing.nodes) * listing.outputs > MAX_VOTES:
        raise Unsupported(f"its nodes times its outputs are more than the limit of {MAX_VOTES:,}")
    mode, feature, threshold, if_true, if_false = (np.array(column) for column in zip(*listing.nodes, strict=True))
    if unknown := set(mode.tolist()) - {"LEAF", *_MODES[:6]}:
        raise Unsupported(f"the node mode {min(unknown)} is not supported")
    if np.isnan(threshold).any() or (feature[mode != "LEAF"] < 0).any():
        raise Unsupported("a branch has a threshold that is not a number, or a negative feature")
    rank = grid.nearest(threshold)
    low = np.where(np.isin(mode, ["BRANCH_EQ", "BRANCH_NEQ"]), rank, -grid.last - 2)
    high = rank - np.isin(mode, ["BRANCH_LT", "BRANCH_GTE"])
    is_negated = np.isin(mode, ["BRANCH_GT", "BRANCH_GTE", "BRANCH_NEQ"])
    inside = np.where(is_negated, if_false, if_true)
    outside = np.where(is_negated, if_true, if_false)
    links = feature.tolist(), inside.tolist(), outside.tolist()
    trees = [parents_first(root, *links) for root in listing.roots]

    node, output, weight = (np.array(column) for column in zip(*listing.votes, strict=True))
    if not (np.isfinite(weight).all() and np.isfinite(base).all()):
        raise Unsupported("a leaf or a base value is not finite")
    if len(np.unique(node * listing.outputs + output)) < len(node):
        raise Unsupported("a leaf has two weights for one output")
    aggregate = listing.aggregate
    votes = np.full(
        (len(mode), listing.outputs), {"SUM": 0.0, "AVERAGE": 0.0, "MIN": np.inf, "MAX": -np.inf}[aggregate]
    )
    votes[node, output] = weight
    base_size = np.abs(base) if base_size is None else base_size
    rounding = rounding_of(votes, trees, base_size, 1 if aggregate in ("MIN", "MAX") else len(trees))
    if aggregate == "AVERAGE":
        votes = votes / len(trees)
        aggregate = "SUM"
        rounding = worst_rounding(len(trees))
    always_votes = [np.isfinite(votes[tree][feature[tree] < 0]).all(axis=0) for tree in trees]
    if not np.any(always_votes, axis=0).all():
        raise Unsupported(f"under {aggregate}, each output needs a tree whose every leaf has a weight for it")
    return Ensemble(
        grid, trees, feature, low, high, inside, outside, votes, base, aggregate, listing.transform, base_size, rounding
    )
