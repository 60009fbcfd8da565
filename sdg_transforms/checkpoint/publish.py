"""Publishing a checkpoint folder on the hub."""

from pathlib import Path

from huggingface_hub import (
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    errors,
    get_token,
    utils,
)

from sdg_transforms.checkpoint.card import CARD_FILE, FOLDER_PLACEHOLDER, model_card
from sdg_transforms.checkpoint.config import CONFIG_FILE, Config, read_config
from sdg_transforms.checkpoint.folder import replaced_weights
from sdg_transforms.checkpoint.hub import download, hub_errors
from sdg_transforms.checkpoint.source import open_folder
from sdg_transforms.checkpoint.tensors import check_content


def push(folder: Path, repo: str, private: bool = False) -> str:
    """Upload the checkpoint's own files in one commit, and return the repository's address.

    As in a folder, parts of other kinds that the repository already holds are kept.
    """
    if not folder.exists():
        raise FileNotFoundError(f"No such folder: {folder}.")
    checkpoint = open_folder(folder, str(folder))
    config = checkpoint.config
    files = {
        name: checkpoint.file(name).read_bytes() for part in config.parts for name in part.files
    }
    for part in config.parts:
        check_content(part.weights, files[part.weights], folder / part.weights)
    with hub_errors(repo):
        utils.validate_repo_id(repo)
        if get_token() is None:
            raise PermissionError(
                "Publishing needs a hub token with write access. Run `hf auth login`, or set "
                "HF_TOKEN."
            )
        api = HfApi()
        url = api.create_repo(repo, private=private, exist_ok=True)
        repo = url.repo_id
        old = _published_config(api, repo, private)
        if old:
            config = old.updated(config.parts)
        if len(config.parts) == len(checkpoint.config.parts) and (folder / CARD_FILE).is_file():
            card = (folder / CARD_FILE).read_bytes()
        else:
            card = model_card(config).encode()
        files[CARD_FILE] = card.replace(FOLDER_PLACEHOLDER.encode(), repo.encode())
        files[CONFIG_FILE] = config.to_bytes()
        api.create_commit(
            repo,
            [
                *(CommitOperationAdd(name, content) for name, content in files.items()),
                *(CommitOperationDelete(name) for name in replaced_weights(old, config)),
            ],
            commit_message="Publish sdg-transforms weights",
        )
    return str(url)


def _published_config(api: HfApi, repo: str, private: bool) -> Config | None:
    try:
        info = api.model_info(repo, revision="main")
    except (errors.RevisionNotFoundError, errors.RepositoryNotFoundError):
        return None  # No commit yet.
    if private and info.private is False:
        raise ValueError(
            f"{repo} exists and is public, so nothing was pushed. Make it private on the hub, or "
            "choose another name."
        )
    if all(file.rfilename != CONFIG_FILE for file in info.siblings or []):
        return None
    return read_config(download(repo, CONFIG_FILE, info.sha), repo)
