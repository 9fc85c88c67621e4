"""Experiments that join training and evaluation."""
