"""Pure functions from snapshots to lines of text."""
