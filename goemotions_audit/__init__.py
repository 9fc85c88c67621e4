"""Find labels that a text does not support, and add the missing context."""
