"""A live run's activity, as sentences."""

from sweeps.reports.wording import counted, duration, some
from sweeps.store.heartbeat import Activity


def progress_text(activity: Activity) -> str:
    if not activity.n_fits:
        return "It is getting ready."
    done = f"{activity.n_done:,}/{activity.n_fits:,} fits"
    if activity.n_done >= activity.n_fits:
        return f"{done}."
    if activity.seconds_left is None:
        return f"{done}, time left not known yet."
    return f"{done}, about {duration(max(1, activity.seconds_left))} left."


def training_text(activity: Activity, most: int = 3) -> str:
    if not activity.training:
        return "Waiting for a worker." if activity.n_done < activity.n_fits else ""
    groups = [
        f"{group.entry} on {group.dataset} ({counted(group.n_fits, 'fit')} for {duration(group.seconds)})"
        for group in activity.training
    ]
    return f"Training {some(groups, most)}."
