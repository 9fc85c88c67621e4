# Table 4 of "Emotion is Not Just a Label", with three seeds and two controls added.
# Run `aura-qa install` first. For Appendix F, add `pairs: all` and keep the first model alone.
models:
  - meta-llama/Llama-3.1-8B-Instruct
  - mistralai/Ministral-8B-Instruct-2410
  - allenai/OLMo-2-1124-7B-Instruct
train: [natural_questions, tweetqa, friendsqa, aura-qa]
test: [natural_questions, tweetqa, friendsqa, aura-qa]
# To fit the subspaces to the authors' multi-emotion corpus, name its train.jsonl here.
subspace_data: null
reference: sample
test_limit: 3000
stress_limit: 1000
training:
  tones: [anger, disgust, excitement, fear, joy, neutral, sadness, sarcasm, surprise]
  alignment: positional
  subspace_estimator: svd
  # The paper leaves these open, and they are untuned.
  rewriter: meta-llama/Llama-3.1-8B-Instruct
  subspace_passages: 256
  max_steps: 5000
  eval_steps: 250
  bf16: true
