"""Selectors that a user registers in a script or a notebook."""

import shutil
import sys
import threading
from dataclasses import replace

import numpy as np
import pytest

from app_server import wait_until
from failrank import Answer, FailrankError, Project, Selector, Signals, register_selector
from failrank.ranking import registry
from failrank.ranking.plugins import Plugins
from failrank.ranking.registry import BUILT_IN, FAMILIES, SELECTORS, on_demand_needs, selector_names
from failrank.records import Answers
from plugin_packages import SCRIPT_EXAMPLE, selector_source
from pools import CLASSES
from rankers import answered, every_signal, ranker


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_plugins", Plugins(registry._plugins._reserved))


@pytest.fixture(scope="module")
def signals(pool):
    return every_signal(pool)


@pytest.fixture
def truth(tmp_path, pool):
    path = tmp_path / "truth.csv"
    path.write_text("".join(f"{item},{label}\n" for item, label in pool.true_labels(range(600)).items()))
    return path


def first_class(self, labels, fit):
    return self.signals.probs[:, 0]


def own(**members):
    """Register a selector. A member that is `...` is left out."""
    members = {"name": "own", "summary": "A score of its own", "scores": first_class} | members
    return register_selector(type("Own", (Selector,), {k: v for k, v in members.items() if v is not ...}))


def run_cell(source):
    exec(source, namespace := {"__name__": "__main__"})
    return namespace


def test_the_script_in_the_docs_learns_from_the_labels(project, pool, monkeypatch):
    project.label(pool.true_labels(range(200)))
    monkeypatch.chdir(project.path.rename(project.path.with_name("my-project")).parent)
    queue = run_cell(SCRIPT_EXAMPLE)["queue"]
    wrong = pool.wrong[:200][pool.probs[:200].argmax(axis=1) == 0]  # The blind spot is predicted as the first class.
    assert [(entry.predicted, entry.score) for entry in queue] == [("ant", (wrong.sum() + 1) / (len(wrong) + 2))] * 10


def test_a_registered_selector_is_listed_wherever_the_built_in_ones_are(project):
    assert "own" not in SELECTORS
    assert all(FAMILIES.values())
    kind = own(summary=" Is p_max < 0.5, say? Then: first. ", needs=["dropout", "probabilities", "dropout"])
    assert (kind.__name__, kind.__bases__) == ("Own", (Selector,))
    assert SELECTORS["own"].summary == "Is p_max < 0.5, say? Then: first"
    assert SELECTORS["own"] in FAMILIES["Plug-ins"]
    assert [kind.name for family in FAMILIES.values() for kind in family] == list(SELECTORS)
    assert (selector_names("own,maxp"), on_demand_needs("own")) == (["own", "maxp"], ["dropout"])
    assert project.selectors()["own"] == project.selectors()["bald"] is not None
    assert "own" not in BUILT_IN


def test_a_copy_of_maxp_does_as_maxp_in_replays_and_simulated_rounds(project, truth):
    own(scores=lambda self, labels, fit: 1 - self.signals.probs.max(axis=1).astype(float))
    mine, maxp = project.compare(["own", "maxp"], truth=truth, budget=50)["selectors"]
    assert mine | {"selector": "maxp", "seconds": maxp["seconds"]} == maxp
    mine, maxp = project.simulate(["own", "maxp"], truth=truth, rounds=1, labels=20, seeds=1, steps=5)["selectors"]
    assert mine["loss"] == maxp["loss"]


def test_an_open_project_follows_a_cell_that_runs_again(project, pool):
    for column in (0, 1):
        run_cell(selector_source("own", f"self.signals.probs[:, {column}]", decorated=True))
        assert project.queue(1, "own")[0].item == str(pool.probs[:, column].argmax())


def test_a_selector_is_off_if_any_of_its_needs_cannot_be_met(tmp_path, images, model_file):
    project = Project.create(tmp_path / "p", images, f"{model_file}:load", classes=list("rgb"), encoder="none")
    other = shutil.copy(model_file, tmp_path / "other.py")
    project.add_model(f"{other}:load")
    own(needs=("votes", "surprise"))
    obstacles = project.selectors()
    assert obstacles["disagreement"] is None
    assert obstacles["own"] == obstacles["dsa"] is not None


