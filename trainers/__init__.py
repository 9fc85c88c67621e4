"""The emotion-regularised trainer, its loss, subspace and batches."""
