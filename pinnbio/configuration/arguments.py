"""Rewriting what a user types into overrides that Hydra's grammar accepts."""

import os
import re
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hydra.errors import HydraException

from pinnbio.configuration import CONF
from pinnbio.configuration.config import MOST_SHARDS
from pinnbio.configuration.dotted import key_parts, with_entries
from pinnbio.configuration.grammar import inert, is_plain_key, list_items, parse_value, quoted, sweep_values, unquoted
from pinnbio.configuration.options import OptionStore, built_in, is_file_name, options
from pinnbio.configuration.unread import refuse_new_entry
from pinnbio.data.settings import with_rules_of_its_release
from pinnbio.errors import InputError
from pinnbio.user_files import read_yaml

GROUPS = ("model", "method", "loss", "sweep", "seeds", "device", "budget", "experiment")
DEFAULT_MODEL = "renin"
FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
LAUNCHER_EXTRAS = {"joblib": "joblib", "submitit_local": "submitit", "submitit_slurm": "submitit"}

# Those of Hydra's own flags that are passed on to it.
_SWITCHES = ("-m", "--multirun", "--resolve")
_FLAGS_WITH_VALUE = ("-c", "--cfg", "-p", "--package")

# Keys whose value is text, or a list of texts, whatever it looks like: a header may well be 007 or "size [mm]".
_TEXT_KEYS = re.compile(
    r"data|starts|run|lodo|across|columns\..+|hydra\.(run|sweep)\.dir"
    r"|table\.(sheet|separator|decimal|date_format|clock)"
)
_LIST_KEYS = re.compile(r"each|replicates|subjects|table\.summary_rows|select\..*")
_BETWEEN_LISTS = re.compile(r"(?<=\]),(?=\[)")  # the comma in [a,b],[c]
_PATH_KEYS = ("data", "starts", "run")


def is_for_launcher(word: str) -> bool:
    """Tell whether a typed word chooses or configures Hydra's launcher."""
    return word.lstrip("+").startswith(("hydra/launcher=", "hydra.launcher."))


