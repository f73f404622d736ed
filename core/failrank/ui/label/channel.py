"""The server's end of one tab's card. The workspace decides what it offers, and this adds the words.

Nothing here draws, so the routes can call it as well as the page.
"""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

from failrank.jobs.background import Job
from failrank.ranking.guard import SelectorError
from failrank.ranking.registry import FAMILIES, GOALS
from failrank.ui.label.finish_card import finish_panel
from failrank.ui.label.lookups import look_up
from failrank.ui.label.settling import can_settle, empty_text
from failrank.ui.shell.pictures import sources_by_key
from failrank.ui.shell.session import Session
from failrank.ui.shell.widgets import discreet
from failrank.version_records import VersionGain
from failrank.wording.audits import figure_text
from failrank.wording.undoing import card_answer_title
from failrank.workflows.label.request import (
    CardReply,
    CardRequest,
    Neighbor,
    OutboxEvent,
    RecentAnswer,
    Seat,
    Settling,
    chosen_selector,
)
from failrank.workspace import Workspace


@dataclass(frozen=True)
class Banner:
    """What the page shows above the card."""

    warning: str = ""
    job: Job | None = None  # It computes what the chosen selector needs.
    gain: VersionGain | None = None

    def mark(self) -> str:
        return hashlib.sha256(ascii((self.warning, id(self.job), self.gain)).encode()).hexdigest()[:16]


@dataclass
class Channel:
    """Each run of the page makes a new one, with a copy of the session, whose rows a route must not change."""

    session: Session
    seat: Seat
    version: int
    settling: Settling | None
    finishing: bool = False
    selector: str = ""  # the tab's latest choice
    failure: str = ""  # why that selector could not rank

    @property
    def labeler(self) -> str:
        return self.seat.labeler

    def store(self, outbox: list[OutboxEvent]) -> dict[str, object]:
        acknowledged, error = self.session.workspace.newest().store_outbox(outbox, self.seat)
        return {"acknowledged": acknowledged, "error": error and discreet(error)}

    def look_up(self, kind: str, params: dict[str, Any]) -> dict[str, object]:
        return look_up(self.session.workspace.newest(), self.seat, kind, params)

    def reply(self, request: CardRequest) -> dict[str, object] | None:
        message = self.reply_with_banner(request)[0] if self.follow() else None
        # An answer that added a class meanwhile has read as "None of these classes".
        if message and self.session.workspace.was_synced():
            message = self.reply_with_banner(request)[0] if self.follow() else None
        return message

    def follow(self) -> bool:
        """Take up the pool as it is now. False if the whole page must be drawn again, as after a promotion."""
        workspace = self.session.follow_pool()
        if workspace.version != self.version or not workspace.is_ready():
            return False
        return self.settling is None or can_settle(workspace, self.settling)

    def reply_with_banner(self, request: CardRequest) -> tuple[dict[str, object], Banner]:
        workspace = self.session.workspace
        progress = None
        if self.finishing:
            reply, progress = workspace.reply_to_finishing_card(request, self.seat)
            banner = Banner()
        elif self.settling:
            reply = workspace.reply_to_card(request, replace(self.seat, settling=self.settling))
            banner = Banner(gain=reply["gain"])
        else:
            reply, banner = self._hunt(request)
        have = set(request.get("have", ()))
        lacking = [key for key in reply["pictures"] if key not in have]
        message = _in_words(reply, workspace, has_map=not (self.settling or self.finishing))
        message["pictures"] = sources = sources_by_key(workspace, lacking)
        if len(sources) < len(lacking):
            message["askAgainMs"] = 1
        if self.settling and (gain := reply["gain"]):
            is_served = bool(reply["audit"]["queue"]) or reply["replyTo"] is None
            is_stopped = self.settling.is_over(gain) or not gain["owed"]
            message["settling"] = {"empty": empty_text(self.settling, gain, is_served), "stopped": is_stopped}
        if progress:
            message["finish"] = finish_panel(progress, reply)
        message["setup"] = None if "setup" in have else _setup(self.session)
        message["classMark"] = workspace.class_mark
        message["classes"] = None if workspace.class_mark in have else workspace.card_classes()
        message["banner"] = banner.mark()
        return message, banner

    def _hunt(self, request: CardRequest) -> tuple[CardReply, Banner]:
        """The queue is the default's while the chosen selector cannot rank, as the card holds the way to another."""
        session = self.session
        workspace = session.workspace
        chosen = self.selector = chosen_selector(request, self.seat.selector)
        seat = replace(self.seat, options=session.options, region=session.region.members if session.region else None)
        if "tab" in request:  # Without a tab nothing is picked, so a failure may not show.
            self.failure = ""
        instead = f"The queue is ordered by {seat.selector} instead."
        if reason := workspace.selector_obstacle(chosen, session.options):
            return workspace.reply_to_card(request, seat), Banner(f"The selector {chosen} {reason}. {instead}")
        if job := workspace.signal_job(chosen, session.options):
            return workspace.reply_to_card(request, seat), Banner(job=job)
        try:
            return workspace.reply_to_card(request, replace(seat, selector=chosen)), Banner(self.failure)
        except SelectorError as error:
            self.failure = f"{error}. {instead}"
            return workspace.reply_to_card(request, seat), Banner(self.failure)


def _in_words(reply: CardReply, workspace: Workspace, has_map: bool) -> dict[str, object]:
    def titled(entry: Neighbor | RecentAnswer, asked: bool | None = None) -> dict[str, object]:
        return {**entry, "answer": card_answer_title(entry["code"], asked, workspace.classes)}

    figure = reply["audit"]["figure"]
    return {
        **reply,
        "audit": {**reply["audit"], "figure": figure_text(figure) if figure else None},
        "cards": [{**card, "near": list(map(titled, card["near"]))} for card in reply["cards"]],
        "recent": [titled(answer, answer["asked"]) for answer in reply["recent"]],
        "map": {**reply["map"], "status": "" if reply["map"] or not has_map else "Laying out the map…"},
    }


def _setup(session: Session) -> dict[str, object]:
    def obstacle(selector: str) -> str | None:
        found = session.workspace.selector_obstacle(selector, session.options)
        return str(found) if found else None

    selectors = {
        kind.name: {"family": family, "summary": kind.summary, "obstacle": obstacle(kind.name)}
        for family, kinds in FAMILIES.items()
        for kind in kinds
    }
    has_model = session.workspace.has_predictions
    return {
        "selectors": {name: each for name, each in selectors.items() if has_model or not each["obstacle"]},
        "goals": GOALS if has_model else {},
        "defaultSelector": session.workspace.default_selector,
        "hasModel": has_model,
        "hasMachineLabels": session.workspace.has_machine_labels(),
    }
