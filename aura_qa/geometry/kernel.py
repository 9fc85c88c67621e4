"""Triton kernels that give a layer's output and `Reductions` from queries and keys.

The first goes along each block of queries with an online softmax. The second goes along each block
of keys, and weighs by the normalisers that the first left, so nothing is added atomically.
"""

# mypy: disable-error-code="no-untyped-def, untyped-decorator, no-untyped-call"

import triton
import triton.language as tl

from aura_qa.metrics import attention_reductions

_HIDDEN = tl.constexpr(attention_reductions.HIDDEN)
_BINS = tl.constexpr(attention_reductions.MAP_BINS)
_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _load_rows(states, tokens, length, SIZE: tl.constexpr, WIDTH: tl.constexpr):
    """Rows of a contiguous `(length, SIZE)` matrix, padded with zeros to `WIDTH` columns."""
    columns = tl.arange(0, WIDTH)[None, :]
    inside = (tokens[:, None] < length) & (columns < SIZE)
    return tl.load(states + tokens[:, None] * SIZE + columns, inside, 0.0)


@triton.jit
def _base_2(products, scaling, SOFTCAP: tl.constexpr):
    scores = products * scaling
    if SOFTCAP > 0:
        scores = SOFTCAP * (2 * tl.sigmoid(2 * scores / SOFTCAP) - 1)  # tanh
    return scores * _LOG2_E


@triton.jit
def _logits(queries, keys, columns, first, stop, counts, scaling, SOFTCAP: tl.constexpr):
    """Query i sees those keys from `first[i]` up to `stop[i]` that count."""
    logits = _base_2(tl.dot(queries, tl.trans(keys), input_precision="ieee"), scaling, SOFTCAP)
    seen = (columns[None, :] >= first[:, None]) & (columns[None, :] < stop[:, None])
    return tl.where(seen & (counts[None, :] > 0), logits, _HIDDEN)


