"""Token sequences as a tree, so that a prefix which they share is stored and computed once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

type Indices = NDArray[np.int64]
type TokenIds = Sequence[int] | NDArray[np.integer]


def shared_length(first: TokenIds, second: TokenIds) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differences[0]) if len(differences) else length


class PrefixTree:
    """Nodes are numbered so that each comes after its ancestors.

    `tokens`, `positions` and `owners` have an entry per node; a node's owner is the first sequence
    that reached it. `paths[i]` lists the nodes of sequence `i`.
    """

    def __init__(self, sequences: Sequence[TokenIds]) -> None:
        arrays = [np.asarray(sequence, dtype=np.int64) for sequence in sequences]
        nothing = np.empty(0, dtype=np.int64)
        self.paths: list[Indices] = [nothing] * len(arrays)
        tokens, positions, owners = [], [], []
        previous, previous_path, size = nothing, nothing, 0
        # In sorted order, the longest prefix to share is always the previous sequence's.
        for index in sorted(range(len(arrays)), key=lambda index: arrays[index].tolist()):
            sequence = arrays[index]
            shared = shared_length(previous, sequence)
            new = len(sequence) - shared
            self.paths[index] = np.concatenate([previous_path[:shared], size + np.arange(new)])
            tokens.append(sequence[shared:])
            positions.append(np.arange(shared, len(sequence)))
            owners.append(np.full(new, index))
            previous, previous_path, size = sequence, self.paths[index], size + new
        self.tokens: Indices = np.concatenate(tokens)
        self.positions: Indices = np.concatenate(positions)
        self.owners: Indices = np.concatenate(owners)

    def __len__(self) -> int:
        return len(self.tokens)

    def extend(self, sequences: Sequence[int], tokens: Sequence[int]) -> range:
        """Append one token to each of `sequences`, and return the new nodes."""
        nodes = range(len(self), len(self) + len(sequences))
        self.tokens = np.append(self.tokens, tokens)
        self.positions = np.append(self.positions, [len(self.paths[index]) for index in sequences])
        self.owners = np.append(self.owners, sequences)
        for index, node in zip(sequences, nodes, strict=True):
            self.paths[index] = np.append(self.paths[index], node)
        return nodes


def sharing_batches(
    sequences: Sequence[list[int]],
    *,
    max_tokens: int,
    max_sequences: int,
    rooms: Sequence[int] = (),
) -> list[list[int]]:
    """Batches of indices in which sequences with a common prefix are neighbours.

    A batch's tree has at most `max_tokens` nodes, with each sequence's `rooms` counted too. A
    sequence that is longer than that gets a batch of its own.
    """
    batches: list[list[int]] = []
    size = 0
    for index in sorted(range(len(sequences)), key=lambda index: sequences[index]):
        cost = len(sequences[index]) + (rooms[index] if rooms else 0)
        if batches:
            size += cost - shared_length(sequences[batches[-1][-1]], sequences[index])
        if not batches or size > max_tokens or len(batches[-1]) == max_sequences:
            batches.append([])
            size = cost
        batches[-1].append(index)
    return batches
