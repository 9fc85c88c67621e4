"""The QA prompt, answering and evaluation."""
