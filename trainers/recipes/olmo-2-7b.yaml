# The regularised arm of "Emotion is Not Just a Label". The optimiser, schedule and batch size
# of the paper are the defaults. Flags override any line, as in --data friendsqa --arm plain.
data: tweetqa
model: allenai/OLMo-2-1124-7B-Instruct
tones: [anger, disgust, excitement, fear, joy, neutral, sadness, sarcasm, surprise]
alignment: positional
subspace_estimator: svd

# The paper leaves these open, and they are untuned.
rewriter: meta-llama/Llama-3.1-8B-Instruct
subspace_rank: 32
subspace_passages: 256
max_steps: 5000
eval_steps: 250
bf16: true
