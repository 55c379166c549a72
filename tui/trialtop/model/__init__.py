"""Frozen data and pure rules. No I/O. Times are epoch seconds, money is USD, and None means unknown."""
