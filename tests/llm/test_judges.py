import pytest
import torch
from transformers import AutoModelForSequenceClassification, BertConfig

from aura_qa import InputError
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.models.chat_judge import ChatJudge
from aura_qa.models.judges import load_judge
from aura_qa.models.llm import LLMPool
from aura_qa.models.nli_judge import INTERCEPT, PROMPTS, REFERENCES, SLOPE, NLIJudge
from tests.loopback import completion, serving
from tests.tiny_models import VOCABULARY, save_tiny_model, tiny_tokenizer

TEXTS = ["We won the cup!", "The bus leaves at nine.", "Get out of {label} my house."]
LABELS = [["joy", "anger"], ["neutral"], ["anger"]]
LABEL_SET = ["anger", "joy", "neutral"]


def save_classifier(folder, labels):
    torch.manual_seed(0)
    size = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(
        vocab_size=VOCABULARY, initializer_range=0.3, id2label=dict(enumerate(labels)), **size
    )
    model = AutoModelForSequenceClassification.from_config(config).eval()
    model.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return model


def test_the_chat_judge_asks_once_per_gold_label_of_the_rows_wanted(tmp_path):
    replies = {
        f"joy: {TEXTS[0]}": "Yes.",
        f"anger: {TEXTS[0]}": "Hard to say.",
        f"calm: {TEXTS[1]}": "No.",
        f"pick anger, joy, neutral: {TEXTS[0]}": "It is **Joy**.",
        f"pick anger, joy, neutral: {TEXTS[2]}": "joy or anger",
    }
    prompts = tmp_path / "prompts.yaml"
    prompts.write_text(
        'label: "{label}: {text}"\nneutral: "calm: {text}"\nsuggest: "pick {labels}: {text}"'
    )
    with serving(lambda call: replies.get(call.user) or completion(None, refusal="No.")) as server:
        judge_rows = load_judge(server.model(), prompts=prompts).prepare(TEXTS, LABELS, LABEL_SET)
        [calm] = judge_rows([1])
        assert (calm.verdicts, calm.support) == ({"neutral": "no"}, {"neutral": 0})
        assert len(server.calls) == 1
        refused, won = judge_rows([2, 0], suggest=True)
    assert won.verdicts == {"joy": "yes", "anger": "unknown"}
    assert (won.support, won.suggested, won.failures) == ({"joy": 1, "anger": None}, "joy", {})
    assert (refused.verdicts, refused.failures) == ({"anger": "unknown"}, {"anger": "refused"})
    assert refused.suggested is None
    assert f"anger: {TEXTS[2]}" in [call.user for call in server.calls]


def test_the_kind_of_judge_follows_the_config_and_not_the_name(tmp_path):
    save_classifier(tmp_path / "chat-instruct", ["ENTAILMENT", "NEUTRAL", "CONTRADICTION"])
    assert isinstance(load_judge(tmp_path / "chat-instruct"), NLIJudge)
    assert isinstance(load_judge(save_tiny_model(tmp_path / "large-mnli")), ChatJudge)
    save_classifier(tmp_path / "sentiment", ["negative", "positive"])
    with pytest.raises(InputError, match="no entailment label"):
        load_judge(tmp_path / "sentiment")
    with pytest.raises(InputError, match="did not load"):
        load_judge(tmp_path)


@pytest.mark.parametrize(
    "names", [("contradiction", "neutral", "entailment"), ("entailment", "not_entailment")]
)
def test_nli_support_is_the_calibrated_log_odds_of_one_pair_at_a_time(tmp_path, names):
    model, tokenizer = save_classifier(tmp_path, names), tiny_tokenizer()

    @torch.no_grad()
    def log_odds(text, label):
        claim = PROMPTS["neutral" if label == "neutral" else "label"].format(label=label)
        logits = model(**tokenizer(text, claim, return_tensors="pt")).logits[0]
        return logits[names.index("entailment")] - logits[0 if len(names) == 3 else 1]

    baselines = {x: sum(log_odds(t, x) for t in REFERENCES) / len(REFERENCES) for x in LABEL_SET}
    judge_rows = load_judge(tmp_path).prepare(TEXTS, LABELS, LABEL_SET)
    for text, gold, found in zip(TEXTS, LABELS, judge_rows(range(3), suggest=True), strict=True):
        support = {
            label: float(torch.sigmoid(SLOPE * (log_odds(text, label) - baseline) + INTERCEPT))
            for label, baseline in baselines.items()
        }
        assert found.support == pytest.approx({x: support[x] for x in gold}, abs=1e-4)
        assert found.verdicts == {x: "yes" if support[x] >= 0.5 else "no" for x in gold}
        assert found.suggested == max(support, key=support.get)


def test_nli_leaves_a_long_text_unknown_and_counts_a_dry_run(tmp_path):
    save_classifier(tmp_path, ["entailment", "not_entailment"])
    texts, labels = ["rain " * 600, "Rain."], [["joy"], ["joy"]]
    pool = LLMPool(LLMFlags(dry_run=True))
    planned = load_judge(tmp_path, pool).prepare(texts, labels, LABEL_SET)([0, 1])
    assert [one.failures for one in planned] == [{"joy": "planned"}] * 2
    assert pool.usage()[str(tmp_path)]["calls"] == len(REFERENCES) + 2
    long, short = load_judge(tmp_path).prepare(texts, labels, LABEL_SET)([0, 1])
    assert (long.verdicts, long.failures) == ({"joy": "unknown"}, {"joy": "too_long"})
    assert not short.failures
