"""All that `mcm status` shows, at one moment."""

from dataclasses import dataclass

from sweeps.reports.build import notes_on
from sweeps.reports.output import Row, Table
from sweeps.reports.results import join_runs
from sweeps.reports.wording import counted, duration, some
from sweeps.status.bests import bests_table
from sweeps.status.counts import counts_table, tracebacks
from sweeps.status.wording import progress_text, training_text
from sweeps.store.damage import damage_notes
from sweeps.store.heartbeat import SILENT_SECONDS, Beat, read_beats
from sweeps.store.records import RunRecord, StudyRecord
from sweeps.store.selection import Results, results_by_key
from sweeps.store.store import Store

_MOST_RUNS = 5
_MOST_STUDIES = 3  # Whose bests are shown
_MOST_GROUPS = 10  # Of fits in training


@dataclass(frozen=True)
class Status:
    tables: list[Table]
    tracebacks: list[str]
    is_complete: bool
    is_live: bool


def read_status(store: Store) -> Status:
    live, dead = read_beats(store.location)  # First, so that a run that has just ended has its last fits.
    contents = store.read(must_exist=not live)
    joined = join_runs(contents.runs, contents.fits)
    studies = [study.record for study in joined.studies.values()]
    counts, is_complete = counts_table(studies, contents.fits, is_live=bool(live))
    counts.notes += damage_notes(contents.damaged, store.location.describe(""))
    faults, left_out = notes_on(joined)
    counts.notes += faults + left_out

    live_ids = {beat.run for beat in live}
    current = [run for run in contents.runs if run.id in live_ids] or contents.runs[-1:]
    names = {study.name for run in current for study in run.studies}
    bests = _bests([study for study in studies if study.name in names], results_by_key(contents.fits))
    runs = [_runs_table(contents.runs, live, dead)] if contents.runs else []
    return Status([counts, *bests, *runs], tracebacks(studies, contents.fits), is_complete, bool(live))


def _bests(studies: list[StudyRecord], results: Results) -> list[Table]:
    def is_finished(study: StudyRecord) -> bool:
        return not study.waiting and study.keys() <= results.keys()

    tables: list[Table] = []
    unfinished_first = sorted(studies, key=is_finished)
    for position, study in enumerate(unfinished_first):
        if len(tables) == _MOST_STUDIES:
            others = some(other.name for other in unfinished_first[position:])
            tables[-1].notes.append(f"For {others}: mcm report OUT")
            break
        if table := bests_table(study, results):
            tables.append(table)
    return tables


def _runs_table(runs: list[RunRecord], live: list[Beat], dead: list[Beat]) -> Table:
    going = {beat.run: f"running on {beat.host}" for beat in live}
    killed = {beat.run: f"killed on {beat.host}, last seen {duration(abs(beat.age))} ago" for beat in dead}
    latest = {run.id for run in runs[-_MOST_RUNS:]}
    rows: list[Row] = [
        [run.id, run.name, run.revision, (going | killed).get(run.id, "ended")]
        for run in runs
        if run.id in latest or run.id in going
    ]
    notes = [_activity_note(beat, is_alone=len(live) == 1) for beat in live] or ["No run is going."]
    if len(runs) > len(rows):
        notes.append(f"The store also holds {counted(len(runs) - len(rows), 'earlier run')}.")
    return Table("runs", "Runs", "", ["Run", "Name", "Commit", "State"], rows, notes)


def _activity_note(beat: Beat, *, is_alone: bool) -> str:
    note = f"{progress_text(beat.activity)} {training_text(beat.activity, _MOST_GROUPS)}".rstrip()
    if beat.age > SILENT_SECONDS:
        note += f" That was {duration(beat.age)} ago."
    return note if is_alone else f"{beat.run}: {note}"
