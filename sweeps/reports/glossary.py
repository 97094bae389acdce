"""What the page's words, protocols, methods and datasets are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.reports.naming import capitalised
from sweeps.reports.standings import development_sets
from sweeps.reports.table import sentences, some
from sweeps.reports.view import StudyView

TERMS = {
    "Cell": "One column's result on one dataset: the mean over seeds of its chosen fits. Click one to see "
    "its settings, its seeds and the command that reruns it.",
    "Fit": "One method trained with one setting on one dataset with one seed. The seed decides the split of "
    "the rows and the initial weights.",
    "AUC-PR": "Average precision on the test rows. 1 is perfect, and guessing gives the share of anomalies.",
    "AUC-ROC": "The chance that an anomaly gets a higher score than a normal row. Guessing gives 0.5.",
    "Control": "A deliberately simple column. What a method gains over it is what its own idea adds.",
    "Selection": "How a setting is chosen among those tried. Test uses the test labels and flatters the "
    "result. Validation uses a few other labelled anomalies, label-free uses made-up anomalies, and transfer "
    "uses the other datasets' test labels.",
    "Published settings": "The values that a method's authors give for each dataset, which they chose on "
    "test labels.",
    "Shipped": "Trained by the makers of mcm-sweeps and stored in the package, not trained on this machine.",
}
_PROTOCOLS = {
    "released": "As in the MCM paper's code. Half of the normal rows train, and the other half and all "
    "anomalies are tested. Nothing is held out, so only test labels can choose a setting.",
    "fair": "A random half of the normal rows is tested, with the anomalies. A fifth of the other half and a "
    "few anomalies are held out, so that settings can be chosen without the test rows.",
    "adbench": "As in ADBench. Of at most 10,000 rows, 70% train, with their anomalies unlabelled, and the "
    "rest are tested.",
    "given": "The training and test rows that the dataset's file names.",
}
_PAPERS_DATASETS = {
    "arrhythmia": "Heart recordings; the rare kinds of arrhythmia are the anomalies",
    "breastw": "Breast tissue samples; the malignant ones are the anomalies",
    "campaign": "A bank's telephone campaign; the calls that succeeded are the anomalies",
    "cardio": "Fetal heart recordings; the pathological ones are the anomalies",
    "cardiotocography": "Fetal heart recordings; the abnormal ones are the anomalies",
    "census": "United States census records; high incomes are the anomalies",
    "fraud": "Card payments; the fraudulent ones are the anomalies",
    "glass": "The chemistry of glass samples; one rare kind is the anomaly",
    "ionosphere": "Radar echoes; those that show no structure are the anomalies",
    "mammography": "Regions of mammograms; calcifications are the anomalies",
    "nslkdd": "Network connections; as in the paper, the harmless ones count as the anomalies",
    "optdigits": "Images of handwritten digits; the zeros are the anomalies",
    "pendigits": "Pen strokes of digits; one digit is the anomaly",
    "pima": "Patients' measurements; those with diabetes are the anomalies",
    "satellite": "Satellite images of soil; the rarest kinds are the anomalies",
    "satimage-2": "Satellite images of soil; one kind is the anomaly",
    "shuttle": "A space shuttle's sensors; the rare states are the anomalies",
    "thyroid": "Thyroid tests; the overactive glands are the anomalies",
    "wbc": "Images of cell nuclei in breast tissue; the malignant ones are the anomalies",
    "wine": "The chemistry of wines; those of one cultivar are the anomalies",
}


@dataclass
class Glossary:
    """Each is a description by name."""

    terms: dict[str, str]
    methods: dict[str, str]
    datasets: dict[str, str]


def _as_sentence(phrase: str) -> str:
    return capitalised(phrase.rstrip(".")) + "." if phrase else ""


def _dataset(view: StudyView, name: str, facts: dict[str, Any], developers: list[str]) -> str:
    about = view.block.about.get(name, "")
    if not about and facts.get("origin") == "catalogue":
        about = _PAPERS_DATASETS.get(name, "")
    sizes = f"{facts['rows']:,} rows, {facts['features']:,} features, {facts['anomalies']:,} anomalies."
    development = f"{some(developers)} was developed on it." if developers else ""
    return sentences(_as_sentence(about), sizes, development)


def glossary_of(views: Sequence[StudyView]) -> Glossary:
    glossary = Glossary(dict(TERMS), {}, {})
    developers: dict[str, list[str]] = {}
    for view in views:
        for column, datasets in development_sets(view).items():
            for dataset in datasets:
                developers.setdefault(dataset, []).append(view.label(column))
    for view in views:
        for protocol in view.text.protocols:
            glossary.terms[f"Protocol {protocol}"] = _PROTOCOLS.get(protocol, "")
        for method in dict.fromkeys(cell.method for cell in view.record.cells):
            about = view.block.about.get(method) or view.record.descriptions.get(method, "")
            glossary.methods[method] = glossary.methods.get(method) or _as_sentence(about)
        for name, facts in view.record.datasets.items():
            if name not in glossary.datasets:
                glossary.datasets[name] = _dataset(view, name, facts, developers.get(name, []))
    return glossary
