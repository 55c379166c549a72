"""What the doctor and the launch checks found."""

from collections.abc import Sequence

from trialtop.core.launch import Finding, Severity
from trialtop.ui.lines import Line, wrap

_SIGN_AND_ROLE = {
    Severity.BLOCKER: ("✗", "critical"),
    Severity.WARNING: ("!", "warning"),
    Severity.NOTE: ("?", "muted"),
    Severity.OK: ("✓", "ok"),
}


def finding_lines(findings: Sequence[Finding], width: int) -> list[Line]:
    lines: list[Line] = []
    for severity, (sign, role) in _SIGN_AND_ROLE.items():
        for finding in findings:
            if finding.severity is severity:
                first, *rest = wrap(finding.message, width, "" if severity is Severity.OK else role, "  ")
                lines += [[(f"{sign} ", role), *first[1:]], *rest]
                lines += wrap(finding.fix, width, "command", "  → ") if finding.fix else []
    return lines
