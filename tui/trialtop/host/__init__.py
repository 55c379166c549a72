"""The machine that trialtop runs on: its gauges, processes and programs, and SSH to others."""
