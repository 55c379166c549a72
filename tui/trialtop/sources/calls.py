"""A job's ledger of model calls, made safe to add up and to show."""

from pathlib import Path

from trialtop.model.record import Call
from trialtop.model.usage import amount, count
from trialtop.sources.record import RecordTail
from trialtop.sources.text import safe_name


def read_calls(job_path: Path) -> list[Call]:
    return [
        Call(
            call.at,
            provider=safe_name(call.provider) if call.provider else None,
            status=call.status,
            latency=amount(call.latency),
            input=count(call.input),
            cached=count(call.cached),
            output=count(call.output),
            reasoning=count(call.reasoning),
            cost=amount(call.cost),
        )
        for call in RecordTail(job_path, Call)
    ]
