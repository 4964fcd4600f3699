"""Benchmarks of boostcore against other libraries. Run `python -m bench --help`."""
