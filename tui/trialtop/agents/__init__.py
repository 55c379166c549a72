"""Agents' logs. To support another agent, write a module for its log and add a line to the table."""

from msgspec import Struct

from trialtop.agents.atif import ATIF
from trialtop.agents.claude_code import ClaudeCode
from trialtop.agents.codex import Codex
from trialtop.agents.gemini_cli import GeminiCli
from trialtop.agents.mini_swe_agent import MINI_SWE_AGENT
from trialtop.agents.opencode import OpenCode
from trialtop.agents.plain import Plain
from trialtop.agents.transcript import Document, Stream


class Log(Struct, frozen=True):
    file: str  # in the trial's agent/ folder
    format: Document | type[Stream]
    agent: str = ""  # who writes it from inside the container
    has_charges: bool = False  # Harbor's cost for these agents comes from a price list, but this log knows better


# The best first. Files are recognised by name, so a custom agent that wraps one of these is read too.
LOGS = (
    Log("mini-swe-agent.trajectory.json", MINI_SWE_AGENT, "mini-swe-agent", has_charges=True),
    Log("trajectory.json", ATIF),
    Log("claude-code.txt", ClaudeCode, "claude-code"),
    Log("codex.txt", Codex, "codex"),
    Log("opencode.txt", OpenCode, "opencode"),
    Log("gemini-cli.trajectory.jsonl", GeminiCli),
    Log("gemini-cli.txt", Plain, "gemini-cli"),
)
LOG_OF_AGENT = {log.agent: log for log in LOGS if log.agent}
