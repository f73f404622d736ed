"""Attacks and statistical bounds, against models whose distances and rates are known in closed form."""

import runpy

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from blind_task import CLASSES
from failrank import Project
from failrank.certification.black_box import Target, square_search
from failrank.certification.sampling import exact_interval
from failrank.cli import main
from failrank.store.folder import ProjectFolder
from failrank.wording import certificates as words
from failrank.workflows.certify.attacking import confirmed, gradient_leads
from failrank.workflows.certify.results import cache_certificates, cached_certificates, certificates_folder
from failrank.workflows.certify.sampling import sampled_bound

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

GREY = torch.full((3, 4, 4), 0.5)
WEIGHTS = torch.randn(48, generator=torch.Generator().manual_seed(0))
MODELS = """
import torch
from torch import nn

class Colours(nn.Module):
    def __init__(self, after):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(10.0))
        self.after = after

    def forward(self, images):
        return self.after(self.scale * images.mean(dim=(2, 3)))

def gelu():
    return Colours(nn.GELU())

def plain():
    return Colours(nn.Identity())

def half():
    return Colours(nn.Identity()).half()

def flat():
    return Colours(lambda logits: (1000 * logits).round() / 1000)

def deaf():
    return Colours(lambda logits: 0 * logits.cos() + torch.tensor([1.0, 0, 0]))

def sine():
    return Colours(lambda logits: 10 * (logits / 10).sin())
"""


def plane(weights, gap, norm="linf"):
    """Class 1 wins once `weights` times the change from grey is over `gap`."""

    def logits(images):
        lead = (images.flatten(1) - 0.5) @ weights - gap
        return torch.stack([torch.zeros_like(lead), lead], dim=1)

    return Target(logits, GREY, 0, norm, 1e-3)


def bound_of(target, seed, kind, strength, samples=200):
    sampling = {"kind": kind, "strength": strength, "samples": samples, "confidence": 0.9}
    return sampled_bound(target, sampling, np.random.default_rng(seed), lambda done: None)


@pytest.fixture
def project_of(tmp_path, images):
    """Each model ranks the mean colours, so "r/1.png", at (249, 10, 20), is 114.5 levels from blue."""
    (file := tmp_path / "models.py").write_text(MODELS)

    def create(name):
        model = f"{file}:{name.removesuffix('.onnx')}"
        if name.endswith(".onnx"):
            module = runpy.run_path(file)[name.removesuffix(".onnx")]().eval()
            torch.onnx.export(module, (torch.rand(1, 3, 8, 8),), model := tmp_path / name, dynamo=False)
        return Project.create(tmp_path / "project", images, model, classes=CLASSES, encoder="none", size=8)

    return create


@pytest.mark.parametrize("rate", [0.001, 0.02, 0.3, 0.49])
@pytest.mark.parametrize("kind", ["gaussian", "uniform"])
def test_the_interval_covers_a_known_rate(kind, rate):
    size = 0.05
    if kind == "gaussian":
        target = plane(WEIGHTS, size * float(WEIGHTS.norm()) * stats.norm.isf(rate))
    else:  # The sum of two values' noise is triangular.
        target = plane(torch.eye(48)[:2].sum(dim=0), 2 * size * (1 - (2 * rate) ** 0.5))
    bounds = [bound_of(target, seed, kind, size) for seed in range(300)]
    assert np.mean([bound["low"] <= rate <= bound["high"] for bound in bounds]) >= 0.88
    assert stats.binomtest(sum(bound["changed"] for bound in bounds), 300 * 200, rate).pvalue > 0.001
    assert max(bound["high"] - bound["low"] for bound in bounds) < 0.125


def test_each_transformation_and_direction_is_as_likely_as_another():
    """Only one direction of one of the nine darkens grey by 0.14."""
    bound = bound_of(plane(torch.full((48,), -1 / 48), 0.14), 0, "transformations", 2, samples=900)
    assert 0.035 < bound["low"] < 1 / 18 < bound["high"] < 0.08


@pytest.mark.parametrize(("changed", "samples"), [(0, 1), (0, 500), (3, 500), (17, 40), (40, 40)])
def test_the_interval_is_scipys_and_its_words_contain_it(changed, samples):
    low, high = exact_interval(changed, samples, 0.99)
    assert (low, high) == pytest.approx(tuple(stats.binomtest(changed, samples).proportion_ci(0.99)), abs=1e-9)
    shown = [float(end.removesuffix("%")) for end in words.interval_of({"low": low, "high": high}).split(" to ")]
    assert 99 * low <= shown[0] <= 100 * low and 100 * high <= shown[1] <= 101 * high


