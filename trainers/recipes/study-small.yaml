# Thirteen runs of a small model, and three on one emotion pair. It takes hours on two cores.
models: [HuggingFaceTB/SmolLM2-135M-Instruct]
train: [tweetqa]
test: [tweetqa, squad]
seeds: [0, 1, 2]
pair_weights: [1, 4, 16]
pairs: [[anger, joy], [fear, sadness], [neutral, sarcasm]]
reference: sample
train_limit: 3000
test_limit: 1000
stress_limit: 200
training:
  max_steps: 200
  warmup_steps: 20
  subspace_passages: 32
