"""Who is at this browser: the sign-in that guards every page, and the name that labels are stored under."""

import uuid
from contextlib import suppress
from urllib.parse import quote, unquote

import streamlit as st

from failrank.errors import FailrankError
from failrank.records import MAX_NAME_LENGTH, checked_name, login_name
from failrank.ui.shell import access
from failrank.ui.shell.components import mount
from failrank.ui.shell.widgets import notice, remark, showing_errors

_NAME = "labeler"
_COOKIE = "labeler-cookie"


def labeler() -> str:
    return str(st.session_state.get(_NAME) or login_name())


def admit() -> bool:
    """False, with the way in on the page, if this visitor may see nothing else."""
    access.check_host(st.get_option("server.address"))
    if access.uses_oidc():
        return _admit_by_oidc()
    if _NAME not in st.session_state:
        st.session_state[_NAME] = _remembered_name()
    with st.container(key="cookie"):
        mount("cookie", "cookie-jar", st.session_state.get(_COOKIE, {"id": None}))
    if access.is_shared() and st.session_state[_NAME] is None:
        _password_form()
        return False
    return True


def name_control() -> None:
    """The labeler's name, with the way to change it."""
    with st.popover("Labeler", type="tertiary", icon=":material/person:"):
        if access.is_shared():
            remark(f"Signed in as {labeler()}.")
            if st.button("Sign out"):
                (st.logout if access.uses_oidc() else _become)()
            return
        with st.form("labeler-name", border=False), showing_errors():
            name = st.text_input("Your name", labeler(), MAX_NAME_LENGTH, help="It is stored with each of your labels.")
            if st.form_submit_button("Use this name"):
                _become(checked_name(name))


def _cookie_name() -> str:
    """Browsers share cookies among a host's ports."""
    return f"failrank_{'ticket' if access.is_shared() else 'name'}_{st.get_option('server.port')}"


def _remembered_name() -> str | None:
    cookie = st.context.cookies.get(_cookie_name(), "")
    if access.is_shared():
        return access.name_on(cookie)
    with suppress(FailrankError):
        return checked_name(unquote(cookie))
    return None


def _become(name: str | None = None) -> None:
    value = "" if name is None else access.ticket_for(name) if access.is_shared() else quote(name, safe="")
    seconds = access.SIGNED_IN_DAYS * 86400 if access.is_shared() else 365 * 86400
    st.session_state[_NAME] = name
    cookie = {"name": _cookie_name(), "value": value, "seconds": seconds if name else 0}
    st.session_state[_COOKIE] = cookie | {"id": uuid.uuid4().hex}
    st.rerun()


def _password_form() -> None:
    with st.form("sign-in", width=380), showing_errors():
        st.subheader("Sign in to failrank", anchor=False)
        name = st.text_input("Your name", max_chars=MAX_NAME_LENGTH, autocomplete="username")
        password = st.text_input("Password", type="password", autocomplete="current-password")
        if st.form_submit_button("Sign in", type="primary"):
            if not name.strip():
                raise FailrankError("Give your name. It is stored with each of your labels.")
            if not access.is_password(password):
                raise FailrankError("That is not the password.")
            _become(checked_name(name))


def _admit_by_oidc() -> bool:
    if not st.user.get("is_logged_in"):
        st.subheader("Sign in to failrank", anchor=False)
        st.button("Sign in", type="primary", on_click=st.login)
        return False
    email = str(st.user.get("email") or "")
    if not access.is_allowed(email) or str(st.user.get("email_verified")).lower() == "false":
        notice(f"{email or 'This account'} is not among the verified addresses that may use this server.", "error")
        st.button("Sign out", on_click=st.logout)
        return False
    st.session_state[_NAME] = email.lower()[:MAX_NAME_LENGTH]
    return True
