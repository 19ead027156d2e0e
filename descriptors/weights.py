"""The files of a Hugging Face model: finding or downloading them, and their digest."""

import hashlib
from contextlib import suppress
from pathlib import Path

from descriptors import InputError, brief, sha256

PREPROCESSOR = "preprocessor_config.json"
_PROCESSORS = PREPROCESSOR, "processor_config.json"  # The second holds the first in newer multimodal models.
_NEEDED = "config.json", "model*.safetensors"  # Never code or pickles.
_FILES = *_NEEDED, PREPROCESSOR, "model.safetensors.index.json"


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
            "Choose an image model for transformers or timm, with weights in the safetensors format."
        )
    return folder, lasting


def digest(folder: Path) -> str:
    """Return a digest that changes with the weights and their settings, and not with their place."""
    return _digest(folder, _FILES)


def processor_digest(folder: Path) -> str:
    """Return a digest of all the files in which an image processor looks for its settings."""
    return _digest(folder, _PROCESSORS)


def is_timm(folder: Path) -> bool:
    """Tell whether this is a checkpoint of timm, which keeps its processor's settings with its own."""
    config = folder / "config.json"
    return config.is_file() and b'"pretrained_cfg"' in config.read_bytes()


def _digest(folder: Path, patterns: tuple[str, ...]) -> str:
    total = hashlib.sha256()
    for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
        total.update(bytes.fromhex(sha256(path)))
    return total.hexdigest()


def _lacking(folder: Path) -> list[str]:
    lacking = [pattern for pattern in _NEEDED if not any(folder.glob(pattern))]
    if not (is_timm(folder) or any((folder / name).is_file() for name in _PROCESSORS)):
        lacking.append(PREPROCESSOR)
    return lacking


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(offline: bool) -> Path:
        # The hub's client may refuse a cache that lacks a file asked for, even one that is not needed.
        files = [*_FILES] if offline else [*_FILES, *_PROCESSORS]
        folder = snapshot_download(name, revision=revision, allow_patterns=files, local_files_only=offline)
        return Path(str(folder))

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
