"""How a fast path says that it does not work here."""


class FallbackWarning(RuntimeWarning):
    """A fast path failed its check on this machine, and a slower one that is sound took its place."""


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
