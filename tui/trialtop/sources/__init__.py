"""Things that look: job folders, agent logs, the host, Docker, OpenRouter."""
