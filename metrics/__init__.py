"""One folder per `evaluate` module, and the plain functions that they call."""
