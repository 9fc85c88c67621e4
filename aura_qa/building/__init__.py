"""From books to passages to questions: building AURA-QA, and having people validate it."""
