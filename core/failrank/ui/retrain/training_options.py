"""A round's settings, as input fields."""

from typing import Any

import streamlit as st

from failrank.results import Mode
from failrank.training.plan import MAX_BATCH, MAX_SEED, MAX_STEPS, Training
from failrank.ui.shell.session import Session
from failrank.wording.rounds import MODE_TITLES

_MODE_CAPTIONS: dict[Mode, str] = {
    "finetune": "All weights, on your labels mixed with the training set",
    "last_layer": "By far the quickest for a large model",
    "scratch": "Fresh weights. Needs the training set.",
}
_SOFT_LABELS = "Also train on unlabeled images, with the class guessed from look-alike images and your labels."
_AUGMENT = "Shifts and mirroring are each used only if they seldom change the model's predictions."


def training_inputs(session: Session, form: str, cases: int = 0) -> Training:
    """What is chosen lasts for the session. Each form keeps its own, so a trial's few steps reach no real round."""
    known = session.training.get(form, Training())
    key = f"{form}-{session.workspace.identity}"
    modes = list(_MODE_CAPTIONS)
    mode = known.mode
    if session.workspace.has_model:
        captions = list(_MODE_CAPTIONS.values())
        mode = st.radio("Mode", modes, modes.index(mode), MODE_TITLES.__getitem__, f"{key}-mode", captions=captions)
    soft = st.checkbox("Learn from soft labels", known.soft_labels, f"{key}-soft", _SOFT_LABELS)
    augment = st.checkbox("Shift and mirror images", known.augment, f"{key}-augment", _AUGMENT)
    with_cases = st.checkbox("Learn from accepted cases", known.cases, f"{key}-cases") if cases else known.cases

    def optional(title: str, kept: Any, least: Any, most: Any, **look: Any) -> Any:
        # Only a field that starts empty can be emptied again, so the kept value goes in by its key.
        st.session_state.setdefault(f"{key}-{title}", kept)
        return st.number_input(
            title, least, most, None, key=f"{key}-{title}", placeholder="Automatic", width=160, **look
        )

    with st.container(horizontal=True, width=340):
        steps = optional("Steps", known.steps, 1, MAX_STEPS, step=100)
        batch = optional("Batch size", known.batch, 2, MAX_BATCH, step=16)
        rate = optional("Learning rate", known.learning_rate, 1e-9, 1.0, step=1e-4, format="%g")
        seed = st.number_input("Seed", 0, MAX_SEED, known.seed, key=f"{key}-seed", width=160)
    session.training[form] = Training(mode, soft, steps, batch, rate, seed, augment, with_cases)
    return session.training[form]
