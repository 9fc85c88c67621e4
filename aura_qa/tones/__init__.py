"""Tone rewriters and their checks."""
