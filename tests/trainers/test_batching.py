from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aura_qa.trainers.alignment import align
from aura_qa.trainers.questions import Question
from aura_qa.trainers.sampler import PairSampler, draw_batches

tokens = st.lists(st.integers(0, 4), min_size=1, max_size=30)
variant_lengths = st.lists(
    st.lists(st.integers(1, 60), min_size=1, max_size=4), min_size=1, max_size=25
)


@given(tokens, tokens)
def test_matches_are_equal_tokens_in_order_and_in_runs(first, second):
    match = align(first, second, "matched", 0.2)
    assert match.pooled == (match.coverage < 0.2)
    if not match.pooled:
        assert np.array_equal(np.array(first)[match.first], np.array(second)[match.second])
        assert (np.diff(match.first) > 0).all() and (np.diff(match.second) > 0).all()
        pairs = set(zip(match.first, match.second, strict=True))
        assert all({(a - 1, b - 1), (a + 1, b + 1)} & pairs for a, b in pairs)
        assert match.coverage == len(pairs) / min(len(first), len(second))


def test_an_inserted_word_shifts_matched_but_not_positional_alignment():
    first, second = [1, 2, 3, 4], [1, 2, 9, 3, 4]
    assert align(first, second, "matched", 0.2).second.tolist() == [0, 1, 3, 4]
    assert align(first, second, "positional", 0.2).second.tolist() == [0, 1, 2, 3]
    assert align(first, second, "pooled", 0.2).pooled


def questions_of(lengths):
    variants = [{f"tone{n}": [0] * size for n, size in enumerate(sizes)} for sizes in lengths]
    return [Question(str(index), str(index), x, x["tone0"]) for index, x in enumerate(variants)]


@given(variant_lengths, st.integers(20, 200), st.integers(1, 3), st.integers(0, 2))
def test_every_rank_takes_the_stated_steps_and_each_question_comes_once(
    lengths, budget, ranks, epoch
):
    questions = questions_of(lengths)

    def draw(epoch):
        return draw_batches(questions, seed=0, epoch=epoch, max_tokens=budget, max_questions=6)

    sampler = partial(PairSampler, draw, lambda: epoch, epochs=3, world_size=ranks)
    shares = [list(sampler(rank=rank)) for rank in range(ranks)]
    assert {len(share) for share in shares} == {len(sampler())}
    assert all(shares[0])
    batches = [batch for share in shares for batch in share]
    assert sorted(index for batch in batches for index, _ in batch) == list(range(len(questions)))
    for batch in batches:
        size = sum(len(questions[index].variants[tone]) for index, tones in batch for tone in tones)
        assert size <= budget or len(batch) == 1
        assert all(len(set(tones)) == min(2, len(lengths[index])) for index, tones in batch)


def test_long_questions_are_batched_apart_and_still_in_company():
    sizes = {"max_tokens": 1, "max_questions": 9, "min_questions": 2, "short_limit": 20}
    batches = draw_batches(questions_of([[5, 5], [50, 50]] * 6), seed=0, epoch=0, **sizes)
    assert sorted([index % 2 for index, _ in x] for x in batches) == [[0, 0]] * 3 + [[1, 1]] * 3


def test_each_epoch_has_fresh_pairs_and_a_seed_repeats_them():
    draw = partial(draw_batches, questions_of([[5] * 9] * 20), max_tokens=999, max_questions=99)
    assert draw(seed=0, epoch=0) == draw(seed=0, epoch=0)
    assert dict(draw(seed=0, epoch=0)[0]) != dict(draw(seed=0, epoch=1)[0])
