"""Config as people write it, and what they are told when it is wrong."""

import subprocess

import pytest

import toolmend
from tests.support.gateway import TOOLMEND, environment

GOOD = '[providers.a]\nbase_url = "http://127.0.0.1:9/v1"\n[models."é*"]\nsplit_calls = true\n'


def load(folder, text, encoding="utf-8"):
    path = folder / "toolmend.toml"
    path.write_bytes(text.encode(encoding))
    return toolmend.load_config(path)


@pytest.mark.parametrize(("newline", "encoding"), [("\r\n", "utf-8"), ("\n", "utf-8-sig")])
def test_as_windows_saves_it(tmp_path, newline, encoding):
    assert load(tmp_path, GOOD.replace("\n", newline), encoding).models == {
        "é*": {"split_calls": True}
    }


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(toolmend.ConfigError, match="not UTF-8"):
        load(tmp_path, GOOD, encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[provider.a]", "unknown key `provider`. Did you mean `providers`?"),
        ("[providers.a]\nbaseurl = ''", "`providers.a.baseurl`. Did you mean `base_url`?"),
        ("[models.m]\nsplit_call = true", "Did you mean `split_calls`?"),
        ("[models.qwen3.5]\nsplit_calls = true", "A name with a dot needs quotes."),
        ("[models.m]\nsplit_calls = 'yes'", 'models."m".split_calls: Expected `bool`'),
        ("[models]\nsplit_calls = true", "must be a table"),
        ("[providers.openruoter]", "Did you mean `openrouter`?"),
        ("[providers.a]\nbase_url = 'ftp://localhost'", "providers.a.base_url must be a URL"),
        ("[providers.groq]\napi = 'anthropic'", "The choices are: chat, responses, messages"),
        ("[models.m]\napi = 'message'", "Did you mean `messages`?"),
        ("[providers.groq]\napi_key_env = '$GROQ_KEY'", "without the `$`"),
        ("[providers.a]\nbase_url = 'http://me:sk-secret@x/v1'", "must not hold a password"),
        ("[providers.groq]\napi_key_env = 'sk-secret'", "not the key itself"),
        ('[providers.groq]\nheaders = { a = "b\\nc" }', "not a valid HTTP header"),
        ("[providers.groq]\napi_key_env = 'gsk_" + "a1B" * 9 + "'", "not the key itself"),
        ("[providers.groq]\nreview_model = 'm@zai'\n[providers.zai]", "a review stays on its own"),
        ("[server\n", "line 1"),
        ("[server]\nmax_reply_mb =\u00a01", "the character there is no-break space"),
    ],
)
def test_an_error_names_the_field(tmp_path, text, message):
    with pytest.raises(toolmend.ConfigError) as error:
        load(tmp_path, text)
    assert message in str(error.value)
    assert "sk-secret" not in str(error.value)


@pytest.mark.parametrize(
    "url", ["http://h:1", "http://h:1/", " http://h:1/v1/ ", "http://h:1/v1/chat/completions"]
)
def test_a_base_url_as_it_is_pasted(url):
    config = toolmend.load_config({"providers": {"a": {"base_url": url}}})
    assert config.providers["a"].base_url == "http://h:1/v1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give --upstream"),
        (["--upstream", "openrouter"], "OPENROUTER_API_KEY is not set"),
        (["--upstream", "olama"], "Did you mean `ollama`?"),
        (["--upstream", "ollama", "--host", "0.0.0.0"], "client_key_env"),
        (["--config", "toolmend.toml", "--forward-auth"], "exactly one provider"),
        (["--config", "missing.toml"], "cannot read missing.toml"),
        (["--upstream", "ollama", "--record", "no/folder"], "cannot record"),
    ],
)
def test_serve_refuses_to_start(tmp_path, arguments, message):
    """With no arguments, this also shows that the working directory's config is not read."""
    load(tmp_path, GOOD + '[providers.b]\nbase_url = "http://127.0.0.1:9/v1"')
    command = [*TOOLMEND, "serve", "--port", "0", *arguments]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(tmp_path), capture_output=True, text=True, timeout=30
    )
    assert done.returncode
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_the_users_config_folder_is_read(tmp_path, start, upstream):
    for folder in (".config/toolmend", "Library/Application Support/toolmend"):
        (tmp_path / folder).mkdir(parents=True)
        load(tmp_path / folder, f'[providers.a]\nbase_url = "{upstream.url}"')
    assert start().ask("chat", False).text == "ok"


def test_a_base_url_may_lack_its_scheme(tmp_path):
    config = load(tmp_path, "[providers.a]\nbase_url = 'localhost:8000'")
    assert config.providers["a"].base_url == "http://localhost:8000/v1"
