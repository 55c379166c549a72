"""A terminal cockpit for Harbor agent benchmarks. Every module in this package is internal."""
