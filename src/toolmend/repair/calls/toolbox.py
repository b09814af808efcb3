"""The tools that an offer allows, with their schemas and rules.

Cost: one pass over their names. A schema is compiled only when its tool is called.
"""

from functools import cached_property

from toolmend.offer import Offer
from toolmend.repair.calls.aliases import same_key
from toolmend.repair.calls.names import Match, Names
from toolmend.repair.calls.schema import Schema, schema_for
from toolmend.settings.config import Config, ToolRules

_NO_RULES = ToolRules()


class Tool:
    __slots__ = ("name", "rules", "schema")

    def __init__(self, name: str, schema: Schema, rules: ToolRules) -> None:
        self.name, self.schema, self.rules = name, schema, rules

    def pairs(self, key: str, declared: str) -> bool:
        """Whether a key that the model wrote can mean this property."""
        if key in self.rules.aliases:
            return self.rules.aliases[key] == declared
        return same_key(key, declared, self.name)

    def knows(self, key: str) -> bool:
        properties = self.schema.properties
        return key in properties or any(self.pairs(key, declared) for declared in properties)


class Toolbox:
    def __init__(self, offer: Offer, config: Config) -> None:
        self.offer, self._config = offer, config
        self._listed = ""
        self._tools: dict[str, Tool] = {}

    def has_prefix(self, text: str) -> bool:
        """Whether some tool's name starts with this."""
        self._listed = self._listed or "\n" + "\n".join([*self.offer.tools, *self.offer.renamed])
        return f"\n{text}" in self._listed

    def has(self, name: str) -> bool:
        return self.offer.own_name(name) in self.offer.tools

    def get(self, name: str) -> Tool | None:
        """The tool of exactly this name."""
        name = self.offer.own_name(name)
        if name not in self._tools and (function := self.offer.tools.get(name)):
            rules = self._config.tools.get(name, _NO_RULES)
            self._tools[name] = Tool(name, schema_for(function.get("parameters")), rules)
        return self._tools.get(name)

    def resolve(self, name: str, *, allow_synonym: bool = True) -> Tool | None:
        """The tool that this name stands for. A name that means a forbidden tool means no other."""
        match = self.match(name)
        return self.get(match.name) if match and (allow_synonym or not match.is_synonym) else None

    def match(self, name: str) -> Match | None:
        """The declared name that this one stands for, whether or not its tool is allowed now."""
        if self.offer.own_name(name) in self.offer.declared:
            return Match(name)
        match = self._declared.closest(name)
        return match or (self._sent.closest(name) if self.offer.renamed else None)

    @cached_property
    def _declared(self) -> Names:
        return Names(self.offer.declared)

    @cached_property
    def _sent(self) -> Names:
        return Names(self.offer.renamed)
