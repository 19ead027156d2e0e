"""This module knows what each line of a job's header sets, so that a user's line can replace gpsim's."""

import re
from collections.abc import Iterable
from typing import NamedTuple

# The options and resources that set one thing under several names. Any other is known by its own name.
SYNONYMS = {
    "slurm": {
        "name": "-J --job-name",
        "output": "-o --output",
        "error": "-e --error",
        "queue": "-p --partition",
        "account": "-A --account",
        "clusters": "-M --clusters --cluster",
        "tasks": "-n --ntasks --ntasks-per-node",
        "cores": "-c --cpus-per-task --cpus-per-gpu",
        "memory": "--mem --mem-per-cpu --mem-per-gpu",
        "time": "-t --time",
    },
    "pbs": {"name": "-N", "cores": "select nodes ncpus procs", "memory": "mem pmem", "time": "walltime"},
    "sge": {"name": "-N", "cores": "-pe", "folder": "-cwd -wd", "time": "h_rt"},
    "lsf": {"name": "-J", "output": "-o -oo", "error": "-e -eo", "cores": "-n -nnodes", "time": "-W"},
}
# What asks for more than one core, and so is not meant for the client's job.
WIDE = {
    "slurm": {"cores", "tasks", "-N", "--nodes", "--mincpus", "--exclusive"},
    "pbs": {"cores"},
    "sge": {"cores", "-binding"},
    "lsf": {"cores", "span", "affinity", "-x"},
}

_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_OPTION = re.compile(r"--?[A-Za-z][\w-]*")
_PBS_COUNT = re.compile(r"\b(select|nodes|ncpus|ppn|procs|mpiprocs|ompthreads)=\d+")


class Directive(NamedTuple):
    """A directive is one option of a header, or one resource from an option that lists several."""

    subject: str
    value: str
    line: str  # A header line that sets this alone.


def parse(kind: str, lines: Iterable[str]) -> list[Directive]:
    """Split header lines, which have no prefix such as `#SBATCH`, into what they set."""
    subjects = {name: subject for subject, names in SYNONYMS[kind].items() for name in names.split()}
    return [
        directive._replace(subject=subjects.get(directive.subject, directive.subject))
        for line in lines
        for option in _options(line)
        for directive in _directives(kind, option)
    ]


def _options(line: str) -> list[str]:
    """Return each option of a line, together with its arguments."""
    options: list[str] = []
    for word in _WORD.findall(line):
        if word.startswith("#"):  # The rest is a comment.
            break
        if _OPTION.match(word) or not options:
            options.append(word)
        else:
            options[-1] += f" {word}"
    return options


def _directives(kind: str, option: str) -> list[Directive]:
    """Return what one option sets, under the names that the option itself uses."""
    match = _OPTION.match(option)
    name = match[0] if match else ""
    if kind in ("slurm", "pbs") and not name.startswith("--"):
        name = name[:2]  # Their short options have one letter, which the value may follow at once.
    value = option.removeprefix(name).lstrip("= ")
    if value.startswith(("'", '"')) and value.endswith(value[0]):
        value = value[1:-1]
    if name == "-l" and kind in ("pbs", "sge"):
        resources = re.split(r",(?=\s*\w+=)", value)
        return [_resource(resource.strip()) for resource in resources]
    if name == "-R" and kind == "lsf":
        return _requirements(value, option)
    return [Directive(name, value, option)]


def _resource(resource: str) -> Directive:
    name, _, value = resource.partition("=")
    return Directive(name, value, f"-l {resource}")


def _requirements(value: str, option: str) -> list[Directive]:
    """Split a requirement of LSF into its sections.

    LSF merges its requirements, but refuses two of `span` and two reservations of memory.
    """
    section = r"(\w+)\[([^\]]*)\]"
    if re.sub(section, "", value).strip():  # It is more than a list of sections, so it stays whole.
        return [Directive("-R", value, option)]
    return [
        Directive("reservation" if name == "rusage" and "mem" in body else name, body, f'-R "{name}[{body}]"')
        for name, body in re.findall(section, value)
    ]


def value_of(kind: str, lines: Iterable[str], subject: str) -> str | None:
    """Return what the lines set `subject` to. As in a queue, the last one wins."""
    return {directive.subject: directive.value for directive in parse(kind, lines)}.get(subject)


def without(kind: str, lines: Iterable[str], others: Iterable[str]) -> list[str]:
    """Return the lines that set nothing which the `others` set."""
    taken = {directive.subject for directive in parse(kind, others)}
    return [
        line for line in lines if taken.isdisjoint(directive.subject for directive in parse(kind, [line]))
    ]


def for_one_core(kind: str, lines: Iterable[str], keep_time: bool) -> list[str]:
    """Return the workers' lines as they suit the client's job."""
    kept = []
    for directive in parse(kind, lines):
        if directive.subject not in WIDE[kind]:
            if keep_time or directive.subject != "time":
                kept.append(directive.line)
        elif kind == "pbs":  # The line may also name the memory and the type of node.
            kept.append(_PBS_COUNT.sub(r"\1=1", directive.line))
    return kept


def seconds(kind: str, time: str) -> int | None:
    """Read a time limit as the queue does. The result is None for no limit or an unknown notation."""
    match = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", time)
    if not match:
        return None
    days = match[1]
    fields = list(map(int, match[2].split(":")))
    if days:
        fields += [0] * (3 - len(fields))  # Hours come first after days.
    elif kind == "lsf" or (kind == "slurm" and len(fields) == 1):
        fields.append(0)  # The last field is minutes.
    total = sum(field * 60**place for place, field in enumerate(reversed(fields)))
    return 86400 * int(days or 0) + total or None
