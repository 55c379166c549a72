"""Things that act: launch, checks, supervisor, gate, guards, resume, cleanup."""
