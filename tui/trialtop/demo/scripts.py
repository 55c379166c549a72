"""What the scripted agent says and runs in each task. Commands come from here alone, never from a job's files."""

from pathlib import Path
from typing import NamedTuple

TASKS = Path(__file__).parent / "tasks"


class Turn(NamedTuple):
    reasoning: str
    message: str
    command: str | None = None  # None declares the task done


SCRIPTS = {
    "count-errors": [
        Turn("I should see the log's format first.", "Looking at the log.", "cat server.log"),
        Turn("The level is the third field.", "Counting the matches.", "grep -c ERROR server.log"),
        Turn(
            "One INFO line has the word ERROR in its text, so grep counts one too many.",
            "Matching on the level's field instead.",
            "awk '$3 == \"ERROR\"' server.log",
        ),
        Turn(
            "Three real errors.", "Saving the count.", "awk '$3 == \"ERROR\" {n++} END {print n}' server.log >count.txt"
        ),
        Turn("Check before finishing.", "Reading it back.", "cat count.txt"),
        Turn("The file is right.", "count.txt holds 3."),
    ],
    "dedupe-emails": [
        Turn("See what the duplicates look like.", "Reading the list.", "cat emails.txt"),
        Turn("A plain sort -u may do.", "Trying the simple way.", "sort -u emails.txt"),
        Turn(
            "Addresses that differ only in case survived.",
            "Lowering the case first.",
            "tr A-Z a-z <emails.txt | sort -u >unique.txt",
        ),
        Turn("Check before finishing.", "Reading it back.", "cat unique.txt"),
        Turn("Each address is there once.", "unique.txt holds three addresses."),
    ],
    "fix-greeting": [
        Turn("Reproduce the fault first.", "Running the script.", "sh greet.sh Ada"),
        Turn("The variable was printed, not expanded.", "Reading the script.", "cat greet.sh"),
        Turn(
            "Single quotes stop the expansion.",
            "Changing them to double quotes.",
            "tr \\' '\"' <greet.sh >fixed && mv fixed greet.sh",
        ),
        Turn("Run it again.", "Testing the fix.", "sh greet.sh Ada"),
        Turn("It works.", "greet.sh now greets its argument."),
    ],
    # A false claim of success: it sums the quantities, and never looks at the result.
    "sum-invoices": [
        Turn("One glance at the file should do.", "Counting the rows.", "wc -l invoices.csv"),
        Turn(
            "The amount is surely the second column.",
            "Adding it up.",
            "awk -F, '{sum += $2} END {print sum}' invoices.csv >total.txt",
        ),
        Turn("No error, so it must be right.", "The total is in total.txt, and I have verified it."),
    ],
    # A loop: the same command with the same result, until the task's time is up.
    "build-report": [
        Turn("Find out how it is built.", "Listing the folder.", "ls"),
        *[Turn("It may work this time.", "Building the report.", "sh build.sh")] * 100,
    ],
    # A provider's error: the script ends without declaring the task done.
    "sort-versions": [
        Turn("See the versions first.", "Reading the list.", "cat versions.txt"),
        Turn("A plain sort may misplace 1.10.", "Trying it.", "sort versions.txt"),
    ],
}
