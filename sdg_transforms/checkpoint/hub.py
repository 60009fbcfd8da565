"""Download from the Hugging Face hub and publish on it, with errors that give a cause and a fix."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import huggingface_hub as hf
from huggingface_hub import errors, utils
from safetensors.torch import load_file
from torch import Tensor

from sdg_transforms._core.checks import MAX_CONFIG_BYTES, MAX_WEIGHT_BYTES, check_bytes
from sdg_transforms._core.files import naming_errors
from sdg_transforms.checkpoint.card import CARD_FILE, merged_card
from sdg_transforms.checkpoint.config import CONFIG_FILE, RESNET_REPOSITORY, Config
from sdg_transforms.checkpoint.source import RECIPE_FILE, open_checkpoint, read_recipe
from sdg_transforms.checkpoint.weights import check_content

_LOG_IN = "Run `hf auth login`, or set HF_TOKEN."
#: The built-in error and the message for each error of the client. Subclasses come first.
_ERRORS = {
    errors.HFValidationError: (ValueError, "{} is not a hub id of the form owner/repo."),
    errors.RevisionNotFoundError: (FileNotFoundError, "{} has no such revision. Check revision=."),
    errors.LocalEntryNotFoundError: (
        ConnectionError,
        "No such folder: {}. The hub cannot be reached either, and the cache has no whole copy of "
        "that repository. Check the path, or load it once while online.",
    ),
    errors.EntryNotFoundError: (FileNotFoundError, "{} is not a whole checkpoint. Push it again."),
    errors.GatedRepoError: (PermissionError, "{} is gated. Ask for access on its page. " + _LOG_IN),
    errors.DisabledRepoError: (PermissionError, "The hub has disabled {}. Ask its owner."),
    errors.RepositoryNotFoundError: (
        FileNotFoundError,
        "No such folder or hub repository: {}. Check the spelling. Private? " + _LOG_IN,
    ),
}
_FIXES = {
    401: f"The token is missing or invalid. {_LOG_IN}",
    403: f"The token lacks permission to read or write there. {_LOG_IN}",
    429: "Too many requests were made. Wait a few minutes; a token raises the limit.",
}


@contextmanager
def _plain_errors(repo: str, note: str = "") -> Iterator[None]:
    """Translate the client's errors into built-in ones. `note` is added to HTTP errors."""
    try:
        yield
    except Exception as raised:
        # The client reports an HTTP error as a cache miss, with the HTTP error as its cause.
        is_miss, cause = isinstance(raised, errors.LocalEntryNotFoundError), raised.__cause__
        error = cause if is_miss and isinstance(cause, errors.HfHubHTTPError) else raised
        for theirs, (ours, message) in _ERRORS.items():
            if isinstance(error, theirs):
                raise ours(message.format(repo)) from error
        if isinstance(error, errors.HfHubHTTPError):
            status = error.response.status_code
            fix = _FIXES.get(status) or error.server_message or "Try again later."
            refusal = PermissionError if status in (401, 403) else OSError
            raise refusal(f"The hub refused {repo} (HTTP {status}). {fix}{note}") from error
        if isinstance(error, OSError | ValueError):
            raise
        # Transport errors come from an HTTP library that differs between the client's releases.
        message = f"The connection to the hub failed for {repo} ({error}). Check it and try again."
        raise ConnectionError(message) from error


def download(repo: str, file: str, revision: str | None) -> Path:
    """Download one file, and return its cached path, whose folder is named after the commit."""
    with _plain_errors(repo, " If you meant a folder, there is none of that name here."):
        # Older clients refuse a dry run offline, where nothing can be downloaded anyway.
        with suppress(errors.DryRunError):
            size = hf.hf_hub_download(repo, file, revision=revision, dry_run=True).file_size
            limit = MAX_CONFIG_BYTES if file.endswith(".json") else MAX_WEIGHT_BYTES
            check_bytes(f"The {file} of {repo}", size or 0, limit)
        with naming_errors(f"the {file} of {repo} into the hub's cache"):
            return Path(hf.hf_hub_download(repo, file, revision=revision))


