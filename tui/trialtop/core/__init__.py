"""Frozen data, units, safe text and settings. Times are epoch seconds, money is USD, and None means unknown."""
