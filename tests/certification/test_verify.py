"""`failrank verify` on networks: verdicts against an exact distance, and each complete method alone."""

import gzip
import json
import time
from types import SimpleNamespace

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx import TensorProto, helper
from torch import nn

from failrank import FailrankError, verify
from failrank.certification.bounds import Crown
from failrank.certification.input_splitting import split_inputs
from failrank.certification.milp import solve_goals
from failrank.certification.optimising import bound_goals
from failrank.certification.regions import Goals, Regions
from failrank.certification.relu_splitting import ReluSplitting
from failrank.certification.search import Problem, Violated
from failrank.certification.tracing import trace
from failrank.cli import main
from failrank.formats.deadline import OutOfTime
from failrank.formats.properties import Verdict
from small_networks import SHAPE, dense_network, exact_distance, random_network

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:Constant folding"
)

METHODS = {
    "milp": lambda problem, bounds: solve_goals(problem, bounds, 60),
    "relus": lambda problem, bounds: ReluSplitting(problem, bounds).prove(),
    "inputs": lambda problem, _: split_inputs(problem),
}


def exported(folder, model, shape, dtype=torch.float32):
    torch.onnx.export(model, (torch.rand(shape, dtype=dtype),), folder / "net.onnx", dynamo=False)
    return folder / "net.onnx"


def written(folder, lower, upper, outputs, violation):
    lines = [
        f"(declare-const {name}_{i} Real)" for name, count in (("X", len(lower)), ("Y", outputs)) for i in range(count)
    ]
    lines += [f"(assert (>= X_{i} {low})) (assert (<= X_{i} {upper[i]}))" for i, low in enumerate(lower)]
    (folder / "prop.vnnlib").write_text("\n".join([*lines, f"(assert {violation})"]))
    return folder / "prop.vnnlib"


def robustness(folder, model, image, radius):
    own, classes = int(model(image).argmax()), model(image).numel()
    rivals = " ".join(f"(>= Y_{rival} Y_{own})" for rival in range(classes) if rival != own)
    ends = [(image.flatten() + sign * radius).clamp(0, 1).tolist() for sign in (-1, 1)]
    return written(folder, *ends, classes, f"(or {rivals})")


@settings(max_examples=8)
@given(st.sampled_from([(4, 7, 6, 3), (14, 8, 6, 3)]), st.integers(0, 999))
def test_the_verdict_turns_at_the_exact_distance(tmp_path_factory, widths, seed):
    model, image, folder = dense_network(widths, seed), torch.rand(widths[0]), tmp_path_factory.mktemp("turn")
    assume(0.01 < (exact := exact_distance(model, image)) < 1)
    network = exported(folder, model, (1, widths[0]))
    below, above = (verify(network, robustness(folder, model, image, exact * factor)) for factor in (0.98, 1.02))
    assert (below["verdict"], below["counterexample"], above["verdict"]) == ("holds", None, "violated")
    point = torch.tensor(above["counterexample"])
    assert (point - image).abs().max() <= 1.02 * exact + 1e-6
    assert model(point).argmax() != model(image).argmax()
    assert above["outputs"] == pytest.approx(model(point).tolist(), abs=1e-4)


@pytest.fixture(scope="module")
def solved():
    """Six networks, each with an image and its exact distance."""
    pairs = [(dense_network((4, 8, 8, 3), seed), torch.rand(1, 4)) for seed in range(6)]
    return [(model, image, exact_distance(model, image[0])) for model, image in pairs]


@pytest.mark.parametrize("method", METHODS)
def test_each_complete_method_alone_proves_what_bounds_cannot_and_never_what_is_false(solved, method):
    beyond_bounds = 0
    for model, image, exact in solved:
        network = trace(model, image)
        goals = Goals.keeping(model(image), model(image).argmax(dim=1)).tightened(model(image))

        def replay(point, model=model, image=image):
            return point.numpy() if model(point).argmax() != model(image).argmax() else None

        for factor in (0.9, 1.05) if exact < 1 else ():
            region = Regions.around(image, torch.tensor([exact * factor]), "linf")
            problem = Problem(network, region, goals, replay, time.monotonic() + 600)
            if ((bounds := bound_goals(Crown(network, region), goals, 5)).least > 0).all():
                assert factor < 1
                continue
            try:
                proved = METHODS[method](problem, bounds)
            except Violated:
                proved = None
            # Splitting ReLUs may end on a part that it cannot settle, which is what the MILP is for.
            assert proved is (factor < 1 or None) or (method, proved) == ("relus", False)
            beyond_bounds += proved is True
    assert beyond_bounds >= 2