def push(folder: Path, repo: str, private: bool = False) -> str:
    """Upload a checkpoint or recipe folder as one commit, and return the repository's URL.

    The repository keeps its networks of other kinds, and any hand-written text in its README.
    """
    files, config = {}, None
    if (folder / RECIPE_FILE).is_file():
        read_recipe(folder)  # Validate it. Its preview and report show user data: no upload.
        files[RECIPE_FILE] = (folder / RECIPE_FILE).read_bytes()
    if not files or (folder / CONFIG_FILE).exists():
        checkpoint = open_checkpoint(folder)
        for part in (config := checkpoint.config).parts:
            files |= {x: checkpoint.file(x).read_bytes() for x in (part.weights, part.preview) if x}
            check_content(folder / part.weights, files[part.weights])
    card = (folder / CARD_FILE).read_text("utf-8-sig") if (folder / CARD_FILE).is_file() else ""
    with _plain_errors(repo):
        utils.validate_repo_id(repo)
        if hf.get_token() is None:
            raise PermissionError(f"Publishing needs a hub token with write access. {_LOG_IN}")
        url = hf.create_repo(repo, private=private, exist_ok=True)
        for attempts_left in reversed(range(5)):
            try:
                _commit(url.repo_id, private, files, config, card)
                break
            except errors.HfHubHTTPError as error:  # Retry if someone else has just committed.
                if error.response.status_code not in (409, 412) or not attempts_left:
                    raise
    return str(url)


def _commit(repo: str, private: bool, files: dict, own: Config | None, own_card: str) -> None:
    """Commit `files`, merging the local config `own` and README `own_card` with the hub's."""
    head, names, old, old_card, stale = None, set(), None, "", set[str]()
    with suppress(errors.RevisionNotFoundError, errors.RepositoryNotFoundError):  # No commit yet.
        info = hf.model_info(repo, revision="main")
        if private and info.private is False:
            raise ValueError(f"{repo} is public. Make it private on the hub, or use another name.")
        head, names = info.sha, {file.rfilename for file in info.siblings or []}
    if own:
        if CONFIG_FILE in names:
            old = Config.read(download(repo, CONFIG_FILE, head), repo)
        if CARD_FILE in names:
            old_card = download(repo, CARD_FILE, head).read_text("utf-8-sig")
        config, stale = own.replacing(old)
        card = merged_card(config, repo, [(old_card, old), (own_card, own)])
        files = files | {CARD_FILE: card.encode(), CONFIG_FILE: config.to_bytes()}
    added = [hf.CommitOperationAdd(name, content) for name, content in files.items()]
    changes: list[hf.CommitOperation] = [*added, *map(hf.CommitOperationDelete, stale)]
    hf.create_commit(repo, changes, commit_message="Publish augmentations", parent_commit=head)


def resnet18_weights(alternative: str) -> dict[str, Tensor]:
    """Download ResNet-18's ImageNet state dict, without the classification head."""
    kinds = {"convolution": "conv", "normalization": "bn"}
    renames: dict[str, Callable[[re.Match[str]], str]] = {
        r"resnet\.embedder\.embedder\.(\w+)": lambda x: f"{kinds[x[1]]}1",
        r"resnet\.encoder\.stages\.(\d)\.layers": lambda x: f"layer{int(x[1]) + 1}",
        r"layer\.(\d)\.(\w+)": lambda x: f"{kinds[x[2]]}{int(x[1]) + 1}",
        r"shortcut\.(\w+)": lambda x: f"downsample.{list(kinds).index(x[1])}",
    }
    try:
        weights = load_file(download(RESNET_REPOSITORY, "model.safetensors", None))
    except OSError as error:
        fix = f"Check the connection, or {alternative}."
        raise OSError(f"Cannot get ResNet-18 from {RESNET_REPOSITORY} on the hub. {fix}") from error
    for pattern, rename in renames.items():
        weights = {re.sub(pattern, rename, name): x for name, x in weights.items()}
    return {name: x for name, x in weights.items() if not name.startswith("classifier")}
