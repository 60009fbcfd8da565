"""Publish a checkpoint or a recipe on the hub."""

from pathlib import Path

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    errors,
    get_token,
    utils,
)

from sdg_transforms.checkpoint.card import CARD_FILE, merged_card
from sdg_transforms.checkpoint.config import CONFIG_FILE, Config, read_config
from sdg_transforms.checkpoint.folder import replaced_weights
from sdg_transforms.checkpoint.hub import download, hub_errors
from sdg_transforms.checkpoint.recipe import RECIPE_FILE, read_recipe
from sdg_transforms.checkpoint.source import open_folder
from sdg_transforms.checkpoint.tensors import check_content

#: How many times to try a push that conflicts with someone else's commit.
_ATTEMPTS = 5


def push(folder: Path, repo: str, private: bool = False) -> str:
    """Upload a checkpoint or recipe folder to the Hugging Face hub, and return the repo's URL.

    The upload is one commit. Each network replaces any published one of the same kind, such as
    "stylemod". The repository keeps its other networks, and any hand-written text in its README.
    """
    if not folder.exists():
        raise FileNotFoundError(f"No such folder: {folder}.")
    config, files = _contents(folder)
    with hub_errors(repo):
        utils.validate_repo_id(repo)
        if get_token() is None:
            raise PermissionError(
                "Publishing needs a hub token with write access. Run `hf auth login`, or set "
                "HF_TOKEN."
            )
        api = HfApi()
        url = api.create_repo(repo, private=private, exist_ok=True)
        own = (folder / CARD_FILE).read_text("utf-8-sig") if (folder / CARD_FILE).is_file() else ""
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _commit(api, url.repo_id, private, config, files, own)
                break
            except errors.HfHubHTTPError as error:
                if error.response.status_code not in (409, 412) or attempt == _ATTEMPTS:
                    raise
    return str(url)


def _contents(folder: Path) -> tuple[Config | None, dict[str, bytes]]:
    """Return the folder's checkpoint config, if any, and the bytes of the files to upload by name.

    The files are the weights, their previews and any `recipe.json`, but not the config or README.
    """
    files = {}
    if (folder / RECIPE_FILE).is_file():
        read_recipe(folder)  # Validate it. Its preview and report show user data: no upload.
        files[RECIPE_FILE] = (folder / RECIPE_FILE).read_bytes()
        if not (folder / CONFIG_FILE).exists():
            return None, files
    checkpoint = open_folder(folder, str(folder))
    for part in checkpoint.config.parts:
        files |= {name: checkpoint.file(name).read_bytes() for name in part.files}
        check_content(part.weights, files[part.weights], folder / part.weights)
    return checkpoint.config, files


def _commit(
    api: HfApi, repo: str, private: bool, own: Config | None, files: dict[str, bytes], own_card: str
) -> None:
    """Commit `files`, merging the local config `own` and README `own_card` with the hub's."""
    parent, names = _head(api, repo, private)
    replaced: set[str] = set()
    if own:
        old = (
            read_config(download(repo, CONFIG_FILE, parent), repo) if CONFIG_FILE in names else None
        )
        config = old.updated(own.parts) if old else own
        published = (
            download(repo, CARD_FILE, parent).read_text("utf-8-sig") if CARD_FILE in names else ""
        )
        card = merged_card(published, old, own_card, own, config, repo)
        files = files | {CARD_FILE: card.encode(), CONFIG_FILE: config.to_bytes()}
        replaced = replaced_weights(old, config)
    api.create_commit(
        repo,
        [
            *(CommitOperationAdd(name, content) for name, content in files.items()),
            *(CommitOperationDelete(name) for name in replaced),
        ],
        commit_message="Publish sdg-transforms weights",
        parent_commit=parent,
    )


def _head(api: HfApi, repo: str, private: bool) -> tuple[str | None, set[str]]:
    """Return the hash and file names of the repository's latest commit, or (None, set())."""
    try:
        info = api.model_info(repo, revision="main")
    except (errors.RevisionNotFoundError, errors.RepositoryNotFoundError):
        return None, set()  # No commit yet.
    if private and info.private is False:
        raise ValueError(
            f"{repo} exists and is public, so nothing was pushed. Make it private on the hub, or "
            "choose another name."
        )
    return info.sha, {file.rfilename for file in info.siblings or []}