@pytest.mark.parametrize("method", ["relus", "inputs"])
def test_a_search_that_is_out_of_time_says_so(method):
    model = dense_network((4, 8, 8, 3), 0)
    network, region = trace(model, image := torch.rand(1, 4)), Regions.boxes(torch.zeros(1, 4), torch.ones(1, 4))
    goals = Goals(torch.ones(1, 1, 1, 3), torch.full((1, 1, 1), -99.0))
    with pytest.raises(OutOfTime):
        METHODS[method](Problem(network, region, goals, lambda _: image, 0), bound_goals(Crown(network, region), goals))


@pytest.fixture
def absolute(tmp_path):
    """Y_0 = |X_0| and Y_1 = X_0 + X_1."""

    class Absolute(nn.Module):
        def forward(self, x):
            return torch.stack([x[:, 0].relu() + (-x[:, 0]).relu(), x[:, 0] + x[:, 1]], dim=1)

    return exported(tmp_path, Absolute(), (1, 2))


@pytest.mark.parametrize(
    ("violation", "verdict"),
    [
        ("(>= Y_0 1.01)", "holds"),
        ("(>= Y_0 1)", "violated"),
        ("(> Y_0 1)", "unknown"),  # It holds by nothing at all, and a proof must clear rounding.
        ("(and (<= Y_0 0.2) (>= Y_1 1.3))", "holds"),
        ("(and (<= Y_0 0.2) (>= Y_1 1.19))", "violated"),
        ("(or (>= Y_0 2) (and (>= Y_1 1.5) (<= X_0 0.4)))", "holds"),
        ("(< Y_0 (- X_0 0.01))", "holds"),
        ("(and (>= (- X_0 X_1) 1.5) (>= Y_1 0.6))", "holds"),
        ("(and (>= (- X_0 X_1) 1.5) (>= Y_1 0.4))", "violated"),
        ("(>= X_0 2)", "holds"),
        ("(= X_0 0.1)", "violated"),
    ],
)
def test_properties_worked_by_hand(tmp_path, absolute, violation, verdict):
    assert verify(absolute, written(tmp_path, [-1, -1], [1, 1], 2, violation), timeout=600)["verdict"] == verdict


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.forward = formula


def spike(x):
    """1 at 0.3, and 0 from 1e-4 away."""
    return (1 - 1e4 * ((x - 0.3).relu() + (0.3 - x).relu())).relu()


@pytest.mark.parametrize(
    ("formula", "ends", "violation", "verdict"),
    [
        (lambda x: (3.01 - x).relu(), (3, 1e6), "(>= Y_0 0.005)", "violated"),
        (lambda x: x.clamp(-1e4, 1e4), (0.5, 1.0004), "(>= Y_0 1.0002)", "violated"),
        (lambda x: spike((1e-10 * x).relu() * 1e10), (0, 1), "(>= Y_0 0.5)", "violated"),
        (lambda x: spike(1e-10 * x), (0, 1e10), "(>= Y_0 0.5)", "violated"),
        (lambda x: 1e-7 * x, (1, 2), "(<= Y_0 0)", "holds"),
        (lambda x: (2 * x).relu(), (-1, 1), "(< Y_0 0)", "holds"),
    ],
)
def test_scales_far_from_one_do_not_turn_a_verdict(tmp_path, formula, ends, violation, verdict):
    prop = written(tmp_path, ends[:1], ends[1:], 1, violation)
    assert verify(exported(tmp_path, Formula(formula), (1, 1)), prop, timeout=600)["verdict"] == verdict


NEARLY_ONE = torch.tensor([1 + 1e-8], dtype=torch.float64)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (spike(x) * NEARLY_ONE - spike(x)) * 1e8,
        lambda x: (spike(x) @ NEARLY_ONE[None] - spike(x)) * 1e8,
        lambda x: (spike(x) * NEARLY_ONE - spike(x)).relu() * 1e8,
    ],
)
def test_what_single_precision_rounds_away_is_not_proved_absent(tmp_path, formula):
    assert formula(torch.tensor([[0.3]], dtype=torch.float64)) > 0.6
    network = exported(tmp_path, Formula(formula), (1, 1), torch.float64)
    assert verify(network, written(tmp_path, [0], [1], 1, "(>= Y_0 0.5)"), timeout=2)["verdict"] != "holds"


