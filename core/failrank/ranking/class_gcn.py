"""This graph convolution carries the true classes of labeled items to their look-alikes."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.nn import MessagePassing

from failrank.records import Floats, Ints, Mask

# An edge weighs its similarity to this power.
POWER = 3
# For each message, in the order of `ClassConv.message`. A negative weight speaks for the prediction.
START_WEIGHTS = (-1.0, 1.0, 0.2, 0.0, 0.0)
# Messages that sum to much less than this say little.
START_SCALE = 0.02
WIDTH = 8
# The penalty on leaving the starting weights is fixed, so that a few labels cannot overrule it.
PULL = 100.0
STEPS = 30


class ClassConv(MessagePassing):  # type: ignore[misc]
    """A relational graph convolution corrects the model's own log odds of being wrong.

    A message says how the sender's class relates to the receiver's prediction, so no weight belongs to any one class.
    """

    def __init__(self, seed: int) -> None:
        super().__init__(aggr="sum", node_dim=0)
        generator = torch.Generator().manual_seed(seed % 2**64)
        inputs = len(START_WEIGHTS) + 1
        self.log_scales = nn.Parameter(torch.full((len(START_WEIGHTS),), START_SCALE).log())
        self.weights = nn.Parameter(torch.tensor([*START_WEIGHTS, 1.0]))
        self.bias = nn.Parameter(torch.zeros(1))
        self.hidden = nn.Parameter(torch.randn(inputs, WIDTH, generator=generator) / inputs)
        self.output = nn.Parameter(torch.zeros(WIDTH))

    def receive(self, predicted: Ints, senders: Ints, edges: Ints, similarity: Floats, share: Floats) -> Floats:
        """Return each receiver's summed messages, (R, 5).

        Args:
            predicted: The receivers' predictions, (R,).
            senders: The senders' true classes and their predictions, (S, 2).
            edges: An index of a sender and one of a receiver, (2, E).
            similarity: Of the two, (E,), which is not negative.
            share: The sender's class's share of the receiver's doubt, (E,).
        """
        sums: Tensor = self.propagate(
            torch.from_numpy(edges),
            truth=(torch.tensor(senders[:, 0]), None),
            predicted=(torch.tensor(senders[:, 1]), torch.tensor(predicted)),
            similarity=torch.from_numpy(similarity),
            share=torch.from_numpy(share),
            size=(len(senders), len(predicted)),
        )
        return sums.numpy()

    def message(
        self, truth_j: Tensor, predicted_j: Tensor, predicted_i: Tensor, similarity: Tensor, share: Tensor
    ) -> Tensor:
        """The sender is of the predicted class, of another, of a likely other, or was predicted alike: wrong, right."""
        weight = similarity**POWER
        agrees = weight * (truth_j == predicted_i)
        differs = weight - agrees
        alike = predicted_j == predicted_i
        return torch.stack([agrees, differs, differs * share.sqrt(), differs * alike, agrees * alike], dim=1)

    def forward(self, sums: Tensor, own: Tensor) -> Tensor:
        """Return the log odds of failure, from the summed messages and the model's own."""
        # Under a log, a weight multiplies the odds as a vote does in Bayes' rule, and a crowd cannot drown the rest.
        inputs = torch.column_stack([(sums * (-self.log_scales).exp()).log1p(), own])
        return inputs @ self.weights + self.bias + (inputs @ self.hidden).tanh() @ self.output

    def log_odds(self, sums: Floats, own: Floats) -> Floats:
        with torch.no_grad():
            return np.asarray(self(torch.from_numpy(sums), torch.from_numpy(own)).numpy(), dtype=np.float64)

    def learn(self, sums: Floats, own: Floats, wrong: Mask) -> None:
        """Fit the weights to the labeled items, given what each received from the others."""
        inputs = (torch.from_numpy(sums), torch.from_numpy(own))
        targets = torch.from_numpy(wrong).float()
        start = nn.utils.parameters_to_vector(self.parameters()).detach()
        optimizer = torch.optim.LBFGS(self.parameters(), max_iter=STEPS, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            drift = nn.utils.parameters_to_vector(self.parameters()) - start
            misfit = binary_cross_entropy_with_logits(self(*inputs), targets, reduction="sum")
            total = (misfit + PULL * drift @ drift / 2) / (PULL + len(targets))
            total.backward()  # type: ignore[no-untyped-call]
            return total

        optimizer.step(loss)  # type: ignore[no-untyped-call]
