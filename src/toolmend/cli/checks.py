"""Find the models that a gateway offers, and check the chosen one before anything starts.

Each fault is one line, with the fix or the real choices.
"""

import asyncio
from difflib import get_close_matches

import click

from toolmend.cli.target import Model
from toolmend.gateway.errands import is_unreachable
from toolmend.gateway.server import Gateway
from toolmend.gateway.transfer import Session
from toolmend.gateway.upstream import Upstream
from toolmend.routing.catalog import short_name
from toolmend.routing.router import Unrouted
from toolmend.settings.config import Provider
from toolmend.settings.profiles import configured
from toolmend.wire import ApiError, printable

_SHOWN = 8
_SURVEY_S = 10
_LOAD_S = 600
_LARGER_WINDOW = {
    "llamacpp": "start llama-server with a larger --ctx-size",
    "lmstudio": "load it in LM Studio with a larger context length",
    "vllm": "start vLLM with a larger --max-model-len",
}


class Refused(click.ClickException):
    def __init__(self, message: str) -> None:
        super().__init__(printable(" ".join(message.split())))


async def look_around(gateway: Gateway, wanted: str | None = None) -> dict[str, ApiError]:
    """Ask the providers for their models. Gives the error of each that has no list."""
    names = list(gateway.upstreams)
    named = (wanted or "").rpartition("@")[2]
    asks = {name: asyncio.create_task(gateway.listings.refresh(name, {})) for name in names}
    # A provider that hangs must not hold up a run on another.
    await asyncio.wait([asks[named]] if named in asks else asks.values())
    await asyncio.wait(asks.values(), timeout=1)
    await gateway.listings.survey({}, _SURVEY_S)
    return {name: error for name, ask in asks.items() if ask.done() and (error := ask.result())}


def offered(gateway: Gateway) -> list[Model]:
    """Every model that can hold a conversation."""
    router = gateway.router
    models = [
        _model(gateway, model if router.only else f"{model}@{name}", name, model)
        for name in router.providers
        for model in router.models(name)
    ]
    return [each for each in models if each.facts.chats is not False]


def _model(gateway: Gateway, public: str, name: str, model: str) -> Model:
    known = gateway.router.known
    return Model(public, name, model, known.profile(name, model), known.facts(name, model))


async def chosen(
    gateway: Gateway, wanted: str | None, *, check: bool, needed: bool = True
) -> Model | None:
    """The wanted model, or else the only one. With `needed`, never None."""
    router, errors = gateway.router, await look_around(gateway, wanted)
    if check and router.only:
        _check_server(gateway, router.only, errors)
    models = offered(gateway)
    if not wanted and len(models) != 1:
        if not needed:
            return None
        raise Refused(f"give --model. {_choices(models, '')}")
    wanted = wanted or models[0].name
    try:
        name, bare, _ = router.route(wanted, None, {})
    except Unrouted as error:
        if error.status != 404:
            raise Refused(error.message.removeprefix("model: ")) from None
        raise Refused(f"no provider lists `{wanted}`. {_choices(models, wanted)}") from None
    except ApiError as error:
        raise Refused(error.message) from None
    if check:
        _check_server(gateway, name, errors)
        if not router.may_serve(name, bare):
            own = [each for each in models if each.provider == name]
            raise Refused(
                f"{gateway.upstreams[name].label} does not list `{bare}`. {_choices(own, wanted)} "
                "--no-check uses the name anyway."
            )
    await gateway.listings.profile(name, bare, {})
    return _model(gateway, wanted, name, bare)


def _check_server(gateway: Gateway, name: str, errors: dict[str, ApiError]) -> None:
    error, upstream = errors.get(name), gateway.upstreams[name]
    if error and is_unreachable(error):
        raise Refused(f"{error.message}. Start it, or give another --upstream.")
    check_key(upstream, error)


def check_key(upstream: Upstream, error: ApiError | None) -> None:
    if error and error.status == 401:
        variable = upstream.provider.api_key_env
        fix = f"Check {variable}" if variable else "Name its key's variable with --api-key-env"
        raise Refused(f"{upstream.label} answered 401: {error.message[:200].rstrip('.')}. {fix}.")


def _choices(models: list[Model], wanted: str) -> str:
    if not models:
        return "No models are listed."
    names = [short_name(each.name) for each in models]
    shown = get_close_matches(wanted, names, _SHOWN, 0) if wanted else names[:_SHOWN]
    rest = len(names) - len(shown)
    more = f", and {rest} more that `toolmend models` shows" if rest else ""
    return f"The models are {', '.join(shown)}{more}."


async def loaded(gateway: Gateway, key: str, model: Model) -> Model:
    """Ollama shows only by loading a model whether its window fits in memory."""
    if model.profile.api != "ollama":
        return model
    hello = {"model": model.name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    async with Session() as session:
        own = Upstream("toolmend", Provider(f"{gateway.url}/v1"), key, session, forward_auth=False)
        try:
            await own.fetch(own.url("chat/completions"), own.headers({}), hello, seconds=_LOAD_S)
        except ApiError as error:
            raise Refused(f"{model.name} does not load: {error.message[:300]}") from None
    return _model(gateway, model.name, *model.route)


def larger_window(gateway: Gateway, model: Model) -> str:
    """How the user can get one."""
    kind, trained = gateway.router.known.kind(model.provider), model.facts.trained_window
    if trained and model.window >= trained:
        return "that is all it was trained for, so choose another model"
    if configured(model.upstream_name, gateway.config).get("context_window"):
        return "raise its context_window in the config"
    if model.profile.api == "ollama":
        return "it does not load with more, so free some memory or choose a smaller model"
    if kind == "ollama":
        return "start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
    return _LARGER_WINDOW.get(kind or "", "choose another model")
