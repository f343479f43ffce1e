"""How a script takes its request from `vramtrace`, and hands back its answer or its refusal."""

import importlib.util
import json
import sys
from pathlib import Path
from typing import Any, Callable

Json = dict[str, Any]


class Refusal(Exception):
    """Its text is for the user, as it stands."""


def require(*packages: str) -> None:
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    if missing:
        raise Refusal(
            f"{sys.executable} lacks {' and '.join(missing)}: run `pip install "
            f"{' '.join(missing)}` there, or name another Python with --python"
        )


def serve(work: Callable[[Json], Json]) -> None:
    try:
        answer = work(json.loads(sys.argv[1]))
    except (Refusal, OSError) as refusal:
        answer = {"error": str(refusal)}
    Path(__file__).with_name("answer.json").write_text(json.dumps(answer))