def test_running_a_cell_again_replaces_the_selector(signals):
    for column in (0, 1):
        run_cell(selector_source("own", f"self.signals.probs[:, {column}]", decorated=True))
        assert np.array_equal(ranker("own", signals).rank(Answers.none(600), 0).scores, signals.probs[:, column])
    with pytest.raises(FailrankError, match="'own' belongs to a selector in the module __main__"):
        own()


@pytest.mark.parametrize(
    ("members", "message"),
    [
        *(({"name": name}, f"'{name}' belongs to failrank") for name in ("maxp", "all", "review")),
        *(
            ({"name": name}, "needs a `name` like")
            for name in (..., 3, "", "Own", "a b", "a,b", "=a", "-a", "_a_", "a__b", "a\n", "<b>", "é", "a" * 33)
        ),
        *(({"summary": text}, "needs a `summary`: one line") for text in (..., None, " ", "a\nb", "\x1b", "a" * 201)),
        *(
            ({"summary": text}, "without markup")
            for text in ("![a](b)", "<b>a", "**a**", "_a_", "`a`", "$a$", "# a", ":smile:", "&lt;")
        ),
        ({"needs": ("truth",)}, "unknown signal 'truth' in `needs`: choose from probabilities, embeddings, dropout"),
        ({"needs": "features"}, "must give `needs` as a tuple"),
        ({"scores": ...}, "must define `scores`"),
        *(({"fit": print, "refit_growth": growth}, "a share of 0 or more") for growth in (-1, np.nan, "1", None)),
    ],
)
def test_a_class_that_breaks_a_rule_is_refused(members, message):
    before = dict(SELECTORS)
    with pytest.raises(FailrankError, match=f"the selector class Own .*{message}"):
        own(**members)
    assert before == SELECTORS


@pytest.mark.parametrize("given", ["own", dict, first_class])
def test_only_a_subclass_can_be_registered(given):
    with pytest.raises(FailrankError, match=r"must be a subclass of failrank\.Selector"):
        register_selector(given)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("1 / 0", r"failed in scores \(<string>, line 7\): ZeroDivisionError: division by zero"),
        ("self.signals.probs.sum(axis=2)", r"failed in scores \(<string>, line 7\): AxisError"),
        ("self.signals.on_demand['features']", "features is not in the selector's `needs`"),
        ("__import__('sys').exit(2)", "SystemExit: 2"),
        ("None", "real numbers as scores, not NoneType"),
        ("['1'] * 600", "real numbers as scores, not values of type str"),
        ("labels * 1j", "real numbers as scores, not values of type complex"),
        ("[[1], [1, 2]]", "failed in scores: ValueError"),
        ("self.signals.probs", r"one score for each item: shape \(600,\), not \(600, 4\)"),
        ("labels[1:]", r"not \(599,\)"),
        ("0.5", r"not \(\)"),
        ("[float('nan'), float('-inf')] + [0] * 598", "NaN or infinity for 2 of 600 items"),
    ],
)
def test_bad_scores_are_an_error_that_names_the_selector(project, scores, message):
    run_cell(selector_source("own", scores, decorated=True))
    with pytest.raises(FailrankError, match=f"^the selector own .*{message}"):
        project.queue(1, "own")
    assert len(project.queue(1, "maxp")) == 1


@pytest.mark.parametrize("method", ["__init__", "fit"])
def test_an_error_names_the_method_and_carries_its_cause(project, method):
    own(**{method: lambda *_: [][0]})
    with pytest.raises(FailrankError, match=rf"own failed in {method} \(test_own_selectors\.py, line \d+\)") as caught:
        project.queue(1, "own")
    assert isinstance(caught.value.__cause__, IndexError)


@pytest.mark.parametrize("scores", ["[0] * 600", "labels == -1", "(self.signals.predicted + 250).astype('uint8')"])
def test_lists_and_whole_numbers_and_ties_serve_as_scores(project, truth, scores):
    run_cell(selector_source("own", scores, decorated=True))
    queue = [entry.score for entry in project.queue(600, "own")]
    assert queue == sorted(queue, reverse=True)
    assert sum(project.compare("own", truth=truth, budget=20)["selectors"][0]["histogram"]["right"]) > 0


