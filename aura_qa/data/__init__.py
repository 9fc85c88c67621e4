"""Users' files and named public sets, as `datasets.Dataset`."""
