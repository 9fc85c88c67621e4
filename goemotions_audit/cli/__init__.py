"""One thin module per `goemotions-audit` command."""
