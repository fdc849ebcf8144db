"""What Schemathesis needs to reach replies that it cannot reach alone."""

from __future__ import annotations

import json
from itertools import cycle
from pathlib import Path
from typing import Any

import schemathesis

# .ci/steps/openapi has taken these leases. Each is used twice in a row, so that some have ended.
JOBS = [json.loads(line) for line in Path("jobs.jsonl").read_text().splitlines()]
LEASES = cycle(job["lease"] for job in JOBS for _ in range(2))


@schemathesis.deserializer("application/x-ndjson")
def json_lines(_context: schemathesis.DeserializationContext, response: schemathesis.Response) -> list[Any]:
    return [json.loads(line) for line in response.content.splitlines()]


@schemathesis.hook
def before_call(_context: schemathesis.HookContext, case: schemathesis.Case[Any], _kwargs: dict[str, Any]) -> None:
    """A lease's name cannot be guessed, so a valid request is given a real one."""
    is_valid = case.meta is not None and case.meta.generation.mode == schemathesis.GenerationMode.POSITIVE
    if is_valid and "lease" in case.path_parameters:
        case.path_parameters["lease"] = next(LEASES)
