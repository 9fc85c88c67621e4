"""Attention geometry: features taken while a model runs, and the analyses of them."""
