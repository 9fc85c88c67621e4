"""Speed and memory beside peers. Run each as `python -m benchmarks.NAME`."""
