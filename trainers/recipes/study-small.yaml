# Twelve runs of a small model, and three on one emotion pair. It takes about two core-hours.
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
train: [tweetqa]
test: [tweetqa, squad]
seeds: [0, 1, 2]
pair_weights: [1, 8]
pairs: [[anger, joy], [fear, sadness], [neutral, sarcasm]]
reference: sample
train_limit: 1000
test_limit: 1000
stress_limit: 100
training:
  max_steps: 200
  max_batch_tokens: 500
  warmup_steps: 20
  eval_steps: 200
  subspace_passages: 24
