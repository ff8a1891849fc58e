"""The link scorer in PyTorch, and its training loop. `postprocessing/link_scorer.py` runs the same network in NumPy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from railpath.postprocessing.link_features import LinkCandidates
from railpath.postprocessing.link_scorer import Weights
from railpath.structures.arrays import Indices
from railpath.training.links.examples import IGNORED

CHANNEL_COUNT = 48
BATCH_PAIR_COUNT = 1000
LEARNING_RATE, WEIGHT_DECAY = 8e-3, 0.05

Example = tuple[LinkCandidates, Indices]


class LinkBatch(NamedTuple):
    even_features: Tensor
    odd_features: Tensor
    sources: Tensor
    targets: Tensor
    labels: Tensor


class LinkScorer(nn.Module):
    def __init__(self, even_count: int, odd_count: int) -> None:
        super().__init__()
        self.even = nn.Linear(even_count, CHANNEL_COUNT)
        self.odd = nn.Linear(odd_count, CHANNEL_COUNT, bias=False)
        self.encoder = nn.Linear(CHANNEL_COUNT, CHANNEL_COUNT)
        self.head = nn.Linear(3 * CHANNEL_COUNT, CHANNEL_COUNT)
        self.output = nn.Linear(CHANNEL_COUNT, 1)

    def forward(self, batch: LinkBatch) -> Tensor:
        even = self.even(batch.even_features)
        odd = self.odd(batch.odd_features)
        embedding = self.encoder(torch.stack([even + odd, even - odd]).relu()).relu().sum(dim=0)  # (pairs, channels)
        pooled = embedding.new_zeros(int(torch.maximum(batch.sources, batch.targets).max()) + 1, CHANNEL_COUNT)
        pooled = pooled.scatter_reduce(0, batch.sources[:, None].expand_as(embedding), embedding, "amax")
        context = [pooled.index_select(0, batch.sources), pooled.index_select(0, batch.targets)]
        return self.output(self.head(torch.cat([embedding, *context], dim=1)).relu())[:, 0]


def collate_examples(examples: Sequence[Example]) -> LinkBatch:
    """Concatenates `examples`, with distinct port numbers for each."""
    offsets = np.cumsum([0, *(len(candidates.port_indices) for candidates, _ in examples)])
    columns = [
        (each.even_features, each.odd_features, each.sources + offset, each.targets + offset, labels)
        for (each, labels), offset in zip(examples, offsets)
    ]
    return LinkBatch(*(torch.from_numpy(np.concatenate(column)) for column in zip(*columns)))


def train_link_scorer(examples: Sequence[Example], epoch_count: int) -> LinkScorer:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    batch_count = 1 + sum(len(labels) for _, labels in examples) // BATCH_PAIR_COUNT
    batch_count = min(batch_count, len(examples))
    scorer = LinkScorer(examples[0][0].even_features.shape[1], examples[0][0].odd_features.shape[1])
    optimizer = torch.optim.AdamW(scorer.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, epoch_count * batch_count, pct_start=0.1)
    for _ in range(epoch_count):
        for indices in np.array_split(rng.permutation(len(examples)), batch_count):
            batch = collate_examples([examples[index] for index in indices])
            logits = scorer(batch)
            is_counted = batch.labels != IGNORED
            losses = nn.functional.binary_cross_entropy_with_logits(logits, batch.labels.float(), reduction="none")
            optimizer.zero_grad()
            (losses[is_counted].sum() / BATCH_PAIR_COUNT).backward()
            optimizer.step()
            schedule.step()
    return scorer


def export_weights(scorer: LinkScorer) -> Weights:
    return {name: tensor.numpy() for name, tensor in scorer.state_dict().items()}
