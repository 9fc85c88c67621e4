"""Which of a folder's files are the artefact, and where they go in a repository."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from aura_qa.core.errors import InputError
from aura_qa.core.files import read_json
from aura_qa.core.names import public_name
from aura_qa.hub_cards.card_merging import described_configs
from aura_qa.hub_cards.cards import CARD, read_card
from aura_qa.hub_cards.dataset_cards import config_entry

# A list of what may go, since a run folder also holds paths, prompts, test rows and checkpoints.
_MODEL_FILES = (
    *("adapter_config.json", "adapter_model.safetensors", "config.json", "generation_config.json"),
    *("model*.safetensors", "model.safetensors.index.json", "tokenizer.json", "tokenizer.model"),
    *("tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja", "spiece.model"),
    *("vocab.json", "vocab.txt", "merges.txt", "added_tokens.json"),
    *("subspace_config.json", "subspace.safetensors", "cascade.json"),
)
_MODEL_FOLDERS = (".", "subspace", "members/*")
_PATH_KEYS = ("base_model_name_or_path", "name_or_path", "_name_or_path")


@dataclass(frozen=True)
class Upload:
    """`files` maps paths in the repository to their content. The card is apart, to be merged."""

    repo_type: str
    files: Mapping[str, Path | bytes]
    metadata: dict[str, Any]
    body: str


def folder_upload(folder: Path, config_name: str | None = None) -> Upload:
    if not (folder / CARD).is_file():
        raise InputError(f"{folder} has no card, so it holds nothing to push; name a finished run.")
    metadata, body = read_card(folder / CARD)
    figures = {name: folder / name for name in re.findall(r"\((figure-\w+\.png)\)", body)}
    if "configs" in metadata:
        data, body = _dataset_files(folder, metadata, body, config_name)
        return Upload("dataset", {**data, **figures}, metadata, body)
    if config_name:
        raise InputError(f"{folder} holds no dataset, so it has no config to name; leave that out.")
    if "sdk" in metadata:
        files = {path.name: path for path in folder.iterdir() if path.suffix in (".py", ".html")}
        return Upload("space", files, metadata, body)
    weights = dict(_model_files(folder))
    if not any(name.endswith(".safetensors") for name in weights):
        raise InputError(f"{folder} holds no dataset or weights; name a finished run.")
    return Upload("model", {**weights, **figures}, metadata, body)


def with_repository(body: str, repo_id: str) -> str:
    """The card, with its snippet pointed at the repository and not at the folder."""
    return re.sub(r"import os\n\nrepo = os\.getcwd\(\).*", f'repo = "{repo_id}"', body)


def _dataset_files(
    folder: Path, metadata: dict[str, Any], body: str, config_name: str | None
) -> tuple[dict[str, Path], str]:
    """Each config gets a folder of its own, and `metadata` is changed to say so."""
    configs, infos = metadata["configs"], described_configs(metadata)
    if config_name:
        if len(configs) > 1 or not re.fullmatch(r"\w[\w.-]*", config_name):
            raise InputError(
                f"The config cannot be named {config_name!r}; "
                "give a plain name, and only to a dataset with one config."
            )
        for entry in (*configs, *infos):
            entry["config_name"] = config_name
        body = body.replace('(repo, "default"', f'(repo, "{config_name}"')
    files, entries = {}, []
    for config in configs:
        name, paths = config["config_name"], {}
        for part in config["data_files"]:
            paths[part["split"]] = f"{name}/{part['split']}.parquet"
            files[paths[part["split"]]] = _own_file(folder, part["path"])
        entries.append(config_entry(name, paths))
    metadata |= {"configs": entries, "dataset_info": infos}
    return files, body


def _own_file(folder: Path, name: str) -> Path:
    path = folder / name
    inside = path.resolve().is_relative_to(folder.resolve())
    if not (inside and path.is_file() and path.suffix == ".parquet"):
        raise InputError(f"The card lists {name}, which is no Parquet file in {folder}; mend it.")
    return path


def _model_files(folder: Path) -> Iterator[tuple[str, Path | bytes]]:
    for pattern in (PurePosixPath(part, name) for part in _MODEL_FOLDERS for name in _MODEL_FILES):
        for path in sorted(folder.glob(str(pattern))):
            content = _without_paths(path) if path.name.endswith("config.json") else path
            yield path.relative_to(folder).as_posix(), content


def _without_paths(path: Path) -> Path | bytes:
    """The libraries record where a local model was loaded from."""
    config = read_json(path)
    names = {key: public_name(config[key]) for key in _PATH_KEYS if config.get(key)}
    if all(config[key] == name for key, name in names.items()):
        return path
    return json.dumps(config | names, indent=2).encode()
