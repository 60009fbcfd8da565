"""Resolve settings from defaults, a preset, a TOML file and keywords. Later ones win."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationError

from sdg_transforms._core.checks import ADDED, MAX_TOML_BYTES, Record, check_bytes, explain
from sdg_transforms._core.messages import unknown
from sdg_transforms.checkpoint.config import Origin
from sdg_transforms.checkpoint.source import Source
from sdg_transforms.data.dataset import SampleSet

BatchSize = Annotated[int, Field(ge=2, le=4096)]
Text = Annotated[str, Field(max_length=2000)]
_REMOVED = ("finder", "finder_steps", "finishes", "subject", "subjects", "scanner", "pen")


class LayeredSettings(Record):
    """Settings, each of which may stand at the top level or in its table of `groups`."""

    presets: ClassVar[dict[str, dict[str, Any]]]
    groups: ClassVar[dict[str, type[Record]]] = {}

    @classmethod
    def resolve(
        cls,
        preset: str | None,
        config: Source | None,
        given: Mapping[str, Any],
        beneath: Any = None,
    ) -> Self:
        values = cls._flat(read_toml(Path(config).expanduser())) if config is not None else {}
        values |= {name: value for name, value in cls._flat(given).items() if value is not None}
        in_file = values.pop("preset", "default")
        preset = preset or str(in_file)
        if preset not in cls.presets:
            raise ValueError(unknown("preset", preset, cls.presets))
        if strays := sorted(values.keys() - cls.model_fields.keys()):
            raise ValueError(" ".join(_stray(name, cls.model_fields) for name in strays[:5]))
        try:
            return cls.model_validate({**(beneath or {}), **cls.presets[preset], **values})
        except ValidationError as error:
            raise ValueError(f"Invalid setting {explain(error)}") from error

    @classmethod
    def _flat(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        flat = {name: value for name, value in values.items() if name not in cls.groups}
        for name in values.keys() & cls.groups.keys():
            group, valid = values[name], cls.groups[name].model_fields
            if not isinstance(group, Mapping):
                raise ValueError(f"{name} is a group of settings, such as {next(iter(valid))}.")
            if strays := group.keys() - {*valid, *_REMOVED}:
                raise ValueError(unknown(f"setting of [{name}]", min(strays), valid))
            if twice := group.keys() & flat.keys():
                raise ValueError(f"{min(twice)} is set both alone and in [{name}]. Keep one.")
            flat |= group
        return flat

    def with_defaults(self, **defaults: Any) -> Self:
        """Return a copy in which `defaults` fill the fields that were not set explicitly."""
        return self.model_validate(defaults | {x: getattr(self, x) for x in self.model_fields_set})


class Settings(LayeredSettings):
    seed: int = 0  #: Seeds every random number of the fit.
    #: False fits labelled data as if it had no labels.
    use_labels: Annotated[bool, ADDED] = True
    #: The data's name on the model card; by default that of the folder or the `Dataset` class.
    data_name: Text | None = None
    #: The data's licence or terms, for the model card.
    terms: Text = "Not stated. The terms of the source data may apply to these weights."

    def visible(self, samples: SampleSet) -> SampleSet:
        if self.use_labels:
            return samples
        return replace(samples, classes=[], labels=0 * samples.labels, masks=[], mask_classes={})

    def for_data(self, samples: SampleSet) -> Self:
        """Return a copy with the defaults that depend on the data filled in."""
        raise NotImplementedError

    def require_images(self, samples: SampleSet, method: str) -> None:
        if samples.rate:
            raise ValueError(f"{samples.name} holds audio, and {method} is for images. Fit SLNP.")

    def unused(self) -> set[str]:
        """Name the settings that have no effect on this fit."""
        return set()

    def origin(self, samples: SampleSet, **metadata: Any) -> Origin:
        left_out = {"data_name", "terms"} | self.unused()
        shown = self.model_dump(mode="json", exclude=left_out, exclude_none=True)
        metadata |= {"data": self.data_name or samples.name, "sketch": samples.sample_hashes}
        return Origin(terms=self.terms, samples=len(samples), settings=shown, **metadata)


def _stray(name: str, valid: Iterable[str]) -> str:
    if name in ("device", "workers", "out", "overwrite", "suite"):
        return f"{name} is a flag or a keyword, and no setting of a config."
    if name in _REMOVED:
        return f"The setting {name} is gone, with the generator that it set. Leave it out."
    if name in ("steps", "epochs", "levels", "loss", "responses", "backbone", "ignore_index"):
        return f"{name} is a setting of another method. `fit --help` says which takes which."
    if name in ("slnp", "geada"):
        return f"A fit's settings stand at the top of the file: take out the header [{name}]."
    return unknown("setting", name, valid)


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"No such config file: {path}.")
    check_bytes(path, path.stat().st_size, MAX_TOML_BYTES)
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not valid TOML, which is UTF-8. Save it as UTF-8.") from error
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is not valid TOML: {error}. Write numbers with a decimal point, true and "
            "false in lower case, text in straight quotes, and backslashes inside 'single quotes'."
        ) from error
