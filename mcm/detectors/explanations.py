"""Splits each score into the contributions of features and of masks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mcm.detectors.blended import Blended
from mcm.detectors.bulk import Bulk
from mcm.detectors.classical import Classical
from mcm.detectors.ensemble import TINY_SCORE, Ensemble, NetworkScorer, geometric_mean
from mcm.hardware import denormals_flushed
from mcm.tables.encoding import TableEncoder


@dataclass(frozen=True)
class Explanation:
    """Why rows scored as they did. Each row of `features`, and of `masks`, sums to its score."""

    scores: pd.Series
    features: pd.DataFrame
    masks: pd.DataFrame
    expected: pd.DataFrame  # What the model would have put in each cell, in the user's units


class Shares(NamedTuple):
    scores: np.ndarray  # (B,)
    features: np.ndarray  # (B, D); rows sum to 1
    masks: np.ndarray  # (B, members that use neighbours + networks · K + the bulk's); rows sum to 1
    expected: np.ndarray  # (B, D)


def _part_shares(part: NetworkScorer, rows: np.ndarray) -> Shares:
    scaled = part.scaler.transform(rows)
    blocks = []
    for block in part.network.blocks(len(rows)):
        _, rebuilt, residuals = (tensor[0] for tensor in part.network.reconstruct(scaled[block]))
        squares = residuals.square() + TINY_SCORE**2  # (K, B, D); a perfect row splits evenly.
        errors = squares.sum(dim=-1).sqrt()
        # ‖e‖ = Σ_j e_j² / ‖e‖, so the features' terms add up to the score exactly.
        by_feature = (squares / errors[..., None]).sum(dim=0)
        total = errors.sum(dim=0)[:, None]
        pieces = (errors.mean(dim=0), by_feature / total, errors.T / total, rebuilt.mean(dim=0))
        blocks.append([piece.cpu().numpy() for piece in pieces])
    scores, features, masks, expected = map(np.concatenate, zip(*blocks, strict=True))
    return Shares(scores.astype(float) / part.typical_score, features, masks, part.scaler.inverse(expected))


def _network_shares(networks: list[NetworkScorer], rows: np.ndarray) -> Shares:
    """The networks' shares, averaged. The median of their expectations resists one that is far off."""
    with denormals_flushed():
        parts = [_part_shares(part, rows) for part in networks]
    return Shares(
        geometric_mean([part.scores for part in parts]),
        np.mean([part.features for part in parts], axis=0),
        np.hstack([part.masks for part in parts]) / len(parts),
        np.median([part.expected for part in parts], axis=0),
    )


def shares(ensemble: Ensemble, rows: np.ndarray, starts: np.ndarray | None = None) -> Shares:
    """`starts` says where each column's features begin, if some column has several."""
    starts = np.arange(rows.shape[1]) if starts is None else starts
    if isinstance(ensemble, Blended):
        return _blend_shares(ensemble, rows, starts)
    if ensemble.neighbours is None:
        return _network_shares(ensemble.parts, rows)
    by_member, by_feature = ensemble.neighbours.contributions(rows)
    n_votes = by_member.shape[1]
    if ensemble.parts:
        networks = _network_shares(ensemble.parts, rows)
        by_member = np.hstack([by_member, networks.masks * networks.scores[:, None]])
        by_feature += networks.features * networks.scores[:, None]
        n_votes += 1
    local = Shares(
        by_member.sum(axis=1) / n_votes,
        _summing_to_one(by_feature),
        _summing_to_one(by_member),
        ensemble.neighbours.spaces["ranks"].expected(rows, by_feature, starts),
    )
    if ensemble.bulk is None:
        return local
    return _with_bulk(local, ensemble.bulk, rows, starts)