@triton.jit(do_not_specialize=["length", "plane", "tail_distance"])
def reduce_queries(
    query,
    key,
    value,
    senders,
    bin_shares,
    key_ranges,
    output,
    sums,
    bins,
    normalisers,
    length,
    plane,
    scaling,
    tail_distance,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    SOFTCAP: tl.constexpr,
    DROP_FIRST: tl.constexpr,
    WITH_BINS: tl.constexpr,
):
    """`sums` has a `plane` for each field of `Reductions`; the first six are filled here."""
    head = tl.program_id(0).to(tl.int64)
    # Late queries see the most keys, so they start first.
    rows = (tl.num_programs(1) - 1 - tl.program_id(1)) * BLOCK + tl.arange(0, BLOCK)
    inside = rows < length
    key, value = key + head // GROUP * length * SIZE, value + head // GROUP * length * SIZE
    senders += head // HEADS * 2 * length
    bin_shares += head // HEADS * length * _BINS
    queries = _load_rows(query + head * length * SIZE, rows, length, SIZE, WIDTH)
    first = tl.load(key_ranges + rows, inside, length)
    stop = tl.load(key_ranges + length + rows, inside, 0)

    zeros = tl.zeros([BLOCK], tl.float32)
    top, second = zeros + _HIDDEN, zeros + _HIDDEN
    total, offset, distance, tail, surprise, to_answer = zeros, zeros, zeros, zeros, zeros, zeros
    mixed, binned = tl.zeros([BLOCK, WIDTH], tl.float32), tl.zeros([BLOCK, _BINS], tl.float32)
    for start in range(tl.min(first) // STEP * STEP, tl.max(stop), STEP):
        columns = start + tl.arange(0, STEP)
        counts = tl.load(senders + columns, columns < length, 0.0)
        is_answer = tl.load(senders + length + columns, columns < length, 0.0)
        keys = _load_rows(key, columns, length, SIZE, WIDTH)
        logits = _logits(queries, keys, columns, first, stop, counts, scaling, SOFTCAP)

        best = tl.max(logits, 1)
        is_best = logits == best[:, None]
        is_tied = tl.sum(tl.where(is_best, 1.0, 0.0), 1) > 1
        runner_up = tl.where(is_tied, best, tl.max(tl.where(is_best, _HIDDEN, logits), 1))
        second = tl.maximum(tl.maximum(second, runner_up), tl.minimum(top, best))
        shift = top - tl.maximum(top, best)
        top, decay = tl.maximum(top, best), tl.exp2(shift)
        logits -= top[:, None]
        weights = tl.exp2(logits)

        steps = columns.to(tl.float32)[None, :] - rows.to(tl.float32)[:, None]
        surprise = decay * (surprise - total * shift) - tl.sum(weights * logits, 1)
        total = decay * total + tl.sum(weights, 1)
        offset = decay * offset + tl.sum(weights * steps, 1)
        distance = decay * distance + tl.sum(weights * tl.abs(steps), 1)
        tail = decay * tail + tl.sum(tl.where(tl.abs(steps) > tail_distance, weights, 0.0), 1)
        to_answer = decay * to_answer + tl.sum(weights * is_answer[None, :], 1)
        values = _load_rows(value, columns, length, SIZE, WIDTH)
        added = tl.dot(weights.to(values.dtype), values, input_precision="ieee")
        mixed = decay[:, None] * mixed + added
        if WITH_BINS:
            shares = _load_rows(bin_shares, columns, length, _BINS, _BINS)
            binned = decay[:, None] * binned + tl.dot(weights, shares, input_precision="ieee")

    at = head * length + rows
    tl.store(sums + at, offset / total, inside)
    tl.store(sums + plane + at, distance / total, inside)
    tl.store(sums + 2 * plane + at, tail / total, inside)
    tl.store(sums + 3 * plane + at, (tl.log2(total) + surprise / total) / _LOG2_E, inside)
    tl.store(sums + 4 * plane + at, (1 - tl.exp2(second - top)) / total, inside)
    tl.store(sums + 5 * plane + at, to_answer / total, inside)
    tl.store(normalisers + at, top + tl.log2(total), inside)
    if WITH_BINS:
        places = at[:, None] * _BINS + tl.arange(0, _BINS)[None, :]
        tl.store(bins + places, binned / total[:, None], inside[:, None])

    features = tl.arange(0, WIDTH)[None, :]
    if DROP_FIRST:
        # The first token is not measured, but the model still attends to it.
        products = queries.to(tl.float32) * tl.load(key + features, features < SIZE, 0.0)
        sink = tl.where(first == 0, _base_2(tl.sum(products, 1), scaling, SOFTCAP), _HIDDEN)
        rest, own = tl.exp2(tl.minimum(top - sink, 0.0)), tl.exp2(tl.minimum(sink - top, 0.0))
        sunk = own[:, None] * tl.load(value + features, features < SIZE, 0.0)
        mixed, total = rest[:, None] * mixed + sunk, rest * total + own
    places = ((head // HEADS * length + rows[:, None]) * HEADS + head % HEADS) * SIZE + features
    tl.store(output + places, mixed / total[:, None], inside[:, None] & (features < SIZE))


@triton.jit(do_not_specialize=["length", "plane"])
def reduce_keys(
    query,
    key,
    senders,
    key_ranges,
    query_ranges,
    sums,
    normalisers,
    length,
    plane,
    scaling,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    SIZE: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    SOFTCAP: tl.constexpr,
):
    """Fills the last two planes of `sums`: what each key receives, and how much from the answer."""
    head = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < length
    query, senders = query + head * length * SIZE, senders + head // HEADS * 2 * length
    keys = _load_rows(key + head // GROUP * length * SIZE, columns, length, SIZE, WIDTH)
    counts = tl.load(senders + columns, inside, 0.0)

    received, from_answer = tl.zeros([BLOCK], tl.float32), tl.zeros([BLOCK], tl.float32)
    begin = tl.min(tl.load(query_ranges + columns, inside, length)) // STEP * STEP
    end = tl.max(tl.load(query_ranges + length + columns, inside, 0))
    for start in range(begin, end, STEP):
        rows = start + tl.arange(0, STEP)
        is_row = rows < length
        first = tl.load(key_ranges + rows, is_row, 0)
        stop = tl.load(key_ranges + length + rows, is_row, 0)
        queries = _load_rows(query, rows, length, SIZE, WIDTH)
        logits = _logits(queries, keys, columns, first, stop, counts, scaling, SOFTCAP)
        weights = tl.exp2(
            logits - tl.load(normalisers + head * length + rows, is_row, 0.0)[:, None]
        )
        received += tl.sum(weights * tl.load(senders + rows, is_row, 0.0)[:, None], 0)
        from_answer += tl.sum(weights * tl.load(senders + length + rows, is_row, 0.0)[:, None], 0)

    tl.store(sums + 6 * plane + head * length + columns, received, inside)
    tl.store(sums + 7 * plane + head * length + columns, from_answer, inside)
