"""Short ways to make a finding."""

from collections.abc import Iterator

from trialtop.core.launch import Finding, Severity

type Findings = Iterator[Finding]


def ok(check: str, message: str) -> Finding:
    return Finding(check, Severity.OK, message)


def note(check: str, message: str, fix: str = "") -> Finding:
    return Finding(check, Severity.NOTE, message, fix)


def problem(check: str, message: str, fix: str, *, sure_to_fail: bool = False) -> Finding:
    return Finding(check, Severity.BLOCKER if sure_to_fail else Severity.WARNING, message, fix)


def blocker(check: str, message: str, fix: str) -> Finding:
    return problem(check, message, fix, sure_to_fail=True)
