"""Certificates on the page: each image's bracket with its counterexample, and certified accuracy against ε."""

import math
from html import escape

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from PIL import Image

from failrank.images.data_uris import THUMBNAIL, encode
from failrank.results import CachedCertificates, Certificate, CertifyResult
from failrank.ui.shell.charts import PALETTE, STILL
from failrank.ui.shell.pictures import compared, comparison_tiles
from failrank.ui.shell.widgets import Tile, notice, remark, tiles_html
from failrank.wording import certificates as words

_PAGE = 12
_COLUMNS = 3


def show_certificates(result: CachedCertificates) -> None:
    versions = [curve["version"] for curve in result["curves"]]
    notice("\n".join(words.summary_of(result, version) for version in versions))
    brackets, accuracy = st.tabs(["Brackets", "Certified accuracy"])
    with brackets:
        _brackets(result, versions)
    with accuracy:
        st.plotly_chart(_accuracy_figure(result), config=STILL, key="certified", width=1000)
        entries = words.of_version(result, versions[0])
        text = "The true accuracy under attack, on these images, lies between a version's two lines."
        if unlabeled := sum(entry["right"] is None for entry in entries):
            text += f" {unlabeled:,} of the {len(entries):,} have no label, and count as right."
        remark(text)


def _brackets(result: CachedCertificates, versions: list[int]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        version = versions[-1]
        if len(versions) > 1:
            titles = {f"Version {number}": number for number in versions}
            version = titles[
                st.segmented_control(
                    "Version", list(titles), default=list(titles)[-1], required=True, label_visibility="collapsed"
                )
                or ""
            ]
        entries = sorted(words.of_version(result, version), key=lambda entry: entry["radius"])
        pages = math.ceil(len(entries) / _PAGE)
        page = st.pagination(pages, key=f"brackets-{result['folder']}") if pages > 1 else 1
        remark("Blue: proved to keep the prediction. Orange: an attack changes it. Grey: unknown. Most fragile first.")
    scale = 1.1 * max(entry["attack"] or entry["radius"] for entry in result["images"]) or 1
    shown = entries[(page - 1) * _PAGE : page * _PAGE]
    for start in range(0, len(shown), _COLUMNS):
        for column, entry in zip(st.columns(_COLUMNS), shown[start : start + _COLUMNS], strict=False):
            column.container(border=True).html(_card(result, entry, scale))


def _card(result: CertifyResult, entry: Certificate, scale: float) -> str:
    radius, attack = (words.size_of(result["norm"], size) for size in (entry["radius"], entry["attack"]))
    ends = [100 * entry["radius"] / scale, 100 * (entry["attack"] or scale) / scale]
    label = f"label {entry['label']}" if entry["label"] else "no label" if entry["right"] is None else "in no class"
    name = escape(f"{entry['item']} · {label}{' · predicted wrongly' * (entry['right'] is False)}")
    verdict = f" · At ε: {entry['verdict']}" if entry["verdict"] else ""
    noise = f'<p class="fr-remark fr-muted">{escape(words.noise_of(result, entry))}</p>' if result["noise"] else ""
    return (
        f'<div class="fr-case">{tiles_html(_tiles(entry), 3)}'
        f'<div class="fr-bracket" style="--proved: {ends[0]:.2f}%; --broken: {ends[1]:.2f}%"></div>'
        f'<p class="fr-remark fr-ends">Certified radius <b>{radius}</b> · Smallest attack <b>{attack}</b>{verdict}</p>'
        f'<span class="fr-line fr-remark fr-muted" title="{name}">{name}</span>{noise}</div>'
    )


def _tiles(entry: Certificate) -> list[Tile]:
    files = (entry["input"], entry["counterexample"])
    try:
        arrays = [255 * np.load(file).transpose(1, 2, 0) for file in files if file]
    except (OSError, ValueError, EOFError):  # The cache was cleared.
        return []
    if entry["attacked"] is None:
        picture = encode(Image.fromarray(arrays[0].round().astype(np.uint8)), THUMBNAIL)
        return [Tile(entry["item"], picture, "Image", f"Model: {entry['predicted']}")]
    tiles = comparison_tiles(entry["item"], compared(*arrays), entry["predicted"], entry["attacked"])
    return [tiles[0]._replace(caption="Image"), tiles[1]._replace(caption="Counterexample"), tiles[2]]


def _accuracy_figure(result: CertifyResult) -> go.Figure:
    figure = go.Figure()
    unit = 255 if result["norm"] == "linf" else 1
    end = 1.05 * unit * max(curve["epsilon"][-1] for curve in result["curves"]) or 1
    for index, curve in enumerate(result["curves"]):
        sizes = [*(unit * size for size in curve["epsilon"]), end]
        # A radius holds up to its own size, and an attack from its own size on.
        lines = {
            "certified": ([*curve["certified"], 0], "vh", "solid"),
            "not broken by the attack": ([*curve["unbroken"], curve["unbroken"][-1]], "hv", "dot"),
        }
        for name, (shares, shape, dash) in lines.items():
            line = {"color": PALETTE[index % len(PALETTE)], "shape": shape, "dash": dash}
            figure.add_scatter(x=sizes, y=shares, mode="lines", line=line, name=f"Version {curve['version']}, {name}")
    figure.update_xaxes(title="ε under L∞, in 255ths" if unit > 1 else "ε under L2", fixedrange=True)
    figure.update_yaxes(title="Accuracy", tickformat=".0%", range=[-0.02, 1.02], fixedrange=True)
    return figure.update_layout(height=380, margin={"l": 0, "r": 10, "t": 10, "b": 0})
