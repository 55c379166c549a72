"""Arms side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from string import ascii_letters

from trialtop.analysis.comparison import CONDITIONS, ByTask, Pair, pair, ran_apart, trials_by_task
from trialtop.analysis.statistics import SIGNIFICANCE
from trialtop.analysis.summary import JUDGED, ArmSummary, arms_of, tally, time_span
from trialtop.core.errors import BadInput
from trialtop.core.trial import GLYPHS, Trial
from trialtop.core.units import duration, money, plural
from trialtop.report import wording
from trialtop.report.data import SCHEMA, TRIAL_KEYS, arm_data, trial_data
from trialtop.report.document import Block, Cell, Column, Heading, Report, Sheet, Span, Table, Text, facts, say, warn
from trialtop.report.ledger import ledger_blocks, off_pin_warnings
from trialtop.report.notes import note_blocks
from trialtop.report.projection import sweep_projection
from trialtop.report.sources import JobSources

type Lettered = Mapping[str, ArmSummary]

_LETTERS = ascii_letters.swapcase()
_LEAST_TO_TELL = 6  # with fewer differing tasks, no exact test gets under 5%
_ROWS: dict[str, Callable[[ArmSummary], str | None]] = {
    "agent": wording.agent,
    "model": lambda arm: arm.arm.model,
    "dataset": wording.dataset,
    "provider pin": lambda arm: arm.arm.pin,
    "result": lambda arm: wording.headline(arm.figures, reasons=False),
    "no verdict": lambda arm: wording.no_verdict(arm.figures),
    "95% interval": lambda arm: wording.interval(arm.figures),
    "mean reward": lambda arm: None if (mean := arm.figures.pass_rate.mean_reward) is None else f"{mean:.3f}",
    "false claims": lambda arm: wording.overclaim(arm.figures) if arm.figures.counts.failed else None,
    "median steps": lambda arm: wording.count(arm.figures.steps.median),
    "output tokens": lambda arm: wording.count(arm.figures.tokens.output),
    "reasoning share": lambda arm: wording.share(arm.figures.tokens.reasoning_share, arm.all_tell_reasoning),
    "input tokens": lambda arm: wording.count(arm.figures.tokens.input),
    "cache share": lambda arm: wording.share(arm.figures.tokens.cache_share, arm.all_tell_cached),
    "median time": lambda arm: duration(arm.figures.seconds.median),
    "time in all": lambda arm: duration(arm.figures.seconds.active),
    "cost": lambda arm: wording.known_cost(arm.figures.cost),
    "cost unknown for": lambda arm: plural(n, "trial") if (n := arm.figures.cost.unknown_trials) else None,
    "cost of a trial": lambda arm: wording.cost_of_a_trial(arm.figures.cost),
    "cost of a pass": lambda arm: wording.cost_of_a_pass(arm.figures.cost),
    "retries in job": lambda arm: f"{arm.job.replaced:,}" if arm.job.replaced else None,
}


def comparison(sources: Sequence[JobSources]) -> Report:
    jobs = [each.job for each in sources]
    every_arm = arms_of(jobs)
    if len(every_arm) > len(_LETTERS):
        raise BadInput(f"These jobs have {len(every_arm)} arms, and the limit is {len(_LETTERS)}. Compare fewer.")
    arms = dict(zip(_LETTERS, every_arm, strict=False))
    tasks = dict(zip(arms, trials_by_task(every_arm), strict=True))
    pairs = {(a, b): pair(arms[a].id, tasks[a], arms[b].id, tasks[b]) for a, b in combinations(arms, 2)}
    providers = [row for each in sources for row in each.served]
    warnings = [*_unfairness(arms, tasks), *off_pin_warnings(providers)]
    warnings += [warning for each in sources for warning in wording.job_warnings(each.job, each.leaks)]
    notes = dict.fromkeys(note for job in jobs for note in wording.scoring_notes(job))
    labels = wording.job_labels(jobs)
    blocks: list[Block] = warn(warnings)
    if sweeps := {labels[each.job.name]: text for each in sources if (text := sweep_projection(each))}:
        blocks += [Heading("The whole sweep"), facts(sweeps), Heading("The sample")]
    blocks += [_side_by_side(arms, labels), *map(say, notes), Heading("Do they differ?"), *_verdicts(arms, pairs)]
    if providers:
        blocks += [Heading("Model calls"), *ledger_blocks(providers, labels)]
    blocks += note_blocks({letter: arm.trials for letter, arm in arms.items()})
    blocks += [Heading("Tasks"), *_grid(arms, tasks)]
    data = {
        "schema": SCHEMA,
        "arms": [arm_data(arm) for arm in every_arm],
        "pairs": list(pairs.values()),
        "warnings": warnings,
        "providers": providers,
        "tasks": [{"task": task, "states": _states(task, arms, tasks)} for task in _all_tasks(tasks)],
    }
    sheet = Sheet(TRIAL_KEYS, [trial_data(trial, arm.id) for arm in every_arm for trial in arm.trials])
    names = [job.name for job in jobs]
    title = f"Comparison of {wording.some(names)}"
    return Report(f"{'-vs-'.join(names)}-comparison", title, lambda: blocks, data, sheet, warnings)


def _side_by_side(arms: Lettered, labels: Mapping[str, str]) -> Table:
    rows = [[Span("job", "muted"), *(Span(labels[arm.job.name]) for arm in arms.values())]]
    for label, value_of in _ROWS.items():
        values = [value_of(arm) for arm in arms.values()]
        role = "strong" if label == "result" else ""
        if any(values):
            rows.append([Span(label, "muted"), *(Span(value or "–", role) for value in values)])
    return Table([Column("arm"), *map(Column, arms)], rows, wrap=True)


def _unfairness(arms: Lettered, tasks: Mapping[str, ByTask]) -> Iterator[str]:
    for condition, value_of in CONDITIONS.items():
        values = {letter: value_of(arm) for letter, arm in arms.items()}
        if len(set(values.values())) > 1:
            yield f"The arms differ in {condition}: {_listed(values)}."
    everywhere = sum(all(task in own for own in tasks.values()) for task in _all_tasks(tasks))
    if any(len(own) > everywhere for own in tasks.values()):
        sizes = _listed({letter: len(own) for letter, own in tasks.items()})
        yield f"The arms differ in tasks: {sizes}; {everywhere:,} in common. Go by the paired tests."
    if ran_apart(list(arms.values())):
        starts = {letter: wording.moment(span[0]) for letter, arm in arms.items() if (span := time_span(arm.trials))}
        yield f"The arms ran at different hours, and a provider's load moves by the hour: {_listed(starts)}."


def _listed(values: Mapping[str, object]) -> str:
    return "; ".join(f"{letter} {value}" for letter, value in values.items())


def _verdicts(arms: Lettered, pairs: Mapping[tuple[str, str], Pair]) -> Iterator[Block]:
    for (a, b), tested in pairs.items():
        details = (_evidence(a, b, tested), _cost(a, b, tested))
        yield Text([Span(f"{a} against {b}: {_verdict(a, b, tested)}", "strong"), *map(Span, filter(None, details))])
    if len(arms) < 2:
        yield say("There is nothing to compare yet: that takes two arms with trials.")
    elif len(pairs) > 1 and any(tested.verdict != "noise" for tested in pairs.values()):
        yield say(
            f"These are {len(pairs)} tests. Of pairs that are really alike, up to 1 in 20 seem to differ.", "muted"
        )


def _verdict(a: str, b: str, tested: Pair) -> str:
    if not tested.paired:
        return "cannot tell, since no task has a verdict on both sides."
    score = f"{tested.only_a:,} against {tested.only_b:,}"
    p = "p < 0.001" if tested.p < 0.001 else f"p = {tested.p:.{3 if tested.p < 0.1 else 2}f}"
    if tested.verdict != "noise":
        return f"{a if tested.verdict == 'a' else b} is better ({score}, {p})."
    if not tested.only_a + tested.only_b:
        return f"no paired task differs, so any gap is noise ({p})."
    return f"{score} is noise ({p}). These runs cannot tell them apart."


def _evidence(a: str, b: str, tested: Pair) -> str:
    sentences = []
    if tested.paired:
        ahead, level = (
            ("only {} passed", "both passed") if tested.test == "mcnemar" else ("{} did better on", "they tied on")
        )
        sentences.append(
            f"Of {plural(tested.paired, 'paired task')}, {ahead.format(a)} {tested.only_a:,}, "
            f"{ahead.format(b)} {tested.only_b:,}, {level} {tested.both:,} and neither passed {tested.neither:,}."
        )
    if tested.difference is not None and tested.difference_ci95:
        low, high = (f"{bound * 100:+.1f}" for bound in tested.difference_ci95)
        sentences.append(f"{b} minus {a} is {tested.difference * 100:+.1f} points (95% interval {low} to {high}).")
    if tested.left_out:
        sentences.append(f"Left out for want of a verdict: {plural(tested.left_out, 'task')}.")
    if 0 < tested.only_a + tested.only_b < _LEAST_TO_TELL:
        sentences.append(f"It takes at least {_LEAST_TO_TELL} differing tasks to tell.")
    return " ".join(sentences)


def _cost(a: str, b: str, tested: Pair) -> str:
    if tested.cost_p is None:
        return "The cost ratio is unknown." if tested.paired else ""
    costs = f"On those tasks a trial cost {money(tested.cost_a_usd)} with {a} and {money(tested.cost_b_usd)} with {b}"
    if not tested.cost_ratio:
        return f"{costs}."
    dearer, ratio = (b, tested.cost_ratio) if tested.cost_ratio >= 1 else (a, 1 / tested.cost_ratio)
    sure = "not noise" if tested.cost_p < SIGNIFICANCE else "which may be noise"
    return f"{costs}: " + (
        "about the same (1.0×)." if ratio < 1.05 else f"{dearer} costs {ratio:.1f}× as much, {sure}."
    )


def _all_tasks(tasks: Mapping[str, ByTask]) -> list[str]:
    return sorted({task for own in tasks.values() for task in own})


def _states(task: str, arms: Lettered, tasks: Mapping[str, ByTask]) -> dict[str, list[str]]:
    return {arm.id: [trial.state for trial in tasks[letter].get(task, ())] for letter, arm in arms.items()}


def _grid(arms: Lettered, tasks: Mapping[str, ByTask]) -> Iterator[Block]:
    """The tasks on which the arms differ most come first, and those with no verdict last."""
    spelt_out = len(arms) <= 3 and all(len(attempts) == 1 for own in tasks.values() for attempts in own.values())

    def spread(task: str) -> float:
        tallies = (tally(own.get(task, ()), JUDGED) for own in tasks.values())
        rates = [passes / verdicts for passes, verdicts in tallies if verdicts]
        return max(rates) - min(rates) if rates else -1

    def cell(attempts: Sequence[Trial]) -> tuple[Span, ...]:
        return tuple(_mark(trial, spelt_out) for trial in attempts)

    rows: list[tuple[Cell, ...]] = [
        (Span(task), *(cell(tasks[letter].get(task, ())) for letter in arms))
        for task in sorted(_all_tasks(tasks), key=spread, reverse=True)
    ]
    if not spelt_out:
        yield say(", ".join(f"{glyph} {state}" for state, glyph in GLYPHS.items()), "muted")
    yield Table([Column("task"), *map(Column, arms)], rows)


def _mark(trial: Trial, spelt_out: bool) -> Span:
    words = f" {trial.diagnosis.label if trial.diagnosis else trial.state}" if spelt_out else ""
    return Span(GLYPHS[trial.state] + words, trial.state, trial.path)
