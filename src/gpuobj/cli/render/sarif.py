"""The answer of `gate` as SARIF 2.1.0, which code hosts show beside the source."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gpuobj import __version__
from gpuobj.analysis.gate.answer import GateAnswer, GateViolation
from gpuobj.model.name_patterns import tag_of

_UNNEEDED = "unneeded-exception"
_ESCAPES = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})


def sarif_of(answer: GateAnswer) -> dict[str, Any]:
    results = [_result(each, answer.config) for each in (*answer.violations, *answer.accepted)]
    results += [
        {
            "ruleId": _UNNEEDED,
            "level": "warning",
            "message": _message(f"The exception for {each} is no longer needed."),
            "locations": [_location(answer.config, 1)],
        }
        for each in answer.unneeded
    ]
    rules = [{"id": each} for each in dict.fromkeys(result["ruleId"] for result in results)]
    notes = [{"level": "warning", "message": _message(str(each))} for each in answer.limitations]
    run = {
        "tool": {"driver": {"name": "gpuobj", "version": __version__, "rules": rules}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notes}],
        "results": results,
    }
    return {"version": "2.1.0", "runs": [run]}


def _result(violation: GateViolation, config: str) -> dict[str, Any]:
    """What has no line of source points at the policy, since binaries are not in a repository."""
    file, _, line = (violation.line or f"{config}:1").rpartition(":")
    places = (violation.kernel, violation.path, ", ".join(violation.targets))
    subject = ", ".join(filter(None, places))
    result: dict[str, Any] = {
        "ruleId": violation.gate,
        "level": "error",
        "message": _message(f"{subject}: {violation.message}" if subject else violation.message),
        "locations": [_location(file, max(1, int(line)))],
        "partialFingerprints": {"subject/v1": tag_of(f"{violation.gate} {subject}")},
    }
    if violation.reason:
        result["suppressions"] = [{"kind": "external", "justification": violation.reason}]
    return result


def _message(text: str) -> dict[str, str]:
    """In SARIF's text, square brackets make a link, and braces a placeholder."""
    return {"text": text.translate(_ESCAPES)}


def _location(file: str, line: int) -> dict[str, Any]:
    """A file below the current folder goes by its path from there, as code hosts expect."""
    path = Path(os.path.abspath(file))
    is_below = path.is_relative_to(Path.cwd())
    uri = quote(path.relative_to(Path.cwd()).as_posix()) if is_below else path.as_uri()
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}
