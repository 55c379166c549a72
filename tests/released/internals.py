"""The only internal names that these tests use. Change the imports when a module moves."""

from trialtop.analysis.causes import RULES
from trialtop.cli.main import trialtop as command_group
from trialtop.core.job import JobState
from trialtop.core.trial import Cause, State

__all__ = ["RULES", "Cause", "JobState", "State", "command_group"]
