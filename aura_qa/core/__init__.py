"""What every command shares: emotions, errors, run folders, statistics and reports."""
