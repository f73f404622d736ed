from streamlit.testing.v1 import AppTest


def page():
    from failrank.ui.shell.widgets import notice, remark

    for show in (notice, remark):
        show("`a`.png is new: run `failrank sync <b>` with `--json`.")


def test_a_command_is_set_as_code_and_other_text_stays_as_it_is():
    shown = AppTest.from_function(page, default_timeout=30).run().get("html")
    expected = "`a`.png is new: run <code>failrank sync &lt;b&gt;</code> with <code>--json</code>."
    assert [expected in element.proto.body for element in shown] == [True, True]
