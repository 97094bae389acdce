"""Each baseline written here against its formula, and all methods end to end."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import run_inline, train_inline, write
from scipy.special import logsumexp, softmax
from scipy.stats import invgamma, multivariate_normal

from sweeps.methods.deep import dagmm, drl, dte, goad, icl, neutralad, tccm
from sweeps.methods.registry import built_in_methods

DEEP = ["dagmm", "goad", "neutralad", "icl", "dte-c", "drl", "tccm"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def unit(values, axis=-1):
    return values / np.linalg.norm(values, axis=axis, keepdims=True)


@torch.no_grad()
def test_dagmm_energy_and_loss():
    network, rows = dagmm.DagmmNetwork(6, 1, 3).eval(), torch.randn(40, 6)
    codes = network.encoder(rows)
    x, rebuilt = rows.numpy(), network.decoder(codes).numpy()
    distance = np.linalg.norm(x - rebuilt, axis=1) / np.linalg.norm(x, axis=1)
    points = np.column_stack([codes, distance, (unit(x) * unit(rebuilt)).sum(axis=1)])
    memberships = network.estimator(torch.tensor(points)).numpy().astype(float)
    density, penalty = 0, 0
    for weights in memberships.T:
        covariance = np.cov(points.T, aweights=weights, bias=True) + 1e-6 * np.eye(3)
        density += weights.mean() * multivariate_normal(np.average(points, 0, weights), covariance).pdf(
            points
        )
        penalty += (1 / np.diag(covariance)).sum()
    mixture = dagmm.estimate_mixture(torch.tensor(points), torch.tensor(memberships))
    np.testing.assert_allclose(dagmm.energy(torch.tensor(points), mixture), -np.log(density), atol=1e-5)
    expected = ((x - rebuilt) ** 2).mean() - 0.1 * np.log(density).mean() + 0.005 * penalty
    assert network.loss(rows).item() == pytest.approx(expected, rel=1e-4)


def test_goad_loss_and_score():
    features, logits = torch.randn(5, 4, 3), torch.randn(5, 4, 4)
    centres = features.mean(dim=0)
    losses, scores = [], np.zeros(5)
    for row, view in np.ndindex(5, 4):
        squared = np.array([((features[row, view] - centre) ** 2).sum() for centre in centres])
        hinge = max(0, squared[view] + 1 - np.delete(squared, view).min())
        losses.append(-math.log(softmax(logits[row, view].numpy())[view]) + 0.1 * hinge)
        scores[row] -= math.log(softmax(-squared)[view])
    assert goad.goad_loss(features, logits).item() == pytest.approx(np.mean(losses), rel=1e-5)
    np.testing.assert_allclose(goad.goad_scores(features, centres), scores, rtol=1e-4)


@pytest.mark.parametrize("form", ["residual", "multiplicative"])
@torch.no_grad()
def test_neutralad_score(form):
    network, row = neutralad.NeutralNetwork(5, 3, form, batch_norm=False), torch.randn(5)
    changes = [(row @ network.first[k]).relu() @ network.second[k] for k in range(3)]
    views = [row, *(row + change if form == "residual" else row * change.sigmoid() for change in changes)]
    u = [unit(network.encoder(view).numpy()) for view in views]
    terms = [
        logsumexp([u[k] @ u[j] / 0.1 for j in range(4) if j != k]) - u[k] @ u[0] / 0.1 for k in (1, 2, 3)
    ]
    assert network(row[None]).item() == pytest.approx(sum(terms) / (3 * math.log(3)), rel=1e-4)
    assert network(torch.zeros(1, 5)).item() == pytest.approx(1)


@torch.no_grad()
def test_icl_score():
    network, row = icl.IclNetwork(torch.tensor([2, 0, 3, 1]), 2, 8, 0.1).eval(), torch.randn(4)
    windows, rests = row[torch.tensor([[2, 0], [0, 3], [3, 1]])], row[torch.tensor([[3, 1], [2, 1], [2, 0]])]
    f = unit(unit(network.embed_rest(rests[None])[0].numpy(), axis=0))
    g = unit(unit(network.embed_window(windows[None])[0].numpy(), axis=0))
    terms = [logsumexp([f[j] @ other / 0.1 for other in g]) - f[j] @ g[j] / 0.1 for j in range(3)]
    assert network(row[None]).item() == pytest.approx(np.mean(terms), rel=1e-4)
    assert [icl.window_length({"window": 0}, d) for d in (2, 4, 40, 41, 160, 274)] == [1, 1, 2, 10, 10, 124]


def test_dte_schedule_loss_and_score():
    betas = np.linspace(1e-4, 0.01, 400)
    assert dte.noise_scales(400)[[0, 250]].tolist() == pytest.approx(
        [0.01, math.sqrt(1 - np.prod(1 - betas[:251]))]
    )
    chances = torch.tensor([[0.5, 0, 0, 0.25, 0, 0, 0.25]])
    assert dte.expected_bin(chances).item() == 2.25
    loss = dte.time_loss(chances, torch.tensor([200]), 400)
    assert loss.item() == pytest.approx(-math.log(softmax(chances[0].numpy())[3]))


@torch.no_grad()
def test_drl_loss_and_score():
    network, rows = drl.DrlNetwork(4), torch.randn(5, 4)
    basis, h, w = network.basis.numpy(), network.encoder(rows).numpy(), network.mixer(rows).numpy()
    np.testing.assert_allclose(basis @ basis.T, np.eye(5), atol=1e-5)
    r = ((h - w @ basis) ** 2).sum(axis=1)
    alignment = 1 - (unit(h @ network.decoder.weight.numpy().T) * unit(rows.numpy())).sum(axis=1)
    separation = sum(unit(w[i]) @ unit(w[j]) for i in range(4) for j in range(4) if i != j) / 16
    expected = np.maximum(r, r / (h**2).sum(axis=1)).mean() + 0.1 * alignment.mean() + 0.06 * separation
    np.testing.assert_allclose(network(rows), r, rtol=1e-5)
    assert network.loss(rows, torch.arange(4), 0.1, 0.06).item() == pytest.approx(expected, rel=1e-5)


@torch.no_grad()
def test_tccm_score_and_loss():
    field, rows = tccm.VelocityField(3), torch.randn(4, 3)

    def miss(row, time):
        angles = time * np.exp(-math.log(10_000) * np.arange(64) / 64)
        inputs = torch.tensor(np.concatenate([row, np.sin(angles), np.cos(angles)]), dtype=torch.float32)
        return field.layers(inputs).numpy() + row

    np.testing.assert_allclose(field(rows), [np.linalg.norm(miss(row, 1)) for row in rows.numpy()], rtol=1e-5)
    torch.manual_seed(1)
    misses = [miss(row, time) for row, time in zip(rows.numpy(), torch.rand(4).tolist(), strict=True)]
    torch.manual_seed(1)
    assert field.loss(rows).item() == pytest.approx(np.mean(np.square(misses)), rel=1e-5)


def test_dte_np_gives_the_variance_at_which_the_authors_posterior_peaks():
    rows = np.random.default_rng(0).normal(size=(31, 8))
    score = built_in_methods()["dte-np"].fit(rows[1:], {"n_neighbors": 5}, 0, "cpu").scorer(rows[:1])[0]
    nearest = np.sort(np.square(rows[1:] - rows[0]).sum(axis=1))[:5].mean()
    variances = np.linspace(0.01, 5, 5_000)
    densities = invgamma(8 / 2 - 1, scale=nearest / 2).pdf(variances)
    assert score == pytest.approx(variances[densities.argmax()], abs=1e-3)


def test_gmm_is_a_gaussian_at_one_component_and_sees_the_gap_between_clusters_with_more():
    generator = np.random.default_rng(0)
    rows = generator.choice([-1, 1], size=(300, 1)) + 0.1 * generator.normal(size=(300, 2))
    gap_and_centre = np.array([[0.0, 0.0], [1.0, 1.0]])
    one, many = (
        built_in_methods()["gmm"].fit(rows, {"max_components": most, "ridge": 0.01}, 0, "cpu")
        for most in (1, 16)
    )
    gaussian = multivariate_normal(rows.mean(axis=0), np.cov(rows.T, bias=True) + 0.01 * np.eye(2))
    np.testing.assert_allclose(one.scorer(gap_and_centre), -gaussian.logpdf(gap_and_centre))
    assert many.scorer(gap_and_centre)[0] > many.scorer(rows).max()


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("name", DEEP[1:])
def test_training_finds_broken_correlations_and_scores_rows_alone(name, device):
    generator = np.random.default_rng(0)
    # Away from the origin, where networks without biases can tell nothing apart.
    rows = (
        generator.choice([-1.2, -0.8, 0.8, 1.2], size=(260, 1)) + 0.1 * generator.normal(size=(260, 6))
    ).astype(np.float32)
    broken = generator.normal(size=(60, 6)).astype(np.float32)
    method = built_in_methods()[name]
    quick = {"icl": {"n_models": 1, "units": 32}, "dte-c": {"lr": 1e-3}, "goad": {"n_views": 32}}.get(
        name, {}
    )
    params = method.setting({"epochs": 40, **quick}, "fair", "fp32").params
    scorer = method.fit(rows[:200], params, 0, device).scorer
    assert (scorer(broken)[:, None] > scorer(rows[200:])).mean() > 0.85
    assert scorer(broken[:1])[0] == pytest.approx(scorer(broken)[0], rel=1e-3, abs=1e-4)


@pytest.mark.slow
def test_every_method_copes_with_one_feature_and_says_when_a_cap_bites():
    values = np.random.default_rng(0).normal(size=80)
    pd.DataFrame({"x": values, "bad": (abs(values) > 1.3).astype(int)}).to_csv("thin.csv", index=False)
    study = write("all.yaml", f"seeds: [0]\nmethods: [{', '.join(built_in_methods())}]")
    overrides = {"epochs": 3, "mcm-auto.budget": 0.005, "ocsvm.max_train_rows": 12, "dte-c.max_steps": 2}
    fits = run_inline(study, datasets="thin.csv", label="bad", set=overrides).set_index("method")
    assert fits["status"].to_dict() == dict.fromkeys(built_in_methods(), "ok") | {"icl": "skipped"}
    assert set(fits["note"].dropna().index) == {"ocsvm", "dte-c", "gmm"}
    table = Path("results/report/tables/all-auc-pr.md").read_text("utf-8")
    assert "ocsvm trained on at most 12 rows" in table


@pytest.mark.slow
def test_classical_baselines_give_the_published_cells(shared_data):
    datasets = ["cardiotocography", "optdigits", "pendigits"]
    fits = train_inline(
        "benchmark",
        datasets=datasets,
        methods=["iforest", "lof", "ocsvm", "ecod"],
        seeds=42,
        data_dir=shared_data,
    )
    paper = pd.read_csv(shared_data.parent / "reference" / "published.csv").query("table == 5")
    both = fits.merge(paper, left_on=["dataset", "method"], right_on=["dataset", "column"])
    assert len(both) == 12
    np.testing.assert_allclose(both["auc_roc"], both["value"], atol=0.01)
