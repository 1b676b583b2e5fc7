"""From what a user types to what Hydra's grammar accepts."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException

from pinnbio.cli import CONF
from pinnbio.errors import InputError, suggest
from pinnbio.model.spec import read_model
from pinnbio.schema import read_yaml

GROUPS = ("model", "method", "loss", "sweep", "seeds", "device", "budget", "experiment")
FLAGS = {"-m": 0, "--multirun": 0, "--resolve": 0, "-c": 1, "--cfg": 1, "-p": 1, "--package": 1}  # and their values
MOST_SHARDS = 10_000
LAUNCHERS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit"}  # and their extras
_TEXT_KEYS = re.compile(r"data|starts|run|lodo|columns\..+|hydra\.(run|sweep)\.dir")
_PATHS = ("data", "starts", "run")
_NAMED_SECTIONS = ("states", "functions", "parameters", "constants", "definitions", "observables", "gates")


def options(group: str) -> list[str]:
    return sorted(path.relative_to(CONF / group).with_suffix("").as_posix() for path in (CONF / group).rglob("*.yaml"))


def is_for_launcher(word: str) -> bool:
    return word.lstrip("+").startswith(("hydra/launcher=", "hydra.launcher."))


def sweep_values(text: str) -> list[str]:
    override = OverridesParser.create().parse_override(f"k={text}")
    return list(override.sweep_string_iterator()) if override.is_sweep_override() else [text]


def _inert(node: Any) -> Any:
    """A user's file is data: its `${...}` stays text, and it may not name code to call."""
    if isinstance(node, Mapping):
        if "_target_" in node:
            raise InputError("'_target_' is not allowed in a model or an experiment file. Remove it.")
        return {key: _inert(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_inert(value) for value in node]
    return re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + r"\${", node) if isinstance(node, str) else node


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _listed(value: str) -> list[str]:
    if value == "null":
        return []
    inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return [_unquoted(one.strip()) for one in inner.split(",") if one.strip()]