class Arguments:
    """A typed command line, with its rewriting for Hydra."""

    def __init__(self, typed: Sequence[str], model: Mapping[str, Any] | None = None) -> None:
        """`model` has the keys of a model that is in no file, because a Python program gave it."""
        self.values: dict[str, list[str]] = {}  # each typed key, with its value or its sweep's values
        self.overrides: list[str] = []
        self._flags: list[str] = []
        self._store = OptionStore()
        self._defaults: dict[str, str] = {}  # by group: an option that holds unless the user types another
        self._key_of_group: dict[str, str] = {}  # for each group that stands for a key which Hydra cannot spell
        self._changed_keys: list[str] = []  # typed without a +, and so meant to change an entry that exists
        self._is_sweep = "-m" in typed or "--multirun" in typed
        self._has_own_table = any(word.lstrip("+").startswith("data=") for word in typed)
        self._has_own_model = model is not None or any(word.startswith("model=") for word in typed)
        self._is_comparison = "task=compare" in typed

        self._read(typed)
        if model is not None:
            self._defaults["model"] = self._store.add("model", "Python", model, package="model")
        self._add_defaults()
        for key in self._changed_keys:
            refuse_new_entry(key, self._model_entries)
        self._distribute()

    @property
    def hydra(self) -> list[str]:
        """The whole command line for Hydra."""
        return [*self.overrides, *self._flags]

    def as_typed(self, overrides: Sequence[str]) -> dict[str, str]:
        """Return the keys and the values that the user typed for one job's overrides."""
        typed = {}
        for override in overrides:
            key, _, value = override.lstrip("+").partition("=")
            typed[self._key_of_group.get(key, key)] = unquoted(self._store.labels.get(value, value))
        return typed

    def _read(self, typed: Sequence[str]) -> None:
        previous = ""
        for word in typed:
            if word in _SWITCHES or word in _FLAGS_WITH_VALUE or previous in _FLAGS_WITH_VALUE:
                self._flags.append(word)
            elif word.startswith("~"):
                self.overrides.append(word)
            elif "=" in word and not word.startswith("-"):
                self._add_setting(*word.split("=", 1))
            else:
                raise InputError(
                    f"'{word}' is not of the form KEY=VALUE. Write, for example, model=my_model.yaml data=counts.csv, "
                    "with quotes around a path that has spaces. See pinnbio --help."
                )
            previous = word

    def _add_setting(self, typed_key: str, value: str) -> None:
        key = typed_key.lstrip("+")
        if key == "seeds" and value[:1].isdigit():
            key = "seeds.count"
        if key in self.values:
            raise InputError(f"'{key}' is given twice. Keep one; for several values, use -m {key}=A,B.")

        if key == "models" or (key == "model" and self._is_comparison and not self._is_sweep):
            self._add_compared(list_items(value))
        elif key in GROUPS:
            self._add_choice(key, value)
        elif _TEXT_KEYS.fullmatch(key):
            self._add_text(key, value)
        elif _LIST_KEYS.fullmatch(key):
            self._add_list(key, value)
        else:
            self._add_value(key, value)
            if key == typed_key:
                self._changed_keys.append(key)

    def _add_compared(self, models: list[str]) -> None:
        self.values["models"] = [",".join(models)]
        self.overrides.append(f"+compared={self._store.compared(models)}")

    def _add_choice(self, group: str, value: str) -> None:
        self.values[group] = self._alternatives(group, value)
        chosen = [self._option(group, one) for one in self.values[group]]
        self.overrides.append(f"{group}={','.join(chosen)}")

    def _add_text(self, key: str, value: str) -> None:
        texts = self._alternatives(key, value)
        if key in _PATH_KEYS or key in FOLDER_KEYS:  # A shell leaves a ~ in the middle of a word as it is.
            texts = [os.path.expanduser(text) for text in texts]  # noqa: PTH111, which would also tidy the text
        self.values[key] = texts
        self._override(key, ",".join(_spelled(key, text) for text in texts))

    def _add_list(self, key: str, value: str) -> None:
        """Add a list of texts. A sweep may give several lists, or several single labels to `select`."""
        if self._is_sweep and key.startswith("select.") and "," in value and not value.startswith("["):
            self._add_text(key, value)
            return
        self.values[key] = _BETWEEN_LISTS.split(value) if self._is_sweep else [value]
        lists = []
        for typed in self.values[key]:
            items = [quoted(inert(item)) for item in list_items(typed)]
            lists.append(f"[{','.join(items)}]")
        self._override(key, ",".join(lists))

    def _add_value(self, key: str, value: str) -> None:
        """Add a setting in Hydra's own grammar. A value that it cannot read, such as a formula, is text."""
        try:
            is_several = parse_value(value).is_sweep_override()
        except HydraException:
            self.values[key] = [value]
            self._override(key, quoted(value))
            return
        if is_several and not self._is_sweep:
            raise InputError(
                f"{key}={value} gives several values. Add -m to run once for each, or write a list: [{value}]."
            )
        self.values[key] = sweep_values(value)
        self._override(key, value)

    def _alternatives(self, key: str, value: str) -> list[str]:
        """Split a text at its commas if it lists the values of a sweep."""
        is_several = self._is_sweep and not key.startswith("hydra.") and not Path(value).is_file()
        parts = value.split(",") if is_several else [value]
        return [unquoted(part) for part in parts]

    def _override(self, key: str, spelled: str) -> None:
        """Set a key to a value, or to a sweep's values, spelled in Hydra's grammar."""
        if not is_plain_key(key):
            self._override_by_options(key, spelled)
        elif key.startswith("hydra"):
            self.overrides.append(f"{key}={spelled}")
        else:
            # With ++, Hydra takes any key. The config's validation refuses an unknown one, with a better message.
            self.overrides.append(f"++{key}={spelled}")

    def _override_by_options(self, key: str, spelled: str) -> None:
        """Set a key that Hydra cannot spell, through a config group of its own with an option for each value."""
        group = f"typed{len(self.overrides)}"
        self._key_of_group[group] = key
        names = []
        for one in sweep_values(spelled):
            content = with_entries({}, {key_parts(key): parse_value(one).value()})
            names.append(self._store.add(group, one, content))
        self.overrides.append(f"+{group}={','.join(names)}")

    def _option(self, group: str, value: str) -> str:
        """Return the name by which Hydra knows a typed option."""
        if group == "model":
            return self._store.model(value)
        if group == "experiment" and is_file_name(value):
            return self._experiment(Path(value).expanduser())
        return built_in(group, value)

    def _experiment(self, path: Path) -> str:
        """Store an experiment file, whose paths count from its own folder. The options that it names are defaults."""
        content = _nested(read_yaml(path))
        if not self._has_own_table:
            content = with_rules_of_its_release(content)
        for section in ("hydra", "defaults"):
            if section in content:
                raise InputError(f"'{path}' has a '{section}' section. Give those settings on the command line.")
        for key in _PATH_KEYS:
            if isinstance(content.get(key), str):
                content[key] = str(path.parent / Path(content[key]).expanduser())

        if not self._has_own_model and _is_whole_model(content.get("model")):
            self._defaults["model"] = self._store.own_model(content.pop("model"), path)
        elif "model" not in content and (content.get("models") or content.get("run")):
            self._defaults["model"] = self._store.no_model()
        if isinstance(content.get("models"), list):
            self._add_compared([_beside(path, str(model)) for model in content.pop("models")])
        if content.get("method") == "evaluate":  # task=evaluate chooses this method, and there is no option for it
            del content["method"]
        for group in GROUPS:
            if group != "experiment" and isinstance(content.get(group), str):
                self._defaults[group] = self._option(group, _beside(path, content.pop(group)))
        return self._store.add("experiment", str(path), content)

    def _add_defaults(self) -> None:
        if self._is_comparison or "models" in self.values or "run" in self.values:
            self._defaults.setdefault("model", self._store.no_model())
        defaults = [f"{group}={name}" for group, name in self._defaults.items() if group not in self.values]
        self.overrides = defaults + self.overrides

    def _model_entries(self, section: str) -> list[str]:
        """Return the names under a section of any model that this command may use."""
        # An experiment may choose another built-in model, and may add entries to it.
        experiments = self._chosen("experiment")
        names = self._chosen("model")
        if not names:
            names = options("model") if experiments else [DEFAULT_MODEL]
        models = [self._store.content("model", name) for name in names]
        models += [self._store.content("experiment", name).get("model", {}) for name in experiments]
        return [entry for model in models for entry in model.get(section, {})]

    def _chosen(self, group: str) -> list[str]:
        """Return the options that the overrides choose for a group."""
        for override in self.overrides:
            key, _, value = override.partition("=")
            if key == group:
                return [name for name in value.split(",") if name != "null"]
        return []

    def _distribute(self) -> None:
        """Make the command a sweep if it has shards, which are a sweep's jobs, or a launcher, which runs only those."""
        launcher = self.values.get("hydra/launcher", [""])[0]
        extra = LAUNCHER_EXTRAS.get(launcher)
        if extra and not find_spec(extra):
            raise InputError(f'hydra/launcher={launcher} needs an extra: pip install "pinnbio[{extra}]"')
        if self.values.get("hydra.launcher.n_jobs") == ["0"]:
            raise InputError("hydra.launcher.n_jobs=0 would run nothing. Give a number of jobs, or -1 for every core.")

        shards = self._shards_to_launch()
        if shards:
            self.values["shard"] = [str(shard) for shard in range(shards)]
            self.overrides.append(f"++shard=range({shards})")
        if (shards or launcher) and not self._is_sweep:
            self._flags.append("-m")

    def _shards_to_launch(self) -> int:
        """Return how many shards this command launches. A number out of range is left for the config to refuse."""
        typed = self.values.get("shards", ["1"])
        if len(typed) > 1:
            raise InputError("shards= takes one number, as in shards=8.")
        if "shard" in self.values or not typed[0].isdecimal():
            return 0
        count = int(typed[0])
        return count if 1 < count <= MOST_SHARDS else 0


