"""The public interface as lines of text. `python -m tests.released.interface` prints them."""

import inspect

import typer

import sdg_transforms
from sdg_transforms import bench, nn, pretrain
from sdg_transforms.bench import suites
from sdg_transforms.bench.methods.registry import DEFINITIONS
from sdg_transforms.bench.settings import BenchSettings
from sdg_transforms.cli.app import app
from sdg_transforms.pretrain.geada.settings import GEADASettings
from sdg_transforms.pretrain.slnp.settings import SLNPSettings
from sdg_transforms.pretrain.stylemod.settings import StyleModSettings


def parameters(name, function):
    """A line for each, so that a new one with a default leaves the old lines standing."""
    for place, x in enumerate(inspect.signature(function).parameters.values()):
        where = place if x.kind is x.POSITIONAL_OR_KEYWORD else x.kind.name.lower()
        default = "" if x.default is x.empty else f"={x.default}"
        yield f"{name} ({where}) {x.name}{default}"


def python_lines():
    for module in (sdg_transforms, pretrain, bench, nn):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            yield path
            if callable(value) and value not in (pretrain.FitWarning, sdg_transforms.InputWarning):
                yield from parameters(path, value)
            if not inspect.isclass(value):
                continue
            ours = (x for x in value.__mro__ if x.__module__.startswith("sdg_transforms"))
            members = {key for cls in ours for key in vars(cls) if not key.startswith("_")}
            for key in sorted(members & {"forward", "inverse"} if module is nn else members):
                yield f"{path}.{key}"
                if callable(member := getattr(value, key)):
                    yield from parameters(f"{path}.{key}", member)


def command_lines(path, command):
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in parameter.opts)
    for name, child in getattr(command, "commands", {}).items():
        yield from command_lines(f"{path} {name}", child)


def lines():
    yield from python_lines()
    yield from command_lines("sdg-transforms", typer.main.get_command(app))
    for name, cls in {
        "slnp": SLNPSettings,
        "geada": GEADASettings,
        "stylemod": StyleModSettings,
        "bench": BenchSettings,
    }.items():
        yield from (f"{name} setting {key}" for key in cls.model_fields)
        yield from (f"{name} preset {key}" for key in cls.presets if key not in suites.names())
    yield from (f"suite {name}" for name in suites.names())
    for name, definition in DEFINITIONS.items():
        yield f"method {name}"
        _, *options = inspect.signature(definition.build).parameters.values()
        yield from (f"method {name}:{x.name}" for x in options if x.kind is not x.VAR_KEYWORD)


if __name__ == "__main__":
    print(*lines(), sep="\n")
