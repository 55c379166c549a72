"""Writes a report in each format, and says how to fetch the files."""

import csv
import getpass
import io
import os
import re
import socket
from collections.abc import Sequence
from pathlib import Path

import msgspec

from trialtop.core.errors import Refusal
from trialtop.report.document import Report, Sheet
from trialtop.report.markdown import markdown
from trialtop.report.text import lines, plain

SUFFIX_OF = {"text": ".txt", "md": ".md", "json": ".json", "csv": ".csv", "html": ".html"}
FORMATS = tuple(SUFFIX_OF)


def render(report: Report, format: str, width: int = 100) -> str:
    match format:
        case "md":
            return markdown(report)
        case "json":
            return msgspec.json.format(msgspec.json.encode(report.data)).decode() + "\n"
        case "csv":
            return _csv(report.sheet)
        case "html":
            from trialtop.report.page import page  # keeps jinja2 off every other path

            return page(report)
        case _:
            return plain(lines(report, width))


def write(report: Report, format: str, path: Path) -> None:
    content = render(report, format).encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise Refusal(f"Could not write {path}: {error.strerror}. Choose another place.") from error


def save(report: Report, folder: Path) -> list[Path]:
    stem = re.sub(r"[^\w.-]+", "-", report.name, flags=re.ASCII).lstrip(".-")[-120:]
    paths = {format: folder.absolute() / (stem + suffix) for format, suffix in SUFFIX_OF.items()}
    for format, path in paths.items():
        write(report, format, path)
    return list(paths.values())


def scp_command(paths: Sequence[Path]) -> list[str]:
    """What to run on one's own computer. It names the address by which this SSH session came in."""
    connection = os.environ.get("SSH_CONNECTION", "").split()
    host, port = connection[2:] if len(connection) == 4 else (socket.gethostname(), "22")
    login = f"{getpass.getuser()}@{f'[{host}]' if ':' in host else host}"
    stems = {path.with_suffix("") for path in paths}
    # One pattern makes one connection, and so asks for a password once.
    remote = [_remote(*stems) + ".*"] if len(stems) == 1 < len(paths) else map(_remote, paths)
    return ["scp", *(["-P", port] if port != "22" else []), *(f"{login}:{path}" for path in remote), "."]


def _remote(path: Path) -> str:
    """The server reads the path as a pattern, after the user's own shell has taken the quotes off."""
    return re.sub(r"[^\w/.+,=-]", r"\\\g<0>", str(path))


def _csv(sheet: Sheet) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(sheet.columns)
    writer.writerows([_inert(row[column]) for column in sheet.columns] for row in sheet.rows)
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, and show a sum's rounding error."""
    if isinstance(value, float):
        return round(value, 10)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
