"""Gathers a trajectory's entries into the model's replies. Agents give a thought, a call or a result an entry each."""

from msgspec import Raw

from trialtop.agents.atif_schema import Entry, Metrics

_NOTHING = (b"null", b'""', b"[]")


def grouped(entries: list[Entry]) -> list[list[Entry]]:
    """A prompt or a note is a group of one."""
    groups: list[list[Entry]] = []
    latest: dict[bool, list[Entry]] = {}  # a subagent's entries may lie among the agent's own
    for entry in entries:
        if entry.is_copied_context or (entry.source == "user" and is_blank(entry.message) and not entry.results):
            continue
        aside = bool(entry.facts.is_sidechain)
        if (group := latest.get(aside)) and group[0].source == "agent" and _continues(group, entry):
            group.append(entry)
        else:
            groups.append(group := [entry])
            latest[aside] = group
    return groups


def is_reply(group: list[Entry]) -> bool:
    return group[0].source == "agent" and group[0].llm_call_count != 0 and not is_failed_call(group[0])


def is_failed_call(entry: Entry) -> bool:
    """Some agents write their own error text as if the model had said it."""
    if entry.facts.stop_reason == "error":
        return not (entry.tool_calls or (entry.metrics and entry.metrics.completion_tokens))
    return entry.model_name == "<synthetic>"


def may_end_in_failed_call(tail: str) -> bool:
    """From the end of a trajectory's text, which is far cheaper than parsing it."""
    return '"<synthetic>"' in tail or '"error"' in tail


def is_blank(text: Raw) -> bool:
    return len(text) <= 4 and bytes(text) in _NOTHING


def says_nothing(entry: Entry) -> bool:
    """Its message is empty, a converter's filler, or a copy of its result."""
    if is_blank(entry.message):
        return True
    if not entry.tool_calls:
        return any(result.content == entry.message for result in entry.results)
    fillers = (f'"Executed {entry.tool_calls[0].function_name}'.encode(), b'"[tool call', b'"Tool call"')
    return bytes(memoryview(entry.message)[:100]).startswith(fillers)


def metrics_of(group: list[Entry]) -> Metrics | None:
    """Where the entries of a reply repeat its usage, the last has all of it."""
    for entry in reversed(group):
        if _counts(entry.metrics):
            return entry.metrics
    return None


def _counts(metrics: Metrics | None) -> bool:
    return bool(metrics and (metrics.prompt_tokens or metrics.completion_tokens or metrics.cost_usd))


def _continues(group: list[Entry], entry: Entry) -> bool:
    last = group[-1]
    if entry.metrics and last.metrics and (entry.metrics.prompt_tokens or 0) > (last.metrics.prompt_tokens or 0) > 0:
        return False  # the usual case, so it comes first: a longer prompt is another request
    if entry.results and not entry.tool_calls and not _counts(entry.metrics) and (last.tool_calls or last.results):
        answers_a_call = entry.facts.tool_call_id or all(result.source_call_id for result in entry.results)
        if answers_a_call or (entry.source == "agent" and says_nothing(entry)):
            return True
    if entry.source != "agent" or is_failed_call(entry) or is_failed_call(last):
        return False
    if entry.llm_call_count == 0:
        return True
    if entry.facts.api_call_id and last.facts.api_call_id:
        return bool(entry.facts.api_call_id == last.facts.api_call_id)
    before = metrics_of(group[-20:])
    if before and entry.metrics and _counts(entry.metrics) and before.prompt_tokens != entry.metrics.prompt_tokens:
        return False
    if not last.tool_calls and not last.results:
        # Nothing has come back yet that the model could be answering.
        return bool(entry.tool_calls) or is_blank(last.message)
    # A second call of one reply: only the first was given the reply's usage, or both the same.
    unsaid = says_nothing(entry) and is_blank(entry.reasoning_content)
    repeats_usage = _counts(entry.metrics) and bytes(memoryview(entry.message)[:9]) == b'"Executed'
    return bool(before and entry.tool_calls and unsaid and (entry.metrics is None or repeats_usage))
