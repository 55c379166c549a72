"""The only internal names that these tests use. Change the imports when a module moves."""

from trialtop.cli.main import trialtop as command_group
from trialtop.model.causes import RULES
from trialtop.model.job import JobState
from trialtop.model.trial import Cause, State

__all__ = ["RULES", "Cause", "JobState", "State", "command_group"]