def test_a_time_out_is_unknown_and_the_command_prints_one_value(tmp_path, absolute, capsys):
    (packed := tmp_path / "net.onnx.gz").write_bytes(gzip.compress(absolute.read_bytes()))
    command = ["verify", str(packed), str(written(tmp_path, [-1, -1], [1, 1], 2, "(>= Y_0 5)"))]
    for timeout, verdict in (("1e-6", "unknown"), ("600", "holds")):
        assert main([*command, "--timeout", timeout, "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["verdict"] == verdict
    written(tmp_path, [-1, -1], [1, 1], 2, "(>= Y_1 2)")
    assert main(command) == 0
    assert "Counterexample: X_0 = 1, X_1 = 1\n" in capsys.readouterr().out


def test_the_start_of_the_command_counts_toward_its_limit(tmp_path, absolute, capsys, monkeypatch):
    monkeypatch.setattr("failrank.cli.time", SimpleNamespace(monotonic=lambda: time.monotonic() - 600))
    prop = written(tmp_path, [-1, -1], [1, 1], 2, "(>= Y_0 5)")
    assert main(["verify", str(absolute), str(prop), "--timeout", "600", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["reason"] == "the time ran out"


def test_a_property_is_not_read_on_after_the_time_has_run_out(tmp_path, absolute):
    prop = written(tmp_path, [-1, -1], [1, 1], 2, "(>= Y_0 never_reached)")
    result = verify(absolute, prop, timeout=1e-6)
    assert (result["verdict"], result["reason"]) == ("unknown", "the time ran out")


def test_no_further_box_is_begun_after_the_time_has_run_out(tmp_path, absolute, monkeypatch):
    begun = []

    def slow_search(problem):
        begun.append(problem)
        monkeypatch.setattr("failrank.formats.deadline.monotonic", lambda: problem.deadline)
        return Verdict("holds", "proved by CROWN")

    monkeypatch.setattr("failrank.certification.properties.verify", slow_search)
    prop = written(tmp_path, [-1, -1], [1, 1], 2, "(and (>= Y_0 5) (or (<= X_0 0) (>= X_0 0.5)))")
    assert (verify(absolute, prop, timeout=600)["verdict"], len(begun)) == ("unknown", 1)


def test_a_smooth_network_is_decided_on_either_side_of_its_maximum(tmp_path):
    model = dense_network((2, 6, 6, 1), 3, nn.Sigmoid)
    highest = model(torch.cartesian_prod(*[torch.linspace(-3, 3, 300)] * 2)).max().item()
    properties = (written(tmp_path, [-3, -3], [3, 3], 1, f"(>= Y_0 {highest + gap})") for gap in (0.01, -0.01))
    assert [verify(exported(tmp_path, model, (1, 2)), each)["verdict"] for each in properties] == ["holds", "violated"]


@pytest.mark.parametrize("block", ["conv", "batch norm", "max pool", "average pool", "residual"])
def test_an_exported_convolutional_network_is_verified(tmp_path, block):
    model, image = random_network(block, "relu", 1), torch.rand(SHAPE)
    if block == "average pool":
        del model[0][3]  # ONNX has no uneven adaptive pooling.
        model[1] = nn.Linear(27, 8).requires_grad_(False)
    assert verify(exported(tmp_path, model, SHAPE), robustness(tmp_path, model, image, 1e-4))["verdict"] == "holds"


def one_node(operator):
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in (("x", SHAPE), ("y", None))
    ]
    graph = helper.make_graph([helper.make_node(operator, ["x"], ["y"])], "one", *ends)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def test_files_that_cannot_be_verified_are_named_with_the_cause(tmp_path, absolute):
    good = written(tmp_path, [0] * 72, [1] * 72, 72, "(>= Y_0 5)")
    for name, content, message in (
        ("erf.onnx", one_node("Erf").SerializeToString(), "unsupported layer: Erf"),
        ("soft.onnx", one_node("Softmax").SerializeToString(), "unsupported layer: softmax"),
        ("empty.onnx", b"", "cannot be loaded as ONNX"),
        ("swapped.onnx", good.read_bytes(), "cannot be loaded as ONNX"),
    ):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(FailrankError, match=f"{name}: .*{message}"):
            verify(tmp_path / name, good)
    with pytest.raises(FailrankError, match=r"is for 72 inputs and 72 outputs, but net\.onnx has 2 and 2"):
        verify(absolute, good)
    written(tmp_path, [0, 0], [1, 1], 2, "(>= Y_0 5)").write_text(good.read_text().replace("(assert (<= X_1 1))", ""))
    with pytest.raises(FailrankError, match="X_1 needs a lower and an upper limit"):
        verify(absolute, good)
    with pytest.raises(FailrankError, match="timeout: must be above 0"):
        verify(absolute, good, timeout=float("nan"))
