"""The Retrain page's settings and charts, without a browser."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
from streamlit.testing.v1 import AppTest

from failrank.training.plan import Training
from failrank.ui.retrain.version_names import HEIGHT, place_names


def one_form(workspace):
    import streamlit as st

    from failrank.ui.retrain.training_options import training_inputs
    from failrank.ui.shell.session import Session

    session = st.session_state.setdefault("session", Session(workspace))
    st.session_state["chosen"] = training_inputs(session, st.session_state["form"])


def test_a_simulations_settings_and_a_rounds_stay_apart_and_both_last():
    workspace = SimpleNamespace(identity="p", has_model=True)
    app = AppTest.from_function(one_form, args=(workspace,), default_timeout=30)

    def visit(form):
        app.session_state["form"] = form
        return app.run().session_state["chosen"]

    visit("simulation")
    app.radio[0].set_value("last_layer")
    app.checkbox[0].set_value(not Training().soft_labels)
    trial = app.number_input[0].set_value(5).run().session_state["chosen"]
    assert trial == Training("last_layer", not Training().soft_labels, 5)
    assert visit("round") == Training()
    app.number_input[0].set_value(900).run()
    assert visit("simulation") == trial
    assert visit("round") == Training(steps=900)


def test_versions_on_one_spot_share_a_name():
    points = {0: (0, 0.5), 4: (0, 0.5), 1: (30, 0.7), 2: (30, 0.7), 3: (30, 0.701), 5: (90, 0.9)}
    points |= dict.fromkeys((6, 7, 9), (60, 0.2))
    assert [name.text for name in place_names(points, (0, 100), (0, 1), 7)] == ["v0, v4", "v1–v3", "v5", "v7 +2"]


def outline(name, point, width):
    """The corners of the name in pixels, about as plotly sets it."""
    level, side = name.position.split()
    length = 6.5 * len(name.text)
    left = point[0] * width + (6 if side == "right" else -6 - length)
    middle = point[1] * HEIGHT + {"top": 13, "middle": 0, "bottom": -13}[level]
    return np.array([[left, middle - 7], [left + length, middle + 7]])


def test_no_two_names_meet_at_any_width_and_the_shown_version_has_one():
    for seed in range(10):
        random = np.random.default_rng(seed)
        points = {number: (random.integers(20) / 20, random.normal(0.5, 0.04)) for number in range(25)}
        names = place_names(points, (0, 1), (0, 1), seed)
        assert seed in [name.version for name in names]
        assert len(names) > 8
        for width in (230, 300, 420, 600, 1200):
            for one, other in combinations([outline(name, points[name.version], width) for name in names], 2):
                assert (one[1] <= other[0]).any() or (other[1] <= one[0]).any()