def test_a_failed_background_fit_is_an_error_until_a_fit_succeeds(signals, pool):
    sizes = []

    def fit(self, labels):
        sizes.append(int((labels != -1).sum()))
        assert sizes[-1] == 0 or threading.current_thread() is not threading.main_thread()
        return sys.exit("too few") if sizes[-1] == 3 else sizes[-1]

    def outcome(count):
        try:
            return live.rank(answered(pool.truth, np.arange(count)), 1, background=True).scores[0]
        except FailrankError as error:
            return str(error)

    own(fit=fit, scores=lambda self, labels, fit: np.full(600, fit))
    live = ranker("own", signals)
    wait_until(lambda: outcome(3) != 0)
    assert all("the selector own failed in fit" in outcome(3) for _ in range(5))
    assert outcome(0) == 0
    wait_until(lambda: outcome(4) == 4)
    assert sizes == [0, 3, 4]


@pytest.mark.parametrize("array", ["probs", "predicted", "context", "neighbors", "similarities", "on_demand['graph']"])
def test_writing_into_a_signal_fails_and_changes_nothing(pool, array):
    signals = Signals.from_arrays(pool.probs.copy(), pool.embeddings)
    signals = replace(signals, on_demand={"graph": signals.neighbors.copy()})
    run_cell(selector_source("own", f"self.signals.{array}.fill(0)", decorated=True))
    with pytest.raises(FailrankError, match=r"the selector own failed in scores .* read-only"):
        ranker("own", signals).rank(Answers.none(600), 1)
    shared = eval(f"signals.{array}")
    assert shared.any()
    assert shared.flags.writeable


def test_writing_into_the_labels_or_into_old_scores_harms_nothing(signals, pool):
    fits, buffer = [], np.zeros(600)

    def scores(self, labels, fit):
        buffer[:] = labels
        labels.fill(0)
        return buffer

    own(fit=lambda self, labels: fits.append(labels.fill(0)), scores=scores)
    live, answers = ranker("own", signals), answered(pool.truth, np.arange(5))
    first = live.rank(Answers.none(600), 1)
    for _ in range(2):
        assert np.array_equal(live.rank(answers, 1).scores, answers.codes)
    assert (first.scores == -1).all()
    assert len(fits) == 2


def test_it_is_given_the_labels_and_the_options_that_the_docs_promise(project):
    seen = []
    own(needs=("graph",), scores=lambda self, labels, fit: seen.append((self, labels, fit)) or labels)
    project.label({"0": CLASSES[2], "1": Answer.NONE_OF_THESE, "2": Answer.BAD_IMAGE, "3": Answer.SKIP})
    project.queue(1, "own", seed=4, k=7, passes=9)
    ((selector, labels, fit),) = seen
    assert (labels.tolist(), fit) == ([2, -2] + [-1] * 598, None)
    assert (selector.options.seed, selector.options.k, selector.options.passes) == (4, 7, 9)
    assert {name: array.shape for name, array in selector.signals.on_demand.items()} == {"graph": (600, 7)}


def test_a_replay_tells_it_the_truth_of_its_own_picks_alone(project, pool, truth):
    seen = []
    own(scores=lambda self, labels, fit: seen.append(labels) or -np.arange(600))
    project.compare("own", truth=truth, budget=20)
    assert [labels.tolist() for labels in seen] == [[*pool.truth[:n], *[-1] * (600 - n)] for n in (0, 10, 20)]


def test_on_demand_columns_are_the_scores_that_the_docs_name(signals):
    columns = {
        "dropout": ["var", "kl", "mean_entropy", "bald"],
        "surprise": ["lsa", "dsa", "silhouette"],
        "activity": ["nc"],
        "coverage": ["anc", "kmnc", "nbc", "snac"],
    }
    for signal, names in columns.items():
        scores = np.column_stack([ranker(name, signals).rank(Answers.none(600), 0).scores for name in names])
        assert np.array_equal(signals.on_demand[signal], scores.squeeze())


@pytest.mark.parametrize(("members", "sizes"), [({}, list(range(9))), ({"refit_growth": 1}, [0, 1, 3, 7])])
def test_it_fits_at_every_label_unless_it_asks_for_fewer_fits(project, members, sizes):
    fitted = []
    own(fit=lambda self, labels: fitted.append((labels != -1).sum()), **members)
    for _ in range(9):
        project.label({project.queue(1, "own")[0].item: "ant"})
    assert fitted == sizes


def test_a_helper_may_have_the_name_of_a_private_member(project, pool):
    own(pick=lambda self: 1, import_libraries=None, folds_duplicates=None)
    assert project.compare("own", budget=1)["selectors"][0]["picks"][0]["item"] == str(pool.probs[:, 0].argmax())