class Arguments:
    """`hydra` is the rewritten command line. Users' files become options of their groups, under made-up names."""

    def __init__(self, typed: Sequence[str]) -> None:
        self.multirun = "-m" in typed or "--multirun" in typed
        self.values: dict[str, list[str]] = {}  # each key as typed, with its value or its sweep's values
        self.labels: dict[str, str] = {}  # made-up name -> path
        self._stored: dict[str, Mapping[str, Any]] = {}
        self._flags: list[str] = []
        self.overrides: list[str] = []
        self._defaults: dict[str, str] = {}  # choices made by an experiment file, which typed ones beat
        self._must_exist: list[str] = []
        self._parser = OverridesParser.create()
        self._comparing = "task=compare" in typed
        pending = list(typed)
        while pending:
            word = pending.pop(0)
            if word in FLAGS:
                self._flags += [word, *(pending.pop(0) for _ in pending[: FLAGS[word]])]
            elif word.startswith("~"):
                self.overrides.append(word)
            elif "=" in word and not word.startswith("-"):
                self._add(*word.split("=", 1))
            else:
                raise InputError(
                    f"'{word}' is not of the form KEY=VALUE. Write, for example, model=my_model.yaml data=counts.csv, "
                    "with quotes around a path that has spaces. See pinnbio --help."
                )
        if self._comparing or self.values.keys() & {"models", "run"}:
            self._defaults.setdefault("model", self._no_model())
        self.overrides[:0] = [f"{key}={name}" for key, name in self._defaults.items() if key not in self.values]
        self._check_model_entries()
        self._distribute()

    def _distribute(self) -> None:
        """Shards are the jobs of a sweep, and only a sweep goes through a launcher."""
        launcher, (shards, *more) = self.values.get("hydra/launcher", [""])[0], self.values.get("shards", [""])
        if (extra := LAUNCHERS.get(launcher)) and not find_spec(extra):
            raise InputError(f"hydra/launcher={launcher} needs an extra: pip install 'pinnbio[{extra}]'")
        if self.values.get("hydra.launcher.n_jobs") == ["0"]:
            raise InputError("hydra.launcher.n_jobs=0 would run nothing. Give a number of jobs, or -1 for every core.")
        if more:
            raise InputError("shards= takes one number, as in shards=8.")
        if sharding := shards.isdecimal() and 1 < int(shards) <= MOST_SHARDS and "shard" not in self.values:
            self.values["shard"] = list(map(str, range(int(shards))))
            self.overrides.append(f"++shard=range({int(shards)})")
        self._flags += ["-m"] * bool((sharding or launcher) and not self.multirun)

    @property
    def hydra(self) -> list[str]:
        return [*self.overrides, *self._flags]

    def _add(self, typed_key: str, value: str) -> None:
        key = typed_key.lstrip("+")
        if key == "seeds" and value[:1].isdigit():
            key = "seeds.count"
        if key in self.values:
            raise InputError(f"'{key}' is given twice. Keep one; for several values, use -m {key}=A,B.")
        if key == "models" or (key == "model" and self._comparing and not self.multirun):
            self._add_models(_listed(value))
            return
        if key in GROUPS or _TEXT_KEYS.fullmatch(key):
            several = self.multirun and not key.startswith("hydra.") and not Path(value).is_file()
            values = [_unquoted(part) for part in (value.split(",") if several else [value])]
            text = ",".join(self._option(key, one) if key in GROUPS else self._text(key, one) for one in values)
        elif key in ("each", "replicates") or key.startswith("select."):  # a list, with or without brackets
            values, text = [value], f"[{','.join(_quoted(_inert(one)) for one in _listed(value))}]"
        else:
            values, text = self._parsed(key, value)
            self._must_exist += [key] * (key == typed_key)
        self.values[key] = values
        override = f"{key}={text}" if key in GROUPS or key.startswith("hydra") else f"++{key}={text}"
        if not re.fullmatch(r"[\w/-]+(\.[\w-]+)*", key, re.ASCII):
            override = self._awkward(
                key, values[0] if _TEXT_KEYS.fullmatch(key) else self._parser.parse_override(f"k={text}").value()
            )
        self.overrides.append(override)

    def _no_model(self) -> str:
        """In place of the default one, whose study would bring its own settings."""
        return self._store("model", "none", {}, "model")

    def _add_models(self, choices: list[str]) -> None:
        models = {}
        for choice in choices:
            name = Path(choice).stem if [Path(one).stem for one in choices].count(Path(choice).stem) == 1 else choice
            models[name] = {**self._content("model", self._option("model", choice)), "name": name}
        self.values["models"] = [",".join(choices)]
        self.overrides.append(f"+compared={self._store('compared', 'models', {'models': models}, '_global_')}")

    @staticmethod
    def _text(key: str, value: str) -> str:
        if value == "null" or (key == "lodo" and value.lower() in ("true", "false")):
            return value
        if key.startswith("hydra."):
            return _quoted(value)
        return _quoted(_inert(str(Path(value).expanduser()) if key in _PATHS else value))

    def _parsed(self, key: str, value: str) -> tuple[list[str], str]:
        """A value that Hydra cannot read, such as a formula, is text."""
        try:
            override = self._parser.parse_override(f"k={value}")
        except HydraException:
            return [value], _quoted(value)
        if not override.is_sweep_override():
            return [value], value
        if not self.multirun:
            raise InputError(
                f"{key}={value} gives several values. Add -m to run once for each, or write a list: [{value}]."
            )
        return sweep_values(value), value

    def _awkward(self, key: str, value: Any) -> str:
        """Hydra's keys cannot hold spaces or accents, so such a setting goes in as a config of its own."""
        node = value
        for part in reversed(key.split(".", 1) if key.startswith(("columns.", "select.")) else key.split(".")):
            node = {part: node}
        group = f"typed{len(self.overrides)}"
        return f"+{group}={self._store(group, key, node, '_global_')}"

    def _store(self, group: str, label: str, node: Mapping[str, Any], package: str) -> str:
        # Under its own name, a user's sir.yaml would lose to the built-in one.
        name = "file_" + hashlib.sha256(f"{label}{node}".encode()).hexdigest()[:12]
        ConfigStore.instance().store(name, _inert(node), group, package)
        self.labels[name], self._stored[name] = label, node
        return name

    def _option(self, group: str, value: str) -> str:
        if group in ("model", "experiment") and value.lower().endswith((".yaml", ".yml")):
            path = Path(value).expanduser()
            if group == "experiment":
                return self._experiment(path)
            return self._model(path)
        if value == "null" and group in ("sweep", "experiment"):
            return value
        if value not in options(group):
            hint = " A file of your own must end in .yaml." if group in ("model", "experiment") else ""
            advice = (
                f"Add -m to run once for each of {value}." if "," in value else suggest(value, options(group)) + hint
            )
            raise InputError(f"There is no {group} '{value}'. {advice}")
        return value

    def _model(self, path: Path) -> str:
        """A PEtab problem brings a study of its own, as a built-in model does."""
        if "format_version" not in read_yaml(path):
            return self._store("model", str(path), read_model(path).model_dump(exclude_unset=True), "model")
        from pinnbio.problem.petab.problem import spec_of

        name = self._store("model", str(path), spec_of(path).model_dump(exclude_unset=True), "model")
        study = read_yaml(CONF / "study" / "petab.yaml") | {"petab": str(path)}
        ConfigStore.instance().store(name, _inert(study), "study", "_global_")
        return name

    def _experiment(self, path: Path) -> str:
        """Paths in an experiment file count from its own folder."""
        node = read_yaml(path)
        for key in node.keys() & {"hydra", "defaults"}:
            raise InputError(f"'{path}' has a '{key}' section. Give those settings on the command line.")
        node |= {key: str(path.parent / node[key]) for key in _PATHS if isinstance(node.get(key), str)}
        if "model" not in node and (node.get("models") or node.get("run")):
            self._defaults["model"] = self._no_model()
        if isinstance(node.get("models"), list):
            self._add_models([str(path.parent / one) if "." in one else one for one in map(str, node.pop("models"))])
        if node.get("method") == "evaluate":  # which its task chooses
            del node["method"]
        for group in GROUPS[:-1]:
            if isinstance(node.get(group), str):
                choice = node.pop(group)
                self._defaults[group] = self._option(group, str(path.parent / choice) if "." in choice else choice)
        return self._store("experiment", str(path), node, "_global_")

    def _check_model_entries(self) -> None:
        """A mistyped name would add an entry that nothing uses, and leave the intended one as it was."""
        typed = dict(override.partition("=")[::2] for override in self.overrides)
        # An overlay may choose another built-in model, and may add entries to it.
        overlays = typed["experiment"].split(",") if typed.get("experiment", "null") != "null" else []
        chosen = typed["model"].split(",") if "model" in typed else options("model") if overlays else ["renin"]
        for key in self._must_exist:
            group, section, name, *_ = [*key.split("."), "", ""]
            if group != "model" or section not in _NAMED_SECTIONS or not name:
                continue
            models = [self._content("model", one) for one in chosen]
            models += [self._content("experiment", one).get("model", {}) for one in overlays]
            if name not in (known := [entry for model in models for entry in model.get(section, {})]):
                raise InputError(
                    f"{key}: the model has no '{name}' under {section}. {suggest(name, known)} "
                    f"To add an entry, write +{key}=..."
                )

    def _content(self, group: str, option: str) -> Mapping[str, Any]:
        return self._stored[option] if option in self._stored else read_yaml(CONF / group / f"{option}.yaml")
