"""The user's optional settings file."""

from trialtop.model.settings import Settings


def load_settings() -> Settings:
    return Settings()
