"""Settling which of two versions is better: the running verdict above the card, and the ways in and out."""

from dataclasses import replace

import streamlit as st

from failrank.ui.shell.settling import go_compare, go_settle, settling_in_address
from failrank.ui.shell.widgets import notice, remark, showing_errors
from failrank.version_records import VersionGain
from failrank.wording import version_pairs as words
from failrank.wording.common import counted
from failrank.wording.version_gains import needed_text
from failrank.workflows.label.request import Settling
from failrank.workspace import Workspace


def current_settling(workspace: Workspace) -> Settling | None:
    """The pair in the address, if it can be settled."""
    settling = settling_in_address()
    if settling and not can_settle(workspace, settling):
        notice("This address names versions that cannot be compared now. See the Compare page.", "warning")
        return None
    return settling


def can_settle(workspace: Workspace, settling: Settling) -> bool:
    pair = {settling.version, settling.against}
    known = settling.version != settling.against and pair <= workspace.version_names().keys()
    return known and not workspace.waiting and not workspace.unscored(*pair)


def offer_waiting_sample(workspace: Workspace) -> None:
    titles = words.version_titles(workspace.version_names())
    for against, version in workspace.sampled_pairs():
        settling = Settling(version, against)
        if can_settle(workspace, settling) and len(workspace.owed_between(version, against)):
            with showing_errors():
                remark(f"A sample between {titles[version]} and {titles[against]} waits for labels.")
                if st.button("Go on with it", key=f"resume-{version}-{against}"):
                    go_settle(workspace, settling)
                if st.button("Stop it", key=f"stop-{version}-{against}"):
                    workspace.stop_between(version, against)
                    st.rerun()
            return


def show_verdict(workspace: Workspace, settling: Settling, gain: VersionGain) -> None:
    titles = words.version_titles(workspace.version_names())
    is_over = settling.is_over(gain)
    with st.container(horizontal=True, vertical_alignment="center", key="verdict"), showing_errors():
        text = f"{words.verdict_of(gain, titles)}\n{words.gain_of(gain)} {needed_text(gain)}".strip()
        notice(f"Settled. {text}" if is_over else text, "success" if is_over else "info")
        back = "See the comparison" if is_over else "Stop, and compare"
        if st.button(back, type="primary" if is_over else "secondary", key="settle-back"):
            workspace.stop_between(settling.version, settling.against)
            go_compare(settling)
        if gain["basis"] != "exact" and (is_over or not gain["owed"]):
            about = "More labels make the gain more precise, also by class and by slice."
            if st.button("Label more", help=about, key="settle-more"):
                go_settle(workspace, replace(settling, past_verdict=is_over or settling.past_verdict))


def empty_text(settling: Settling, gain: VersionGain, is_served: bool) -> str:
    """What the card says while it has no image."""
    if settling.is_over(gain):
        return "It is settled. You can stop here: stopping as soon as a verdict shows does not weaken it."
    if is_served:
        return "Waiting for the next image…"
    if gain["owed"]:
        return "The sample's remaining images are open in other tabs. They come here if those close."
    if gain["skipped"]:
        return f"Nothing is left but {counted(gain['skipped'], 'skipped image')}. Answer those, or choose “Label more”."
    return "The sample has been stopped. Choose “Label more” to go on with it."