@pytest.mark.parametrize(("norm", "dual"), [("linf", 1), ("l2", 2)])
def test_attacks_come_close_to_the_distance_to_a_plane(norm, dual):
    target = plane(WEIGHTS, 1.0, norm)
    exact = float(1.001 / WEIGHTS.norm(dual))
    (distance,), (point,) = gradient_leads(target.logits, [target])
    found, search = confirmed(target, distance, point, np.random.default_rng(0))
    assert (search, exact * 0.9999 < found.distance < 1.005 * exact) == ("gradients", True)
    # Without gradients every value moves by as much, so under L2 the best is the corner that L∞ gives.
    corner = float(1.001 / WEIGHTS.norm(1)) * (1 if norm == "linf" else 48**0.5)
    assert corner * 0.9999 < square_search(target, np.random.default_rng(0)).distance < 1.1 * corner


@pytest.mark.parametrize(
    ("model", "cause", "search"),
    [
        ("gelu", "unsupported layer: gelu", "gradients"),
        ("half", "half precision", "gradients"),
        ("flat", "unsupported layer: round", "scores"),
        ("sine.onnx", "Sin", "scores"),
    ],
)
def test_a_model_without_a_proof_gets_an_attack_and_a_bound(project_of, model, cause, search):
    project = project_of(model)
    assert cause in project.selectors()["certified_radius"]
    result = project.certify("r/1.png", epsilon=0.5, noise="uniform")
    (entry,) = result["images"]
    assert (entry["radius"], entry["noise_level"], cause in entry["no_proof"]) == (None, None, True)
    assert (entry["search"], entry["attacked"], entry["verdict"]) == (search, "b", "violated")
    assert 114.4 < 255 * entry["attack"] < 116
    change = np.load(entry["counterexample"]) - np.load(entry["input"])
    assert np.abs(change).max() == pytest.approx(entry["attack"])
    assert result["sampling"] == {"kind": "uniform", "strength": 8 / 255, "samples": 500, "confidence": 0.99}
    assert entry["sampled"] == {"changed": 0, "samples": 500, "low": 0, "high": pytest.approx(1 - 0.005 ** (1 / 500))}


def test_a_merged_class_is_attacked_as_the_sum_of_its_outputs(project_of):
    project = project_of("plain")
    project.merge_classes(["g", "b"], into="cold")
    (entry,) = project.certify("r/1.png", samples=1)["images"]
    assert (entry["radius"], entry["attacked"]) == (None, "cold")
    assert entry["attack"] == pytest.approx((2490 / 255 - np.logaddexp(100 / 255, 200 / 255)) / 20, rel=0.005)


def test_the_command_says_what_is_not_known(project_of, capsys):
    assert main(["certify", str(project_of("deaf").path), "--items", "r/1.png", "--epsilon", "2/255"]) == 0
    text = capsys.readouterr().out
    assert "no proof  none found up to 249/255      -  undecided" in text
    assert "Statistical bound, not a proof" in text and "Gaussian noise with σ = 8/255" in text
    assert "0 of 500" in text and "0% to 1.06%" in text


def test_a_bound_can_be_asked_for_beside_a_proof(tmp_path, images):
    one_value = nn.Sequential(nn.Flatten(), nn.Linear(12, 3))
    one_value[1].weight.data = torch.zeros(3, 12).index_put((torch.tensor(0), torch.tensor(0)), torch.tensor(1.0))
    one_value[1].bias.data = torch.tensor([0, 229 / 255, 0])
    project = Project.create(tmp_path / "project", images, one_value, classes=CLASSES, encoder="none", size=2)
    plain = project.certify("r/1.png")
    assert (plain["sampling"], plain["images"][0]["sampled"], plain["images"][0]["no_proof"]) == (None, None, None)
    (entry,) = project.certify("r/1.png", sample="uniform", strength=40 / 255, samples=4000)["images"]
    assert entry["radius"] == plain["images"][0]["radius"]
    assert 0.22 < entry["sampled"]["low"] < 0.25 < entry["sampled"]["high"] < 0.28


def test_open_audit_images_are_not_drawn(project_of):
    project = project_of("gelu")
    drawn = project.audit(len(project.items) - 2)
    assert {entry["item"] for entry in project.certify(n=2, samples=1)["images"]} == set(project.items) - set(drawn)


def test_an_earlier_releases_certificates_still_read(project_of):
    folder = ProjectFolder(project_of("gelu").path)
    entry = {"item": "r/1.png", "version": 0, "predicted": "r", "radius": 0.2, "attack": None, "input": "1.npy"}
    entry |= dict.fromkeys(("label", "right", "attacked", "verdict", "noise_level", "counterexample"))
    old = {"source": "pool", "norm": "linf", "epsilon": None, "noise": None, "images": [entry]}
    cache_certificates(folder, certificates_folder(folder) / "old", old)
    result = cached_certificates(folder)
    assert words.summary_of(result, 0).endswith("radius is 51/255, and no attack was found.")
    assert words.bracket_rows(result, result["images"])[1] == ["r/1.png", "r", "51/255", "none found", "-"]
