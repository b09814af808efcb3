"""Make tool calling work with any model."""

from toolmend.library.mending import Mended, Mender, mend
from toolmend.library.wrapping import wrap
from toolmend.settings.config import Config, ConfigError
from toolmend.settings.loading import load_config
from toolmend.wire import Repair

__all__ = ["Config", "ConfigError", "Mended", "Mender", "Repair", "load_config", "mend", "wrap"]
