"""The team: who has labeled what, how well they agree, and the conflicts to settle."""

import streamlit as st

from failrank.records import CODE_OF_ANSWER, Answer, Ints
from failrank.results import Conflict
from failrank.ui.label.questions import show_questions
from failrank.ui.shell.pictures import picture_source
from failrank.ui.shell.review_choice import Review, review_choice
from failrank.ui.shell.session import Session
from failrank.ui.shell.undoing import show_refusal, undo_button
from failrank.ui.shell.widgets import Tile, heading, notice, showing_errors, table, tiles
from failrank.wording.common import answer_title
from failrank.wording.team import agreement_rows, labeler_rows

_SHOWN = 6


def show_team(session: Session) -> None:
    seen = session.workspace.answers().actions  # First, so that it is never newer than what the page shows.
    team = session.workspace.team()

    def store_overlap() -> None:
        with showing_errors():
            session.workspace.set_overlap(st.session_state["overlap"] / 100)

    st.session_state["overlap"] = round(100 * team["overlap"])
    about = "These go to a second labeler too, who does not see the first answer. It holds for everyone."
    title = "Images that get a second opinion, in percent"
    st.number_input(title, 0, 100, step=5, key="overlap", help=about, on_change=store_overlap, width=330)
    people, agreement = st.columns([2, 3], gap="large")
    with people:
        heading("Labelers")
        if team["labelers"]:
            table(labeler_rows(team))
        else:
            notice("No labels yet. Each person gives a name under Labeler, then labels in the queue.")
    with agreement:
        heading("Agreement")
        if team["agreement"]:
            table(agreement_rows(team))
            st.caption("Kappa is the agreement beyond chance. Queued images are hard, so expect low values.")
        else:
            notice(
                "No image has two answers yet. That takes a percentage above zero, and two people who label by name."
            )
    if team["agreement"]:
        heading(f"Conflicts: {len(team['conflicts']):,}")
        _conflicts(session, team["conflicts"], seen)
    show_questions(session.workspace)


def _conflicts(session: Session, conflicts: list[Conflict], seen: Ints) -> None:
    show_refusal("conflicts")
    if not conflicts:
        notice("Every conflict is settled.", "success")
    workspace = session.workspace
    classes = workspace.classes
    audited = workspace.audit_images()
    for column, conflict in zip(st.columns(_SHOWN), conflicts, strict=False):
        row = workspace.row_of[conflict["item"]]
        answers = conflict["answers"]
        codes = [classes.index(a["label"]) if a["label"] else CODE_OF_ANSWER[Answer(a["answer"])] for a in answers]
        first, second = (f"{answer_title(c, classes)} ({a['annotator']})" for c, a in zip(codes, answers, strict=True))
        name = "Audit image" if audited[row] else conflict["item"]  # Its folder may name a class.
        with column:
            picture = picture_source(workspace, row, "large")
            tiles([Tile(name, picture, f"Label: {first}", f"Or: {second}")], 1)
            review_choice(Review(workspace, "conflicts", row, int(seen[row])), "Settle as", codes)
    undo_button(workspace, "conflicts")
