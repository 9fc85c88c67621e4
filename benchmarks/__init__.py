"""Speed and memory beside peers. Run all as `python -m benchmarks`, or one as `benchmarks.NAME`."""
