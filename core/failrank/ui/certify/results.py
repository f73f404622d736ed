"""Certificates on the page: each image's bracket with its counterexample, and certified accuracy against ε."""

import math
import re
from html import escape
from pathlib import Path

import numpy as np
import plotly.graph_objects as go
import streamlit as st
from PIL import Image

from failrank.images.data_uris import THUMBNAIL, encode
from failrank.results import CachedCertificates, Certificate, CertifyResult
from failrank.ui.shell.charts import PALETTE, STILL
from failrank.ui.shell.grid.tiles import blind_among
from failrank.ui.shell.pictures import compared, comparison_tiles
from failrank.ui.shell.widgets import Tile, notice, remark, tiles_html
from failrank.wording import certificates as words
from failrank.wording.common import counted
from failrank.workspace import Workspace

_PAGE = 12
_COLUMNS = 3


def show_certificates(workspace: Workspace, result: CachedCertificates) -> None:
    versions = [curve["version"] for curve in result["curves"]]
    if workspace.version not in versions:
        remark(f"These results are not for version {workspace.version}, which is in use.")
    notice("\n".join(words.summary_of(result, version) for version in versions))
    brackets, accuracy = st.tabs(["Images", "Accuracy under attack"])
    with brackets:
        _brackets(workspace, result, versions)
    with accuracy:
        st.plotly_chart(_accuracy_figure(result), config=STILL, key="certified", width=1000)
        entries = words.of_version(result, versions[0])
        text = "The true accuracy under attack, on these images, is at most the dotted line."
        if any(entry["radius"] is not None for entry in result["images"]):
            text += " It is at least the solid one, which is proved."
        if unlabeled := sum(entry["right"] is None for entry in entries):
            text += f" {unlabeled:,} of the {len(entries):,} have no label, and count as right."
        remark(text)


def _brackets(workspace: Workspace, result: CachedCertificates, versions: list[int]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        version = workspace.version if workspace.version in versions else versions[-1]
        if len(versions) > 1:
            chosen = st.segmented_control(
                "Version",
                versions,
                default=version,
                format_func="Version {}".format,
                required=True,
                label_visibility="collapsed",
            )
            version = version if chosen is None else chosen
        entries = sorted(words.of_version(result, version), key=_fragility)
        blind = _open_audit_items(workspace, result)
        hidden = sum(entry["item"] in blind for entry in entries)
        proved = "" if entries[0]["no_proof"] else "blue sizes are proved to keep the prediction, "
        entries = [entry for entry in entries if entry["item"] not in blind]
        pages = math.ceil(len(entries) / _PAGE)
        page = st.pagination(pages, key=f"brackets-{result['folder']}-{pages}") if pages > 1 else 1
        bar = f"A bar runs from small changes to large: {proved}grey ones are unknown, and orange begins at an attack."
        remark(f"{words.UNITS[result['norm']]} {bar} The most fragile come first.")
    if hidden:
        remark(f"Not shown until answered on the Label page: {counted(hidden, 'audit image')}.")
    scale = 1.1 * max(entry["attack"] or entry["radius"] or 0 for entry in result["images"]) or 1
    shown = entries[(page - 1) * _PAGE : page * _PAGE]
    for start in range(0, len(shown), _COLUMNS):
        for column, entry in zip(st.columns(_COLUMNS), shown[start : start + _COLUMNS], strict=False):
            with column.container(border=True):
                tiles = _tiles(entry)
                st.html(_card(result, entry, tiles, scale))
                if tiles and entry["counterexample"]:
                    _download(entry, Path(entry["counterexample"]))


def _fragility(entry: Certificate) -> tuple[float, float]:
    return entry["radius"] or 0, entry["attack"] or math.inf


def _open_audit_items(workspace: Workspace, result: CertifyResult) -> set[str]:
    """A card tells the prediction, which must not sway their answers."""
    items = {entry["item"] for entry in result["images"] if result["source"] == "pool"}
    rows = np.array([workspace.row_of[item] for item in items if item in workspace.row_of], dtype=np.int64)
    return {workspace.names[row] for row in rows[blind_among(workspace, rows, sorting=False)]}


def _card(result: CertifyResult, entry: Certificate, tiles: list[Tile], scale: float) -> str:
    radius = words.radius_of(result["norm"], entry)
    attack = words.attack_of(result["norm"], entry)
    ends = [100 * (entry["radius"] or 0) / scale, 100 * (entry["attack"] or scale) / scale]
    label = f"label {entry['label']}" if entry["label"] else "no label" if entry["right"] is None else "in no class"
    name = escape(f"{entry['item']} · {label}{' · predicted wrongly' * (entry['right'] is False)}")
    verdict = f" · At ε: {words.VERDICTS[entry['verdict']]}" if entry["verdict"] else ""
    chances = [escape(words.noise_of(result, entry))]
    if result["sampling"] and entry["sampled"]:
        sampled = escape(words.sampled_text(result["sampling"], entry["sampled"]))
        chances.append(f"<b>Statistical bound, not a proof.</b> {sampled}")
    apart = "".join(f'<p class="fr-remark fr-sampled">{text}</p>' for text in chances if text)
    return (
        f'<div class="fr-case"><span class="fr-line fr-remark fr-muted" title="{name}">{name}</span>'
        f"{tiles_html(tiles, 3)}"
        f'<div class="fr-bracket" style="--proved: {ends[0]:.2f}%; --broken: {ends[1]:.2f}%"></div>'
        f'<p class="fr-remark fr-ends">Certified radius: <b>{radius}</b>'
        f" · Smallest attack: <b>{attack}</b>{verdict}</p>"
        f"{apart}</div>"
    )


def _download(entry: Certificate, file: Path) -> None:
    st.download_button(
        "Download the counterexample",
        file.read_bytes,
        f"{re.sub(r'[^A-Za-z0-9]+', '-', Path(entry['item']).stem)[:80]}-counterexample-v{entry['version']}.npy",
        "application/octet-stream",
        key=f"counterexample-{file.name}",
        help="A NumPy array shaped (3, height, width), from 0 to 1. An image file would round most attacks away.",
        on_click="ignore",
        icon=":material/download:",
        type="tertiary",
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
        if words.of_version(result, curve["version"])[0]["no_proof"]:
            del lines["certified"]
        for name, (shares, shape, dash) in lines.items():
            line = {"color": PALETTE[index % len(PALETTE)], "shape": shape, "dash": dash}
            figure.add_scatter(x=sizes, y=shares, mode="lines", line=line, name=f"Version {curve['version']}, {name}")
    figure.update_xaxes(title="Size under L∞, in 255ths" if unit > 1 else "Size under L2", fixedrange=True)
    figure.update_yaxes(title="Accuracy", tickformat=".0%", range=[-0.02, 1.02], fixedrange=True)
    return figure.update_layout(showlegend=True, height=380, margin={"l": 0, "r": 10, "t": 10, "b": 0})
