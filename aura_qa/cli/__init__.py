"""One thin module per `aura-qa` command."""
