# Section 4 of "Emotion is Not Just a Label", with each model on an OpenAI-compatible server.
# Set LLAMA_BASE_URL, SMALL_LLAMA_BASE_URL and so on, and their *_API_KEY. Then:
# aura-qa build BOOKS --config trainers/recipes/build-paper.yaml --classifier FOLDER
writers:
  - openai:meta-llama/Llama-3.3-70B-Instruct@LLAMA
  - openai:google/gemma-3-27b-it@GEMMA
  - openai:Qwen/Qwen3-32B@QWEN
margin: 0.25
candidates: 5
limit: 14400

# The paper names only the small models' families, and no cap for a passage.
small_models:
  - openai:meta-llama/Llama-3.2-1B-Instruct@SMALL_LLAMA
  - openai:google/gemma-3-1b-it@SMALL_GEMMA
  - openai:Qwen/Qwen3-1.7B@SMALL_QWEN
questions_per_passage: 3
