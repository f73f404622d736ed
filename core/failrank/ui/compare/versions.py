"""The Compare page's view of two model versions: which is better, and the way to settle it."""

import streamlit as st

from failrank.jobs import tasks
from failrank.ui.compare.version_details import show_details
from failrank.ui.shell.access import is_shared
from failrank.ui.shell.next_steps import link_to_adding
from failrank.ui.shell.settling import go_settle, number_in_address
from failrank.ui.shell.widgets import job_panel, notice, remark, showing_errors
from failrank.version_records import VersionComparison
from failrank.wording import version_pairs as words
from failrank.wording.rounds import origin_of
from failrank.wording.version_gains import needed_text
from failrank.workflows.compare.request import Scoring
from failrank.workflows.label.request import Settling
from failrank.workflows.retrain.request import Promotion
from failrank.workspace import Workspace


def comparable_versions(workspace: Workspace) -> words.Titles:
    names = workspace.version_names()
    return words.version_titles({n: name for n, name in names.items() if n or not workspace.began_without_model})


def show_versions(workspace: Workspace) -> None:
    titles = comparable_versions(workspace)
    if len(titles) <= 1:
        _too_few(len(titles))
        return
    if workspace.waiting:
        notice("Comparing versions needs the whole pool, so it waits until indexing is complete.")
        return
    bar = st.container(horizontal=True, vertical_alignment="bottom")
    with bar:
        version, against = _choose(workspace, titles)
    if version == against:
        notice("Choose two different versions.")
    elif unscored := workspace.unscored(version, against):
        _score(workspace, unscored, titles)
    else:
        result = workspace.compare_versions(version, against)
        with bar:
            _promote(workspace, result)
        with st.container():
            if job := workspace.unfinished(tasks.PROMOTE):
                job_panel(job)
        _verdict(workspace, result, titles)
        show_details(workspace, result, titles)


def _too_few(count: int) -> None:
    has = "one model version, and no other to compare it with" if count else "no model versions to compare"
    notice(
        f"This project has {has} yet. Add a model that you trained elsewhere, or its predictions, with "
        "`failrank add-version` or on the Retrain page. Retraining makes a new version too."
    )
    link_to_adding("Add a version")


def _choose(workspace: Workspace, titles: words.Titles) -> tuple[int, int]:
    """At first it is the newest against the one in use or, if that is the same, against the one in use before."""
    newest = max(titles)
    earlier = (workspace.version, workspace.version_to_roll_back_to(), *titles)
    defaults = {"version": newest, "against": next(n for n in earlier if n in titles and n != newest)}
    keys = {name: f"pair-{name}-{workspace.identity}" for name in defaults}

    def keep_in_address() -> None:
        st.query_params.update({"view": "versions"} | {name: str(st.session_state[key]) for name, key in keys.items()})

    entries = {entry["version"]: entry for entry in workspace.all_versions()}

    def title(number: int) -> str:
        return f"{number}: {entries[number]['name'] or origin_of(entries[number])}"

    for name, key in keys.items():
        wanted = number_in_address(name)
        if wanted is not None and wanted not in titles:
            remark(f"The address names version {wanted}, which is hidden or gone.")
        st.session_state[key] = wanted if wanted in titles else defaults[name]
        st.selectbox(name.capitalize(), list(titles), format_func=title, key=key, on_change=keep_in_address, width=320)
    return st.session_state[keys["version"]], st.session_state[keys["against"]]


def _score(workspace: Workspace, unscored: list[int], titles: words.Titles) -> None:
    if job := workspace.unfinished(tasks.SCORE):
        job_panel(job)
    if not workspace.is_running(tasks.SCORE):
        names = " and ".join(titles[number] for number in unscored)
        notice(f"To be compared, {names} must first predict every image of the pool. The queue stays as it is.")
        if st.button("Score the pool", type="primary"):
            workspace.start(tasks.SCORE, Scoring(unscored))
            st.rerun()


def _promote(workspace: Workspace, result: VersionComparison) -> None:
    """The button is for the one that is not in use or, if neither is, for the better one."""
    winner = {"better": result["version"], "worse": result["against"]}.get(result["verdict"])
    idle = [number for number in (result["version"], result["against"]) if number != workspace.version]
    number = winner if winner is not None and winner in idle else idle[0]
    if not (is_shared() or workspace.read_only) and st.button(
        f"Promote version {number}",
        type="primary" if number == winner else "secondary",
        help="Rank the queue by this version from now on. Every label is kept.",
        disabled=workspace.is_running(tasks.PROMOTE),
    ):
        with showing_errors():
            workspace.start(tasks.PROMOTE, Promotion(number))
            st.rerun()


def _verdict(workspace: Workspace, result: VersionComparison, titles: words.Titles) -> None:
    verdict = result["verdict"]
    is_decided = verdict != words.UNDECIDED
    text = f"{words.verdict_of(result, titles)}\n{words.gain_of(result)}"
    notice(text, "success" if verdict == "better" else "warning" if is_decided else "info")
    in_use = titles.get(workspace.version, f"version {workspace.version}" if workspace.has_predictions else "no model")
    remark(f"{words.difference_of(result)} {words.sentence(in_use)} is in use.")
    if result["basis"] != "exact" and not workspace.read_only:
        settling = Settling(result["version"], result["against"], past_verdict=is_decided)
        pair = f"{settling.version}-{settling.against}"
        with st.container(horizontal=True, vertical_alignment="center"), showing_errors():
            title = "Label more" if is_decided else "Settle it"
            if st.button(title, type="secondary" if is_decided else "primary", key=f"settle-{pair}"):
                go_settle(workspace, settling)
            if result["owed"] and st.button("Stop the sample", key=f"stop-{pair}", help="Its answers are kept."):
                workspace.stop_between(settling.version, settling.against)
                st.rerun()
            if is_decided:
                remark("More labels make the gain more precise, also by class and by slice.")
            else:
                remark(
                    f"{needed_text(result)} You get random images on which the two differ, with the predictions "
                    "hidden, and may stop as soon as the verdict shows. A large difference shows sooner."
                )
    for note in result["notes"]:
        remark(note)
