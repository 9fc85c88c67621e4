from dataclasses import replace

import numpy as np
import pytest
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from sklearn.decomposition import PCA

from aura_qa import EmotionSubspace, InputError
from aura_qa.models.sites import SITES
from aura_qa.reading.prompt import QAPrompt
from aura_qa.trainers.subspace_validation import compare_centroids, measure_subspace
from aura_qa.trainers.tone_states import ToneStates
from tests.tiny_models import tiny_model


def plain_states(model, tokenizer, rows, site):
    """Layer 1's mean context state of each row, run alone on its whole prompt."""
    block, found = model.model.layers[1], []
    module = {"block": block, "mlp": block.mlp, "attention": block.self_attn}[site]
    hook = module.register_forward_hook(
        lambda _, __, out: found.append(out[0] if site == "attention" else out)
    )
    prompts = QAPrompt(tokenizer).encode(rows["context"], rows["question"])
    with hook, torch.no_grad():
        for prompt in prompts:
            model(torch.tensor(prompt.ids[None]).long())
    return np.stack(
        [out[0, list(one.context)].mean(0) for out, one in zip(found, prompts, strict=True)]
    )


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("estimator", ["contrast", "svd"])
def test_the_basis_spans_what_pca_finds_in_plain_states(tokenizer, variants, estimator, site):
    model, rows = tiny_model(), variants.select(range(60))
    subspace = EmotionSubspace.fit(model, tokenizer, rows, estimator=estimator, site=site, rank=4)
    distinct = rows.filter(lambda row: row["tone"] != "original" and row["id"].endswith("-1"))
    states = plain_states(model, tokenizer, distinct.to_dict(), site)
    points = states.reshape(3, 9, -1).mean(0) if estimator == "contrast" else states
    expected, basis = PCA(4, svd_solver="full").fit(points).components_, subspace.basis[1].numpy()
    np.testing.assert_allclose(basis @ basis.T, expected.T @ expected, atol=1e-3)
    np.testing.assert_allclose(subspace.mean[1], states.mean(0), atol=1e-4)


def test_contrast_rank_is_one_less_than_the_tones(tokenizer, variants):
    assert EmotionSubspace.fit(tiny_model(), tokenizer, variants).basis.shape == (3, 32, 8)
    with pytest.raises(InputError, match="give 1 to 8"):
        EmotionSubspace.fit(tiny_model(), tokenizer, variants, rank=9)


def test_parallel_text_needs_no_questions_and_may_be_long_or_wide(tokenizer):
    wide = {
        "Happy": ["What a fine day.", "Lovely soup."],
        "sad": ["A grey day.", "Cold soup again."],
    }
    long = [
        {"id": number, "emotion": tone, "text": text}
        for tone, texts in wide.items()
        for number, text in enumerate(texts)
    ]
    first, second = (
        EmotionSubspace.fit(tiny_model(), tokenizer, rows)
        for rows in (Dataset.from_dict(wide), Dataset.from_list(long))
    )
    assert first.tones == second.tones == ("joy", "sadness")
    torch.testing.assert_close(first.basis @ first.basis.mT, second.basis @ second.basis.mT)


def test_it_saves_loads_and_knows_its_model(tmp_path, tokenizer, variants):
    saved = EmotionSubspace.fit(tiny_model(), tokenizer, variants, layers=[0, 2], passages=2)
    saved.save_pretrained(tmp_path)
    loaded = EmotionSubspace.from_pretrained(tmp_path)
    for name, value in vars(saved).items():
        np.testing.assert_array_equal(getattr(loaded, name), value)
    loaded.require_model(get_peft_model(tiny_model().bfloat16(), LoraConfig()))
    with pytest.raises(InputError, match="another model"):
        loaded.require_model(tiny_model(seed=1))
    (tmp_path / "subspace.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="no whole subspace"):
        EmotionSubspace.from_pretrained(tmp_path)


@pytest.mark.parametrize("strength", [0.0, 8.0])
def test_validation_finds_a_planted_tone_and_nothing_without_one(strength):
    torch.manual_seed(0)
    tones, sources = ("a", "b", "c"), np.repeat(np.arange(40), 3).tolist()
    shifts = torch.tensor([[1.0, 0.0], [-0.5, 0.87], [-0.5, -0.87]])
    basis = torch.eye(200)[None, :, :2]
    states = torch.randn(1, 120, 200) + strength * shifts.repeat(40, 1) @ basis.mT
    found = ToneStates(states, sources, [*tones] * 40, [*map(str, sources)], [*range(120)])
    subspace = EmotionSubspace(basis, states.mean(1), shifts[None], tones, (0,), *"bcde")
    [row] = measure_subspace(replace(subspace, site="block"), found)
    assert row["probe_complement"] < 0.5
    if strength:
        assert (
            min(
                row[name]
                for name in ("probe_inside", "shift_captured", "tone_variance", "centroid_cosine")
            )
            > 0.9
        )
        assert row["probe_random"] < 0.8
    else:
        assert row["probe_inside"] < 0.5
        assert max(row["shift_captured"], row["tone_variance"]) < 0.1


def test_centroid_measures_ignore_scale_and_offset_but_not_rotation():
    points = np.array([[1.0, 0], [0, 1], [-1, 0], [0, -1]])
    same = {"centroid_cosine": 1, "stress": 0, "distortion": 1, "mse": 0}
    assert compare_centroids(points, 3 * points + 7) == pytest.approx(same)
    turned = same | {"centroid_cosine": 0, "mse": 2}
    assert compare_centroids(points, np.roll(points, 1, axis=0)) == pytest.approx(turned)
