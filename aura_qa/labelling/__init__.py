"""The nine-emotion classifier: its training, its cascade, and labelling with it."""
