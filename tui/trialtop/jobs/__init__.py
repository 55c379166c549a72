"""Job and trial folders, and a launch's stored state, read into snapshots."""
