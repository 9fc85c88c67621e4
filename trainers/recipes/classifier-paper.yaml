# Appendix A of "Emotion is Not Just a Label": four models, each with and without sarcasm.
# aura-qa classifier train --config trainers/recipes/classifier-paper.yaml --data-dir DATA
# Affective Text has no Hub copy, so the five sources are read from their published files.
sources: [goemotions, affective_text, carer, emoevent_en, sarc]
# The paper's text names T5-small and its Table 5 T5-base; this follows the table.
models:
  - answerdotai/ModernBERT-base
  - answerdotai/ModernBERT-large
  - google-t5/t5-base
  - google-t5/t5-large
members: both
trained_layers: 3
learning_rate: 5.0e-4
head_learning_rate: 1.0e-3
sarcasm_share: 0.2

# The paper leaves these open, and they are untuned.
epochs: 3
batch_size: 64
