"""What `extends` takes from the study that it names."""

from typing import Any

from sweeps.studies.report_block import Report
from sweeps.studies.schema import Study, entries_by_label


def inherited_keys(base: Study, content: dict[str, Any]) -> dict[str, Any]:
    """The base's keys that the content leaves alone."""
    stated = {name: getattr(base, name) for name in base.model_fields_set - content.keys()}
    stated.pop("methods" if base.include else "include", None)  # Reading a study sets both.
    return stated


def extended(base: Study, content: dict[str, Any]) -> dict[str, Any]:
    """The content, not yet checked, on top of the base. `methods` and `report` add, and others replace."""
    joined = inherited_keys(base, content) | content
    if "methods" in content:
        joined["methods"] = base.methods | entries_by_label(content["methods"] or {})
    if isinstance(content.get("report"), dict):
        joined["report"] = _extended_report(base.report, content["report"])
    return joined


def _extended_report(base: Report, added: dict[str, Any]) -> dict[str, Any]:
    joined = {name: getattr(base, name) for name in base.model_fields_set - {"claim"}}
    joined["claims"] = base.all_claims  # So that an added `claim` replaces none
    for name, value in added.items():
        own = joined.get(name)
        if isinstance(own, dict) and isinstance(value, dict):
            joined[name] = own | value
        elif isinstance(own, list) and isinstance(value, list):
            joined[name] = own + [item for item in value if item not in own]
        else:
            joined[name] = value
    return joined
