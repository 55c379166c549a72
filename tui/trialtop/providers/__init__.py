"""Those who serve models: OpenRouter's API, and prices."""
