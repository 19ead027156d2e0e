"""The files of a Hugging Face model: finding or downloading them, and their digest."""

import hashlib
from contextlib import suppress
from pathlib import Path

from descriptors import InputError, brief, sha256

PREPROCESSOR = "preprocessor_config.json"
_NEEDED = "config.json", PREPROCESSOR, "model*.safetensors"  # Never code or pickles.
_FILES = [*_NEEDED, "model.safetensors.index.json"]


def locate(source: str) -> tuple[Path, str]:
    """The folder for `FOLDER` or `NAME[@REVISION]`, and a source that means the same files later."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        folder = folder.resolve()
        lasting = str(folder)
    elif folder.is_absolute() or source.startswith("."):
        raise InputError(
            f"There is no folder {source} with a model's weights. Put them there, "
            "or index with --descriptors NAME=hf:FOLDER to say where they are."
        )
    else:
        name, _, revision = source.partition("@")
        folder = _download(name, revision or None)
        lasting = f"{name}@{folder.name}"  # The cache names a folder after its commit.
    if lacking := _lacking(folder):
        raise InputError(
            f"The model {source} has no {' and no '.join(lacking)}. "
            "Choose an image model for transformers, with weights in the safetensors format."
        )
    return folder, lasting


def digest(folder: Path) -> str:
    """Changes with the weights and their settings, and not with their place."""
    total = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        total.update(bytes.fromhex(sha256(path)))
    return total.hexdigest()


def _lacking(folder: Path) -> list[str]:
    return [pattern for pattern in _NEEDED if not any(folder.glob(pattern))]


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(offline: bool) -> Path:
        return Path(
            str(snapshot_download(name, revision=revision, allow_patterns=_FILES, local_files_only=offline))
        )

    with suppress(Exception):  # A revision that is cached needs no network.
        if revision and not _lacking(folder := fetch(offline=True)):
            return folder
    try:
        return fetch(offline=False)
    except Exception as error:  # The hub's client and its HTTP library each have their own.
        raise InputError(
            f"Cannot download the model {name!r} ({brief(error)}). Check its name and the network, "
            "or copy it into a folder and index with --descriptors NAME=hf:FOLDER."
        ) from None
