"""Benchmarks: an asv suite, and a report that needs no asv."""
