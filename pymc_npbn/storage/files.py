"""Reading and writing model files."""

import json
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pymc_npbn.errors import about
from pymc_npbn.limits import MAX_FILE_BYTES
from pymc_npbn.spec.graph import Graph
from pymc_npbn.storage.atomic import replacing
from pymc_npbn.storage.schema import FORMAT, VERSION, NetworkRecord, describe_graph


def check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"a model file holds at most {MAX_FILE_BYTES // 2**20} MiB")


def write_graph(graph: Graph, path: str | PathLike[str]) -> None:
    """Write a specification atomically, with one line for each node and arc."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".uninet":
        raise ValueError(f"{path}: UniNet's files can only be read; save as .json")

    def text(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def listed(entries: list[Any]) -> str:
        return "[" + ",".join(f"\n    {text(entry)}" for entry in entries) + "\n  ]"

    fields = [
        f'  "{key}": {listed(value) if isinstance(value, list) else text(value)}'
        for key, value in describe_graph(graph).items()
    ]
    content = ("{\n" + ",\n".join(fields) + "\n}\n").encode()
    with about(str(path)):
        check_size(len(content))
    with replacing(path) as stream:
        stream.write(content)


def read_graph(path: str | PathLike[str]) -> Graph:
    """Read a specification. It runs no code, and a mistake is reported with its place."""
    path = Path(path).expanduser()
    with about(str(path)):
        check_size(path.stat().st_size)
        if path.is_char_device():
            raise ValueError("it is a device, not a file")
        content = path.read_bytes()
        try:
            return _validated(json.loads(content, object_pairs_hook=_without_repeats)).graph()
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise ValueError(f"{place}: not valid JSON: {error.msg}") from error
        except UnicodeDecodeError as error:
            raise ValueError(f"byte {error.start}: a model file is UTF-8 text") from error
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        except (OverflowError, TypeError) as error:  # either way, the content is at fault
            raise ValueError(str(error)) from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r} is repeated in {str(entries)[:80]}")
    return entries


def _validated(data: Any) -> NetworkRecord:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError(f'not a model file: it must begin with {{"format": "{FORMAT}"')
    if type(version := data.get("version")) is int and version > VERSION:
        raise ValueError(f"its format is version {version}; upgrade pymc-npbn to read it")
    try:
        return NetworkRecord.model_validate(data)
    except ValidationError as error:
        # A misspelt key is both unknown and missing, and the first says more.
        mistakes = error.errors(include_url=False)
        first = min(mistakes, key=lambda mistake: mistake["type"] != "extra_forbidden")
        raise ValueError(f"{_place(data, first)}: {_complaint(first)}") from None


def _place(data: Any, mistake: Any) -> str:
    """A path such as ``nodes[2].margin.scale``, without the names of a union's branches."""
    place, subject = "", ""
    for key in mistake["loc"]:
        if isinstance(data, list) and isinstance(key, int):
            place, data = f"{place}[{key}]", data[key]
            if isinstance(data, dict) and not subject:
                names = [
                    repr(data[field]) for field in ("name", "parent", "child") if field in data
                ]
                subject = f" ({' -> '.join(names)})" if names else ""
        elif isinstance(data, dict) and key in data:
            place, data = f"{place}.{key}", data[key]
    return (place.removeprefix(".") or "top level") + subject


def _complaint(mistake: Any) -> str:
    if mistake["type"] == "missing":
        return f"the key {mistake['loc'][-1]!r} is missing"
    if mistake["type"] == "extra_forbidden":
        return "unknown key"
    if mistake["type"] in ("model_type", "model_attributes_type"):
        return f"expected an object in braces, got {mistake['input']!r:.60}"
    message = mistake["msg"].removeprefix("Value error, ")
    shown = "" if isinstance(mistake["input"], dict | list) else f", got {mistake['input']!r:.60}"
    return message[0].lower() + message[1:] + shown
