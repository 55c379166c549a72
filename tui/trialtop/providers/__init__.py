"""Those who serve models: OpenRouter's API."""
