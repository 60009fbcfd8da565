"""Download from the Hugging Face hub, with error messages that give a cause and a fix."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import errors, hf_hub_download

from sdg_transforms._core.limits import MAX_CONFIG_BYTES, MAX_WEIGHT_BYTES, check_bytes

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN."


@contextmanager
def hub_errors(repo: str, note: str = "") -> Iterator[None]:
    """Translate the hub client's errors into built-in ones. `note` is added to HTTP errors."""
    try:
        yield
    except errors.HFValidationError as error:
        raise ValueError(f"{repo!r} is not a hub id of the form owner/repo: {error}") from error
    except errors.RevisionNotFoundError as error:
        raise FileNotFoundError(f"{repo} has no such revision. Check revision=.") from error
    except errors.LocalEntryNotFoundError as error:
        # The client reports an HTTP error as a cache miss, with the HTTP error as its cause.
        if isinstance(error.__cause__, errors.HfHubHTTPError):
            raise _refusal(repo, error.__cause__, note) from error
        raise ConnectionError(
            f"No such folder: {repo}. The hub cannot be reached either, and the cache has no whole "
            "copy of that repository. Check the path, or load it once while online."
        ) from error
    except errors.EntryNotFoundError as error:
        raise FileNotFoundError(
            f"{repo} is not a whole sdg-transforms checkpoint or recipe: a file is missing. "
            "Check the id, or push it again."
        ) from error
    except (errors.GatedRepoError, errors.DisabledRepoError) as error:
        raise _refusal(repo, error) from error
    except errors.RepositoryNotFoundError as error:
        raise FileNotFoundError(
            f"No such folder or hub repository: {repo}. Check the spelling. Private? {_LOG_IN}"
        ) from error
    except errors.HfHubHTTPError as error:
        raise _refusal(repo, error, note) from error
    except (OSError, ValueError):
        raise
    except Exception as error:
        # Transport errors come from an HTTP library that differs between the client's releases.
        raise ConnectionError(
            f"The connection to the hub failed for {repo} ({error}). Check it and try again."
        ) from error


def _refusal(repo: str, error: errors.HfHubHTTPError, note: str = "") -> OSError:
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return PermissionError(
            f"{repo} is gated. Ask for access on its page on the hub. Then: {_LOG_IN}"
        )
    if isinstance(error, errors.DisabledRepoError):
        return PermissionError(f"The hub has disabled {repo}. Ask its owner.")
    fixes = {
        400: f"It calls the request invalid: {error.server_message or 'check the id'}.",
        401: f"The token is missing or invalid. {_LOG_IN}",
        403: f"The token lacks permission: use one that may read, or write to, {repo}. {_LOG_IN}",
        429: "Too many requests were made. Wait a few minutes; a token raises the limit.",
    }
    refusal = PermissionError if status in (401, 403) else OSError
    return refusal(
        f"The hub refused the request for {repo} (HTTP {status}). "
        f"{fixes.get(status, 'Try again later.')}{note}"
    )


def download(repo: str, file: str, revision: str | None) -> Path:
    """Download one file, and return its cached path, whose folder is named after the commit."""
    with hub_errors(repo, " If you meant a folder, there is none of that name here."):
        # Older clients refuse a dry run offline, where nothing can be downloaded anyway.
        with suppress(errors.DryRunError):
            size = hf_hub_download(repo, file, revision=revision, dry_run=True).file_size
            limit = MAX_CONFIG_BYTES if file.endswith(".json") else MAX_WEIGHT_BYTES
            check_bytes(f"The {file} of {repo}", size or 0, limit)
        return Path(hf_hub_download(repo, file, revision=revision))
