"""The same jobs done with stock libraries, as peers for the benchmarks."""