def _blend_shares(blend: Blended, rows: np.ndarray, starts: np.ndarray) -> Shares:
    """Each member's term is split as its own score is. The heaviest member says what was expected."""
    heaviest = max(blend.members, key=lambda member: member.weight)
    terms, by_feature, expected = [], np.zeros(rows.shape), rows
    for member in blend.members:
        if isinstance(member.model, Classical):
            scores, features = member.model.score(rows), _summing_to_one(member.model.squared_gaps(rows))
            if member is heaviest:
                expected = member.model.space.expected(rows, features, starts)
        else:
            scores, features, _, own_expected = shares(member.model, rows, starts)
            if member is heaviest:
                expected = own_expected
        terms.append(member.term(scores))
        by_feature += terms[-1][:, None] * features
    by_member = np.column_stack(terms)
    return Shares(by_member.sum(axis=1), _summing_to_one(by_feature), _summing_to_one(by_member), expected)


def _with_bulk(local: Shares, bulk: Bulk, rows: np.ndarray, starts: np.ndarray) -> Shares:
    terms, remote_features = bulk.contributions(rows, local.scores)
    local_term, remote_terms = terms[:, :1], terms[:, 1:]
    by_feature = local_term * local.features + remote_features
    is_remote = remote_terms.sum(axis=1) > local_term[:, 0]
    expected = local.expected.copy()
    if is_remote.any():  # A clump's own rows would expect just what it holds.
        expected[is_remote] = bulk.space.expected(rows[is_remote], by_feature[is_remote], starts)
    by_member = np.hstack([local_term * local.masks, remote_terms])
    return Shares(terms.sum(axis=1), _summing_to_one(by_feature), _summing_to_one(by_member), expected)


def _summing_to_one(terms: np.ndarray) -> np.ndarray:
    terms = terms + TINY_SCORE**2  # A perfect row splits evenly.
    return terms / terms.sum(axis=1, keepdims=True)


def explain_features(ensemble: Ensemble, encoder: TableEncoder | None, features: np.ndarray) -> Explanation:
    """The shares, by the user's columns and in the user's units."""
    found = shares(ensemble, features, encoder.starts if encoder else None)
    if encoder is None:
        by_column, expected = found.features, pd.DataFrame(found.expected).add_prefix("x")
    else:
        by_column = np.add.reduceat(found.features, encoder.starts, axis=1)
        expected = encoder.inverse(found.expected, features)
    return Explanation(
        scores=pd.Series(found.scores, name="score"),
        features=pd.DataFrame(by_column * found.scores[:, None], columns=expected.columns),
        masks=pd.DataFrame(found.masks * found.scores[:, None], columns=_mask_names(ensemble)),
        expected=expected,
    )


def with_penalties(explanation: Explanation, penalties: np.ndarray) -> Explanation:
    """The explanation with an amount added for each cell (rows, columns). The masks keep their shares."""
    if not penalties.any():
        return explanation
    scores = explanation.scores + penalties.sum(axis=1)
    masks = _summing_to_one(explanation.masks.to_numpy()) * scores.to_numpy()[:, None]
    return Explanation(
        scores,
        explanation.features + penalties,
        pd.DataFrame(masks, columns=explanation.masks.columns),
        explanation.expected,
    )


def _mask_names(ensemble: Ensemble) -> list[str]:
    if isinstance(ensemble, Blended):
        return [f"member {at} {member.method}" for at, member in enumerate(ensemble.members, 1)]
    names = [] if ensemble.neighbours is None else [" ".join(pair) for pair in ensemble.neighbours.members]
    for at, part in enumerate(ensemble.parts, 1):
        member = f"member {at} " if len(ensemble.parts) > 1 else ""
        names += [f"{member}mask {mask + 1}" for mask in range(part.network.recipe.n_masks)]
    if ensemble.bulk is not None:
        names += [" ".join(pair) for pair in ensemble.bulk.members]
    return names


def degeneration(masks: np.ndarray) -> np.ndarray:
    """The paper's Eq. 6: KL(uniform ‖ mask scaled to sum to 1). Zero means a flat mask. (..., D) -> (...)"""
    masks = np.maximum(masks.astype(float), TINY_SCORE)
    return np.log(masks.mean(axis=-1)) - np.log(masks).mean(axis=-1)
