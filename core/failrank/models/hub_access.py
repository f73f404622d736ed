"""Telling a model that the hub keeps from this user from one that is broken."""

from failrank.errors import FailrankError

_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
# By the name of the hub client's error, which transformers and timm wrap in their own.
_REASONS = {
    "GatedRepoError": f"is gated: ask for access on its Hugging Face page, then {_LOG_IN}",
    "RepositoryNotFoundError": f"is no folder, and no public Hugging Face model; if it is a private one, {_LOG_IN}",
}


def access_error(name: str, error: BaseException | None) -> FailrankError | None:
    while error is not None:
        if reason := _REASONS.get(type(error).__name__):
            return FailrankError(reason, path=name)
        error = error.__cause__ or error.__context__
    return None
