"""Tasks, a sandbox and a scripted agent that run inside Harbor, with no Docker, key or network."""
