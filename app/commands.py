"""What each command does with its arguments: call its stage, and print the result."""

import json
from typing import Any

from .. import stages
from ..corpus.errors import VoxmineError, printable
from . import options
from .arguments import COMMANDS

_STAGES = {"labels import": "import_labels", "labels questions": "questions", "models fetch": "fetch_models"}
_STAGES |= {"models history": "history", "models rollback": "rollback"}


def execute(command: str, arguments: dict[str, Any]) -> None:
    if command in ("plot", "features") and arguments.get("channel") == "mix":
        del arguments["channel"]
    if command == "plot":
        from ..features.plotting import save_plot

        print(save_plot(**arguments))
        return
    if command == "submit":
        from .engines import submit_run

        print(submit_run(arguments))
        return
    if command == "annotate":
        from .server import annotate

        print(annotate(**arguments))
        return
    as_json, problems = arguments.pop("json", False), arguments.pop("problems", False)
    out = (
        arguments.pop("out", "-")
        if command in ("predict", "labels questions") and "label_studio" not in arguments
        else None
    )
    if out and out != "-" and not out.lower().endswith(".csv"):
        raise VoxmineError(f"{command} writes CSV, so {out} would mislead. End its name in .csv.")
    result = _call(command, arguments)
    if out:
        _write_csv(result, out)
    elif as_json:
        print(json.dumps(result.as_json(), indent=2))
    elif problems:
        print(printable("\n".join(map(str, result.problems))) or "No problems.")
    elif arguments.get("out") != "-":
        print(printable(str(result)))


def _call(command: str, arguments: dict[str, Any]) -> Any:
    name = _STAGES.get(command, command)
    positional = [arguments.pop("corpus")] if "corpus" in arguments and command != "features" else []
    positional += arguments.pop("sources", []) if command != "forget" else []
    if options.engine not in COMMANDS[command] and not (command == "predict" and "model" in arguments):
        return getattr(stages, name)(*positional, **arguments)
    from .engines import engine_from

    with engine_from(arguments) as engine:
        return getattr(stages, name)(*positional, **arguments, engine=engine)


def _write_csv(result: Any, out: str) -> None:
    from ..corpus.sheets import csv_cell, replacing

    if not isinstance(result, str):
        lines = [",".join(result.columns)]
        for row in result.itertuples(index=False):
            cells = (
                csv_cell(c, path=not i) if isinstance(c, str) else f"{c:.9g}" if c is not None and c == c else ""
                for i, c in enumerate(row)
            )
            lines.append(",".join(cells))
        result = "\n".join(lines) + "\n"
    with replacing(out) as file:
        file.write(result.encode())
