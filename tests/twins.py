"""Plain, slow forms of the fast paths, written as the paper states them."""

import torch
from torch.nn.functional import cosine_similarity, cross_entropy

from aura_qa.models.sites import recording, site_modules
from aura_qa.trainers.alignment import align


def literal_pair_loss(first, second, basis, mean, alpha=1.0, beta=1.0):
    """Each token's loss, averaged over layers, from projected copies of the states."""

    def outside(states):
        centred = states - mean[:, None]
        return centred - centred @ basis @ basis.mT

    a, b = outside(first), outside(second)
    distance = (a - b).square().sum(-1) / (a.square().sum(-1) + b.square().sum(-1) + 1e-8)
    return (alpha * distance + beta * (1 - cosine_similarity(a, b, dim=-1))).mean(0)


def literal_terms(model, pairs, subspace, alignment="matched", min_coverage=0.2):
    """Mean answer cross-entropy and mean pair loss, with each example run alone."""
    answer_losses, pair_losses = [], []
    for pair in pairs:
        contexts = []
        for example in pair:
            ids = torch.tensor([*example.prompt.ids.tolist(), *example.reply])
            with recording(site_modules(model, subspace.site, subspace.layers)) as states:
                logits = model(input_ids=ids[None], use_cache=False).logits[0]
            size = len(example.reply)
            answer_losses.append(
                cross_entropy(logits[-size - 1 : -1], ids[-size:], reduction="none")
            )
            contexts.append(torch.stack(states)[:, list(example.prompt.context)])
        tokens = [example.prompt.ids[example.prompt.context].tolist() for example in pair]
        match = align(*tokens, alignment, min_coverage)
        if match.pooled:
            first, second = (context.mean(1, keepdim=True) for context in contexts)
        else:
            first, second = contexts[0][:, match.first], contexts[1][:, match.second]
        pair_losses.append(literal_pair_loss(first, second, subspace.basis, subspace.mean).mean())
    return torch.cat(answer_losses).mean(), torch.stack(pair_losses).mean()
