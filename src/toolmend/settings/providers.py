"""Complete a provider from its preset, and find its key.

- A preset's key variable is read only for a provider that names the preset, or has its name and
  no address of its own. An address that merely looks like a preset's gets its rules, not its key.
"""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from ipaddress import ip_address
from urllib.parse import urlsplit

from msgspec.structs import replace

from toolmend.settings.config import ConfigError, Provider
from toolmend.settings.profiles import shipped

_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_VARIABLE = re.compile(r"[A-Za-z_]\w{0,63}", re.ASCII)
_KEY_LIKE = re.compile(r"(?=[^_]*\d)(?=[^_]*[a-z])[A-Za-z0-9]{20}")
_OTHER_NAMES = {
    "llama.cpp": "llamacpp",
    "lm-studio": "lmstudio",
    "z.ai": "zai",
    "nim": "nvidia",
    "mlx-lm": "mlx",
}


def suggestion(word: str, known: list[str]) -> str:
    close = get_close_matches(word.strip().lower(), known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The choices are: {', '.join(known)}."


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def preset_name(word: str) -> str:
    return _OTHER_NAMES.get(word.lower(), word.lower())


def completed(name: str, provider: Provider) -> Provider:
    where, presets = f"providers.{name}", shipped("presets")
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"{where}: a provider's name takes only letters, digits, `.`, `_` and `-`"
        )
    if provider.preset or not provider.base_url:
        preset = preset_name(provider.preset or name)
        if preset not in presets:
            missing = (
                "is not a preset" if provider.preset else "is not a preset, so it needs base_url"
            )
            raise ConfigError(f"{where}: `{preset}` {missing}. {suggestion(preset, list(presets))}")
        given = {key: value for key, value in presets[preset].items() if key != "apis"}
        if preset == "ollama" and not provider.base_url and os.environ.get("OLLAMA_HOST"):
            given["base_url"] = _ollama_address(os.environ["OLLAMA_HOST"])
        unset = {key: value for key, value in given.items() if not getattr(provider, key)}
        provider = replace(provider, preset=preset, **unset)
    base_url = _base_url(where, with_scheme(provider.base_url))
    for header, value in provider.headers.items():
        if not _HEADER_NAME.fullmatch(header) or not value.isprintable():
            raise ConfigError(f"{where}.headers: `{header}` is not a valid HTTP header")
    check_variable(f"{where}.api_key_env", provider.api_key_env)
    named = preset_name(name) if preset_name(name) in presets else None
    return replace(
        provider, base_url=base_url, preset=provider.preset or host_of(base_url) or named
    )


def with_scheme(address: str) -> str:
    """Plain HTTP is assumed only for a host that is not on the internet."""
    if "://" in address:
        return address
    try:
        host = urlsplit(f"//{address.strip()}").hostname or ""
        is_name = not (":" in host or host.replace(".", "").isdigit())
        is_near = "." not in host or host.endswith((".local", ".lan", ".internal"))
        is_near = is_near if is_name else not ip_address(host).is_global
    except ValueError:
        return address
    return f"{'http' if is_near else 'https'}://{address.strip()}"


def _ollama_address(written: str) -> str:
    """As Ollama's own client reads it. The server listens by the same variable."""
    written = written.strip().strip("\"'")
    has_scheme = "://" in written
    try:
        url = urlsplit(written if has_scheme else f"http://{written}")
        port = url.port or (None if has_scheme else 11434)
    except ValueError:
        raise ConfigError("OLLAMA_HOST must be an address such as localhost:11434") from None
    host = url.hostname if url.hostname not in (None, "0.0.0.0", "::") else "localhost"
    netloc = (f"[{host}]" if ":" in str(host) else str(host)) + (f":{port}" if port else "")
    return f"{url.scheme}://{netloc}{url.path.rstrip('/').removesuffix('/v1')}/v1"


def host_of(base_url: str) -> str | None:
    """The preset that is served from this address."""
    address = urlsplit(base_url).netloc.replace("127.0.0.1", "localhost")
    for name, preset in shipped("presets").items():
        # Any server may sit on the ports of these.
        if urlsplit(preset["base_url"]).netloc == address and name not in (
            "vllm",
            "llamacpp",
            "mlx",
        ):
            return name
    return None


def check_variable(where: str, variable: str | None) -> None:
    if variable and variable.startswith("$"):
        raise ConfigError(f"{where} takes the name of an environment variable, without the `$`")
    if variable is not None and (not _VARIABLE.fullmatch(variable) or _KEY_LIKE.search(variable)):
        raise ConfigError(f"{where} takes the name of an environment variable, not the key itself")


def _base_url(where: str, written: str) -> str:
    try:
        url = urlsplit(written.strip())
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or any(char.isspace() for char in written.strip()):
        raise ConfigError(f"{where}.base_url must be a URL such as http://localhost:8000/v1")
    if url.username or url.password:
        raise ConfigError(f"{where}.base_url must not hold a password: use api_key_env or headers")
    path = url.path.rstrip("/").removesuffix("/chat/completions") if url.path else ""
    return url._replace(path=path or "/v1", fragment="").geturl()


def key_of(name: str, provider: Provider, environ: Mapping[str, str]) -> str | None:
    variable = provider.api_key_env
    if not variable:
        return None
    preset = shipped("presets").get(provider.preset or "", {})
    local = is_loopback(urlsplit(provider.base_url).hostname or "")
    if local and variable == preset.get("api_key_env") and not environ.get(variable, "").strip():
        return None
    return secret(variable, environ, f"the key of the provider {name}")


def secret(variable: str, environ: Mapping[str, str], purpose: str) -> str:
    value = environ.get(variable, "").strip()
    if not value:
        raise ConfigError(f"the environment variable {variable} is not set; it holds {purpose}")
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(f"the environment variable {variable} holds characters that no key has")
    return value
