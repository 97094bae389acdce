"""Estimates of what one member costs, for refusing what cannot fit and for sizing packs."""

from functools import cache
from itertools import pairwise

from mcm.errors import InputError
from mcm.model.autoencoder import CPU_BLOCK_CELLS
from mcm.model.config import LEARNED_MASKINGS, Recipe
from mcm.model.network import layer_widths
from mcm.model.user_parts import user_parts
from mcm.user_code import UserCode

_BYTES_PER_WEIGHT = 4 * 5  # Weight, gradient, Adam's two moments, and a temporary
GIB = 2**30


def mask_weights(recipe: Recipe, n_features: int) -> int:
    if isinstance(recipe.masking, UserCode):
        return _weights_of_user_masking(recipe.masking, recipe.n_masks, n_features)
    one_layer = recipe.n_masks * n_features**2
    if recipe.masking in LEARNED_MASKINGS:
        return 3 * one_layer
    return one_layer if recipe.masking == "transformation" else 0


@cache
def _weights_of_user_masking(code: UserCode, n_masks: int, n_features: int) -> int:
    try:
        return user_parts(Recipe(n_masks=n_masks, masking=code), n_features)["masking"].n_values
    except Exception:  # Planning goes on. The fit will meet the same error, and store it.
        return 0


def autoencoder_weights(recipe: Recipe, n_features: int) -> int:
    return sum(n_in * n_out for n_in, n_out in pairwise(layer_widths(recipe, n_features)))


def flops_per_row(recipe: Recipe, n_features: int) -> int:
    """Of a forward pass. A training step takes three times as many."""
    return 2 * (mask_weights(recipe, n_features) + recipe.n_masks * autoencoder_weights(recipe, n_features))


def training_bytes(recipe: Recipe, n_rows: int, n_features: int) -> int:
    weights = mask_weights(recipe, n_features) + autoencoder_weights(recipe, n_features)
    views = recipe.n_masks * min(recipe.batch_size, n_rows)
    activations = views * (8 * recipe.hidden + 16 * n_features + 6 * recipe.n_masks)
    return _BYTES_PER_WEIGHT * weights + 4 * activations


def require_memory(recipe: Recipe, n_rows: int, n_features: int, available: int) -> None:
    """Raise `InputError` unless one member fits in `available` bytes."""
    needed = training_bytes(recipe, n_rows, n_features)
    if needed <= available:
        return
    limit = n_features
    while limit > 1 and training_bytes(recipe, n_rows, limit) > available:
        limit = int(limit * 0.95)
    raise InputError(
        f"Training on {n_features:,} features needs {needed / GIB:,.1f} GiB, as the mask networks grow "
        f"with the square of the width, but only {available / GIB:,.1f} GiB can be used: the limit is "
        f"about {limit:,} features. Drop columns, reduce them with PCA, or use fewer masks."
    )


def members_in_cache(recipe: Recipe, n_rows: int, n_features: int) -> int:
    """How many members' activations a CPU's cache holds. Beyond that, stacking only slows it down."""
    width = max(recipe.hidden, recipe.latent, n_features)
    return CPU_BLOCK_CELLS // (recipe.n_masks * min(recipe.batch_size, n_rows) * width)


def stack_size(recipe: Recipe, n_rows: int, n_features: int, device: str, available: int) -> int:
    """How many members to stack in `available` bytes."""
    size = available // training_bytes(recipe, n_rows, n_features)
    if device == "cpu":
        size = min(size, members_in_cache(recipe, n_rows, n_features))
    else:
        size //= 2  # A short last batch has a graph of its own, and checking a graph copies the state.
    return max(1, size)
