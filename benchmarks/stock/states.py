"""The mean states of passages, from padded forward passes."""

import torch

from aura_qa.core.journal import chunks
from aura_qa.models.sites import recording, site_modules
from aura_qa.trainers.tone_states import ToneStates, tone_sources


@torch.no_grad()
def stock_tone_states(model, prompt, variants, *, site, layers, passages, seed, batch_size):
    """In place of `tone_states`. It too stops at the end of the passage."""
    sources = tone_sources(variants, passages, seed)
    rows = [row for source in sources for row in source]
    encoded = prompt.encode([row["context"] for row in rows], [row["question"] for row in rows])
    modules = site_modules(model, site, layers)
    pooled = torch.empty(len(modules), len(rows), model.config.hidden_size)
    order = sorted(range(len(rows)), key=lambda row: encoded[row].context.stop)
    for batch in chunks(order, batch_size):
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.as_tensor(encoded[row].ids[: encoded[row].context.stop]) for row in batch],
            batch_first=True,
        ).to(model.device)
        with recording(modules) as states:
            model.base_model(ids.long(), use_cache=False)
        for place, row in enumerate(batch):
            start, stop = encoded[row].context.start, encoded[row].context.stop
            own = (layer.view(*ids.shape, -1)[place, start:stop] for layer in states)
            pooled[:, row] = torch.stack([part.float().mean(0) for part in own])
    return ToneStates(
        pooled,
        sources=[number for number, source in enumerate(sources) for _ in source],
        tones=[row["tone"] for row in rows],
        groups=[row["group"] for row in rows],
        lengths=[len(item.context) for item in encoded],
    )
