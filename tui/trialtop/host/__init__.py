"""The machine that trialtop runs on: its gauges and processes."""
