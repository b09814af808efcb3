"""Responses tools as plain functions, and the way back.

- A tool in a namespace is offered as `namespace__name`.
- A custom tool takes its raw text in one string, `input`.
- A tool that only OpenAI's servers can run is left out.
"""

import msgspec

from toolmend.apis.checks import bad_field, checked, fitting
from toolmend.apis.transcript import Transcript, function_tool
from toolmend.wire import ApiError, Json

RAW_KEY = "input"
SEARCH = "tool_search"
_RAW_SCHEMA = {
    "type": "object",
    "properties": {RAW_KEY: {"type": "string", "description": "The tool's whole input, as text."}},
    "required": [RAW_KEY],
    "additionalProperties": False,
}


class _Format(msgspec.Struct):
    syntax: str = ""
    definition: str = ""


class _Tool(msgspec.Struct, gc=False):
    type: str
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    format: _Format | None = None
    tools: list[Json] = []


_TOOL_LIST = list[_Tool]


class _Listing(msgspec.Struct):
    tools: list[_Tool] = []


class Origin(msgspec.Struct, frozen=True):
    kind: str
    name: str
    namespace: str | None


def flat_name(name: str, namespace: str | None) -> str:
    return f"{namespace.rstrip('_')}__{name}" if namespace and namespace != "functions" else name


class Tools:
    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self.offered: list[Json] = []
        self.origins: dict[str, Origin] = {}
        self.freeform: dict[str, str] = {}
        self.left_out: list[str] = []

    def add(self, tools: list[Json], where: str, namespace: str | None = None) -> list[str]:
        """Offer the tools that can be. Returns their names."""
        names = []
        try:
            definitions = checked(tools, _TOOL_LIST, where)
        except ApiError as error:
            self._transcript.cannot_say(error)
            definitions = checked(fitting({"tools": tools}, _Listing).get("tools", []), _TOOL_LIST)
        for position, tool in enumerate(definitions):
            if tool.type not in ("function", "custom", "namespace", SEARCH):
                self.left_out.append(tool.type)
            elif not tool.name and tool.type != SEARCH:
                raise bad_field(f"{where}[{position}].name", "this field is required")
            elif tool.type == "namespace":
                names += self.add(tool.tools, f"{where}[{position}].tools", tool.name)
            elif tool.type != SEARCH or tool.parameters:
                names.append(self._offer(tool, Origin(tool.type, tool.name or SEARCH, namespace)))
        return names

    def _offer(self, tool: _Tool, origin: Origin) -> str:
        name = flat_name(origin.name, origin.namespace)
        if known := self.origins.get(name):
            if known != origin:
                self._transcript.cannot_say(
                    bad_field("tools", f"two tools would both be called {name}")
                )
            return name
        self.origins[name] = origin
        description, parameters = tool.description, tool.parameters
        if tool.type == "custom":
            self.freeform[name], parameters = RAW_KEY, _RAW_SCHEMA
            description = f"{description or ''}\nPut the raw text in the `{RAW_KEY}` argument."
            if tool.format and tool.format.definition:
                description += f" It follows this {tool.format.syntax} grammar:\n"
                description += tool.format.definition
        self.offered.append(function_tool(name, description, parameters))
        if tool.strict:
            self.offered[-1]["function"]["strict"] = True
        return name
