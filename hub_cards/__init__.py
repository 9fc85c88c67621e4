"""Cards for the folders that commands write."""
