"""The command that turns a study's chosen setting into a model file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mcm.errors import InputError
from sweeps.cli import flags
from sweeps.cli.printing import print_model, warnings_as_lines
from sweeps.ray_job import is_job, lasting


@warnings_as_lines()
def refit(
    out: Annotated[str, Argument(metavar="OUT", help="The folder or s3:// address that a run wrote to.")],
    study: Annotated[str, Argument(metavar="STUDY", help="A study that ran there.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    dataset: Annotated[str | None, Option("--dataset", "-d", help="Needed if the study has several.")] = None,
    column: Annotated[
        str | None, Option("--column", "--method", "-m", help="Needed if the study has several.")
    ] = None,
    seed: Annotated[int | None, Option(help="Whose setting and rows to take. Default: the first.")] = None,
    contamination: flags.Contamination = None,
    data_dir: flags.DataDir = None,
    device: flags.Device = "auto",
) -> None:
    """Train the setting or blend that a study chose again, into a model file for `mcm score`."""
    from mcm.detectors.base import CONTAMINATION
    from sweeps.execution.refit import refit_to_save
    from sweeps.execution.winner import find_winner
    from sweeps.store.store import Store

    if is_job():
        output = lasting(output)
    if output.suffix.lower() != ".mcm" or not output.parent.is_dir():
        raise InputError(f"-o {output} must be a .mcm file in an existing folder, such as model.mcm.")
    share = CONTAMINATION.check(
        "contamination", flags.FLAGGED_SHARE if contamination is None else contamination
    )
    winner = find_winner(Store(out).read(), study, dataset, column, seed)
    row = winner.row
    model = refit_to_save(winner, data_dir, device).set_contamination(share)
    table = winner.record.origins.get("datasets", {}).get(row["dataset"])  # None for a catalogue's dataset
    files = model.save(output, made_from=[table] if table else [])
    methods = " and ".join(dict.fromkeys(member.method.name for member in winner.members))
    what = methods if len(winner.members) == 1 else f"a blend of {len(winner.members)} settings of {methods}"
    how_made = (
        f"Refitted {what} on {row['dataset']}, seed {row['seed']}, as chosen by the "
        f"{winner.rule} rule (test AUC-PR {row['auc_pr']:.4f})."
    )
    print_model(how_made, model, files)


COMMANDS = {"refit": refit}
