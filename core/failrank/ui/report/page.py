"""The Report page: how accurate the model is, and what is wrong with it."""

from urllib.parse import urlencode

import numpy as np
import streamlit as st

from failrank.formats.report.html import ReportHtml, stylesheet
from failrank.formats.report.words import as_shown, group_title
from failrank.jobs import tasks
from failrank.records import is_open
from failrank.results import CachedReport
from failrank.ui.report.review_queue import show_review_queue
from failrank.ui.shell.address_book import address_of
from failrank.ui.shell.labeled_sets import attach_form, metadata_form
from failrank.ui.shell.next_steps import is_taught, link_to_labeling
from failrank.ui.shell.outbox import collect_outbox
from failrank.ui.shell.page import ready_session
from failrank.ui.shell.session import Region, Session, page_path
from failrank.ui.shell.view_switch import view_switch
from failrank.ui.shell.widgets import heading, job_panel, notice, remark
from failrank.wording.version_pairs import version_titles
from failrank.workflows.explore.request import View
from failrank.workflows.report.request import ReportRequest
from failrank.workspace import Workspace

_GROUPS_A_PAGE = 5
_VIEW = "report-view"
_FAILURE = "A failure is an image that it gets wrong."


def show_report_page() -> None:
    if (session := ready_session()) is None:
        return
    workspace = session.workspace
    collect_outbox(workspace)
    if not is_taught(workspace, "Without a model, the report is on a classifier that learns from your labels. It"):
        return
    st.html(f"<style>{stylesheet()}</style>")
    # Streamlit forgets a widget that was not drawn, so this tells a new visit from a click within the page.
    arriving = _VIEW not in st.session_state or st.session_state.pop("report-due", False)
    views = {
        "Findings": _findings,
        "Failure groups": _groups,
        "Far from labels": _unreached,
        "Classes": _classes,
        "Slices": _slices,
        "Labels to review": lambda session, report, html: show_review_queue(session.workspace, report, html),
        "Shared images": _shared,
    }
    with st.container():
        report, stale = _current_report(workspace, arriving)
        html = workspace.report_html(report) if report else None
        if report and html:
            remark(_about(workspace, report))
            st.html(html.section("figures"))
    with st.container(horizontal=True, vertical_alignment="center"):
        titled = {title: title for title in views}
        view = view_switch(titled, _VIEW, next(iter(views)), remember=False, disabled=html is None)
        if html:
            icon = ":material/download:"
            st.download_button("Download as HTML", html.document, "report.html", icon=icon, on_click="ignore")
            # Always there, so that nothing moves under the pointer when a label changes.
            title = "Update: labels changed" if stale else "Up to date"
            if st.button(title, icon=":material/refresh:", disabled=not stale, width=230):
                _update()
    if report and html:
        views[view](session, report, html)


def _about(workspace: Workspace, report: CachedReport) -> str:
    if not report["has_predictions"]:
        return f"No model is in use, so this report is on the classifier that your labels have taught. {_FAILURE}"
    titles = version_titles(workspace.version_names())
    purpose = f"This page shows how accurate the model is, and where it fails. {_FAILURE}"
    if len(titles) > 1 and report["version"] in titles:
        return f"{purpose} This report is on {titles[report['version']]}."
    return purpose


def _current_report(workspace: Workspace, arriving: bool) -> tuple[CachedReport | None, bool]:
    """The cached report, and whether it is out of date. It is made again on arrival, and not while it is worked on."""
    running = workspace.is_running(tasks.REPORT)  # First, or a job that ends in between would start again.
    report = workspace.last_report()
    request = ReportRequest(state=workspace.report_state())
    stale = report is None or report["state"] != request.state
    if stale and not running and (arriving or (report is None and not workspace.unfinished(tasks.REPORT))):
        workspace.start(tasks.REPORT, request)
    with st.container():
        if (stale or running) and (job := workspace.unfinished(tasks.REPORT)):
            job_panel(job, restart=lambda: workspace.start(tasks.REPORT, request))
            if report:
                remark("Meanwhile, this is the last report.")
    return report, stale and not workspace.is_running(tasks.REPORT)


def _findings(session: Session, report: CachedReport, html: ReportHtml) -> None:
    st.html(html.section("findings"))
    if report["next_step"]:
        link_to_labeling()
    heading("How the figures were made")
    st.html(html.section("method"))


def _groups(session: Session, report: CachedReport, html: ReportHtml) -> None:
    workspace = session.workspace
    groups = report["groups"]
    st.html(html.section("about_groups"))
    shown = st.container()
    pages = -(-len(groups) // _GROUPS_A_PAGE)
    start = _GROUPS_A_PAGE * ((st.pagination(pages, key=f"groups-page-{pages}") if pages > 1 else 1) - 1)
    unlabeled = is_open(workspace.answers().codes)
    for number, group in enumerate(groups[start : start + _GROUPS_A_PAGE], start=start + 1):
        shown.html(html.section("group", number, group))
        members = workspace.around(np.array([workspace.row_of[item] for item in group["items"]]))
        title = "Queue more like it"
        icon = ":material/filter_alt:"
        spent = not (members & unlabeled).any()
        buttons = shown.container(horizontal=True, vertical_alignment="center")
        # A link, so that Back returns to this view: `st.switch_page` first takes it out of the address.
        query = View.of_group(group).to_query()
        buttons.page_link(page_path("map"), label="See its images", icon=":material/grid_view:", query_params=query)
        if buttons.button(title, key=f"group-{number}", icon=icon, disabled=spent):
            session.region = Region(members, f"images like “{group_title(group)}”")
            st.switch_page(page_path("label"))


def _unreached(session: Session, report: CachedReport, html: ReportHtml) -> None:
    st.html(html.section("unreached"))
    if report["unreached"]["images"]:
        link_to_labeling()


def _classes(session: Session, report: CachedReport, html: ReportHtml) -> None:
    def link(true: str | None, said: list[str]) -> str:
        view = View.of_confusion(true, *said, has_predictions=report["has_predictions"])
        return f"{_address(session, view)}&from=report"

    if as_shown(report)["classes"]:
        st.html(html.section("classes"))
        st.html(html.section("confusion", link))
    else:
        notice("Precision, recall and the confusion matrix need more audit labels. Give some on the Label page.")


def _slices(session: Session, report: CachedReport, html: ReportHtml) -> None:
    if report["slices"]:
        st.html(html.section("slices", lambda by, name: _address(session, View.of_slice(by, name))))
    else:
        notice(
            "The pool has no sub-folders to compare. Give a table of what you know of each image, such as its camera."
        )
    with st.expander("Add metadata columns", expanded=not report["slices"]):
        if metadata_form(session.workspace):
            _update()


def _shared(session: Session, report: CachedReport, html: ReportHtml) -> None:
    if report["shared"]:
        st.html(html.section("shared"))
        return
    notice("With a training set and a holdout, this lists the near-duplicates that they share.")
    if attach_form(session.workspace):
        _update()


def _address(session: Session, view: View) -> str:
    """It is relative, so it holds under a base path."""
    return f"./map?{urlencode({'project': [address_of(session.workspace.path)]} | view.to_query(), doseq=True)}"


def _update() -> None:
    st.session_state["report-due"] = True
    st.rerun()
