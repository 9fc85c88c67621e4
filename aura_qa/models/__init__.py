"""Loading models and running them without wasted work."""
