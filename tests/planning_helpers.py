from sweeps.planning.designing import design_studies
from sweeps.planning.planner import Hardware, Planner
from sweeps.store.selection import Scorecard
from sweeps.studies.request import Request


def planner_for(*studies, device="cpu", results=None, **options):
    request = Request(list(studies), **{"datasets": ["wine"], "seeds": [0], **options})
    return Planner(design_studies(request), Hardware(device), {} if results is None else results)


def rounds_of(planner, merit=lambda fit: 0.5):
    """Gives every fit a result, and returns the fits in the rounds in which they were planned."""
    results, rounds = planner._results, []
    while new := [fit for key, fit in planner.plan.fits.items() if key not in results]:
        rounds.append(new)
        results |= {fit.key: Scorecard("ok", 0.5, merit(fit), merit(fit), merit(fit)) for fit in new}
        planner.combine()
    return rounds
