"""The settings that some selectors have, as input fields."""

from dataclasses import replace

import streamlit as st

from failrank.ranking.selector import MOST_LINKS, MOST_PASSES, Options


def option_inputs(options: Options) -> Options:
    k = st.number_input("TestRank's neighbours, k", 1, MOST_LINKS, options.k, step=10, width=170)
    passes = st.number_input("Dropout passes", 2, MOST_PASSES, options.passes, step=10, width=160)
    return replace(options, k=k, passes=passes)
