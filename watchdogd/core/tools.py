"""The SDK's tools: which are quick, which write, and what a call of each is about."""

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from watchdogd.core.text import LONGEST_TEXT, bounded, well_formed


class StoredTool(NamedTuple):
    instant: bool
    """It answers at once, so an open call earns no more than `budgets.idle`."""
    telling: tuple[str, ...]
    """The arguments that tell one call from another, the most telling first."""


STORED = {
    "shell": StoredTool(False, ("command",)),
    "read": StoredTool(True, ("path",)),
    "edit": StoredTool(True, ("path",)),
    "write": StoredTool(True, ("path",)),
    "delete": StoredTool(True, ("path",)),
    "ls": StoredTool(True, ("path",)),
    "glob": StoredTool(True, ("globPattern", "targetDirectory")),
    "grep": StoredTool(True, ("pattern", "path", "glob")),
    "readlints": StoredTool(True, ("paths",)),
    "semsearch": StoredTool(True, ("query",)),
    "updatetodos": StoredTool(True, ("todos",)),
    "createplan": StoredTool(True, ("plan",)),
    "mcp": StoredTool(False, ("toolName", "args")),
    "task": StoredTool(False, ("description",)),
    "generateimage": StoredTool(False, ("description",)),
    "computeruse": StoredTool(False, ("description", "actions")),
    "recordscreen": StoredTool(False, ("mode",)),
}
"""The tools that the SDK can store a call of, by name in lower case."""

# A tool that we have never heard of may be anything, so it is given time.
_UNKNOWN = StoredTool(False, ("command", "path", "pattern", "query", "description"))

ALLOWABLE = (
    "aiAttribution", "applyAgentDiff", "askQuestion", "await", "blameByFilePath",
    "communicateUpdate", "computerUse", "connectScm", "createAgent", "createGoal", "createPlan",
    "createProject", "createTrackedTasks", "delete", "deleteTrackedTasks", "edit", "editPrLabels",
    "fetch", "fetchCloudAgentData", "generateImage", "generateVideo", "getAgentStatus",
    "getMcpTools", "getOriginPrCodeTour", "glob", "grep", "listMcpResources", "listTrackedTasks",
    "ls", "mcp", "mcpAuth", "prManagement", "read", "readAgentTranscript", "readCanvas",
    "readLints", "readMcpResource", "readTodos", "recordCiInvestigationFindings", "recordScreen",
    "reflect", "replaceEnv", "reportBug", "reportBugfixResults", "searchConversations",
    "semSearch", "sendFinalSummary", "sendMessage", "sendToAgent", "sendToUser", "setActiveBranch",
    "setupVmEnvironment", "shell", "startGrindExecution", "startGrindPlanning",
    "startProjectUpdates", "stopAgent", "stopProjectUpdates", "switchMode", "task", "truncated",
    "updateGoal", "updateOriginPrCodeTour", "updateTodos", "updateTrackedTaskStatuses",
    "updateTrackedTaskTags", "updateTrackedTasks", "webFetch", "webSearch", "writeCanvas",
    "writeShellStdin", "xSearch",
)  # fmt: skip
"""The names that our own copy of the SDK takes in an agent's `tools`."""

# A `task` starts a subagent, which keeps tools of its own.
_WRITING = frozenset({"edit", "delete", "shell", "task", "applyAgentDiff", "generateImage"})


def spellings(name: str) -> tuple[str, str, str]:
    """The SDK takes `readLints`, `readLintsToolCall` and `read_lints_tool_call`."""
    return name, f"{name}ToolCall", re.sub("([A-Z])", r"_\1", f"{name}ToolCall").lower()


def writes(allowed: str) -> bool:
    """Whether an agent that is allowed this tool can change files."""
    return any(allowed in spellings(name) for name in _WRITING)


def is_instant(name: str) -> bool:
    return STORED.get(name.lower(), _UNKNOWN).instant


def summary(name: str, args: Mapping[str, object]) -> str:
    """What a call is about, such as a shell's command."""
    parts = map(_as_text, map(args.get, STORED.get(name.lower(), _UNKNOWN).telling))
    return well_formed(bounded(" ".join(filter(None, parts)), LONGEST_TEXT))


def program(name: str, summary: str) -> str:
    """The command that a shell runs, or the tool of an MCP call, without its arguments."""
    return summary.partition(" ")[0] if name in ("shell", "mcp") else ""


def _as_text(value: object) -> str:
    match value:
        case str():
            return value[: LONGEST_TEXT + 1]
        case list():
            return ", ".join(_item_as_text(item) for item in value)
        case dict() if value:
            return json.dumps(value, ensure_ascii=False)
        case _:
            return ""


def _item_as_text(item: object) -> str:
    """An item is a path, a to-do with its `content`, or a computer's action with its `type`."""
    if isinstance(item, dict):
        item = item.get("content") or item.get("type")
    return item if isinstance(item, str) else "?"
