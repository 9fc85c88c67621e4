"""Local judging on GoEmotions' validation split: its speed, and the judges' calibration.

python -m benchmarks.judging speed
python -m benchmarks.judging calibrate
python -m benchmarks.judging quality google/flan-t5-base
"""

import tempfile
import time

import numpy as np
import torch
from cyclopts import App
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from aura_qa.core.hashing import seeded_random
from aura_qa.core.llm_flags import LLMFlags
from aura_qa.data.labelled import load_labelled
from aura_qa.data.labelled_sets import GOEMOTIONS_LABELS
from aura_qa.models.chat_judge import ChatJudge
from aura_qa.models.judges import load_judge
from aura_qa.models.llm import LLMPool
from aura_qa.models.loading import load_model
from aura_qa.models.nli_judge import log_odds
from aura_qa.models.replies import RawReply, read_vote
from benchmarks.measuring import in_fresh_process, peak_megabytes, show
from benchmarks.stock.settings import peer_batch

app = App()
_QUALITY = ("Judge", "AUC", "AUC, not neutral", "Yes to gold", "Yes to wrong", "Unknown", "Brier")


def validation_rows(start, stop):
    rows = load_labelled("goemotions", split="validation").shuffle(seed=0)[start:stop]
    return rows["text"], rows["labels"]


def gold_and_wrong(start, stop):
    """Each text with one of its gold labels and then with a random other one."""
    pairs = []
    for text, labels in zip(*validation_rows(start, stop), strict=True):
        random = seeded_random("pairs", text)
        wrong = random.choice([label for label in GOEMOTIONS_LABELS if label not in labels])
        pairs += [(text, random.choice(labels)), (text, wrong)]
    return pairs, np.arange(len(pairs)) % 2 == 0


def quality_row(name, pairs, is_gold, support, verdicts):
    verdicts, emotional = np.array(verdicts), np.array([label != "neutral" for _, label in pairs])
    support = np.array([0.5 if value is None else value for value in support])
    shares = [(verdicts[is_gold] == "yes"), (verdicts[~is_gold] == "yes"), verdicts == "unknown"]
    areas = [roc_auc_score(is_gold[part], support[part]) for part in (slice(None), emotional)]
    return name, *areas, *map(np.mean, shares), brier_score_loss(is_gold, support)


@app.command
def calibrate(model: str = "facebook/bart-large-mnli", *, rows: int = 200):
    """Fit the NLI judge's slope and intercept on the first `rows` shuffled rows."""
    judge = load_judge(model)
    pairs, is_gold = gold_and_wrong(0, rows)
    baselines = judge.baselines(GOEMOTIONS_LABELS)
    votes = zip(pairs, judge.raw_votes(pairs), strict=True)
    centred = [[log_odds(vote.probability) - baselines[label]] for (_, label), vote in votes]
    fit = LogisticRegression(alpha=0).fit(centred, is_gold)
    print(f"SLOPE, INTERCEPT = {fit.coef_.item():.2f}, {fit.intercept_.item():.2f}")


@app.command
def quality(*models: str, rows: int = 150, skip: int = 200):
    """Tell gold labels from random ones, on rows that `calibrate` did not use."""
    pairs, is_gold = gold_and_wrong(skip, skip + rows)
    texts, labels = [text for text, _ in pairs], [[label] for _, label in pairs]
    table = []
    for model in models:
        judge = load_judge(model)
        found = judge.prepare(texts, labels, GOEMOTIONS_LABELS)(range(len(pairs)))
        support = [value for one in found for value in one.support.values()]
        verdicts = [value for one in found for value in one.verdicts.values()]
        table.append(quality_row(model, pairs, is_gold, support, verdicts))
        if hasattr(judge, "raw_votes"):
            raw = [vote.probability for vote in judge.raw_votes(pairs)]
            verdicts = ["yes" if value >= 0.5 else "no" for value in raw]
            table.append(quality_row(f"{model}, uncalibrated", pairs, is_gold, raw, verdicts))
    show(f"{rows} gold and {rows} random labels", _QUALITY, table)


def questions(model, rows, cache):
    judge = ChatJudge(LLMPool(LLMFlags(cache_dir=cache)).open(model))
    pairs = zip(*validation_rows(0, rows), strict=True)
    return judge.llm, [judge.question(text, label) for text, labels in pairs for label in labels]


def time_ours(model, rows):
    """Tokenizing, parsing and writing to an empty cache are all timed."""
    with tempfile.TemporaryDirectory() as cache:
        llm, requests = questions(model, rows + 1, cache)
        count = len(questions(model, rows, cache)[1])
        llm.ask_yes_no(requests[count:])
        start = time.perf_counter()
        verdicts = [vote.verdict for vote in llm.ask_yes_no(requests[:count])]
        return time.perf_counter() - start, verdicts, peak_megabytes()


def time_generate(name, rows, batch_size):
    """`generate` at its best: one new token, and batches sorted by length."""
    model, tokenizer = load_model(name)
    tokenizer.padding_side = "left"
    with tempfile.TemporaryDirectory() as cache:
        chats = [request.messages() for request in questions(name, rows, cache)[1]]

    @torch.inference_mode()
    def verdicts_of(batch):
        inputs = tokenizer.apply_chat_template(
            batch, add_generation_prompt=True, padding=True, return_tensors="pt"
        ).to(model.device)
        tokens = model.generate(**inputs, max_new_tokens=1, do_sample=False)[:, -1:]
        return [read_vote(RawReply(word)).verdict for word in tokenizer.batch_decode(tokens)]

    verdicts_of(chats[:1])
    start = time.perf_counter()
    lengths = [len(ids) for ids in tokenizer.apply_chat_template(chats)["input_ids"]]
    order, verdicts = np.argsort(lengths), {}
    for first in range(0, len(order), batch_size):
        batch = order[first : first + batch_size]
        verdicts.update(zip(batch, verdicts_of([chats[index] for index in batch]), strict=True))
    seconds = time.perf_counter() - start
    return seconds, [verdicts[index] for index in range(len(chats))], peak_megabytes()


@app.command
def speed(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    *,
    rows: int = 200,
    batch_size: tuple[int, ...] = (),
):
    """The chat judge's questions, through `ask_yes_no` and through batched `generate`."""
    runs = {"ask_yes_no": in_fresh_process(time_ours, model, rows)}
    for size in batch_size or map(peer_batch, (8, 32)):
        runs[f"generate, batch {size}"] = in_fresh_process(time_generate, model, rows, size)
    our_seconds, ours, _ = runs["ask_yes_no"]
    show(
        f"{model}, {len(ours)} questions",
        ("Path", "Questions/s", "Time / ours", "Same verdict", "Peak MB"),
        [
            (name, len(ours) / time_, time_ / our_seconds, np.mean(np.equal(ours, theirs)), peak)
            for name, (time_, theirs, peak) in runs.items()
        ],
    )


if __name__ == "__main__":
    app()