def _spelled(key: str, text: str) -> str:
    """Spell the value of one of the text keys in Hydra's grammar."""
    if text == "null" or (key == "lodo" and text.lower() in ("true", "false")):
        return text
    if key.startswith("hydra."):  # a folder's name may use Hydra's own ${now:...}
        return quoted(text)
    return quoted(inert(text))


def _beside(experiment: Path, choice: str) -> str:
    """Return the path of a file that an experiment file names, or the name of a built-in option unchanged."""
    return str(experiment.parent / Path(choice).expanduser()) if "." in choice else choice


def _nested(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return an experiment file's settings, with any that are written under dotted keys put in their sections."""
    dotted = {key: value for key, value in content.items() if "." in str(key)}
    plain = {key: value for key, value in content.items() if key not in dotted}
    return with_entries(plain, {key_parts(str(key)): value for key, value in dotted.items()})


def _is_whole_model(section: Any) -> bool:
    """Tell whether an experiment file's `model` section is a model of its own, and not changes to the default one."""
    if not isinstance(section, Mapping) or "parameters" not in section:
        return False
    observables = section.get("observables")
    default = read_yaml(CONF / "model" / f"{DEFAULT_MODEL}.yaml")
    return isinstance(observables, Mapping) and observables.keys().isdisjoint(default["observables"])
