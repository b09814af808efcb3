// How to point each client at this gateway. These are the recipes of docs/clients.md.
import { $, element } from "./dom.js";
import { feed } from "./feed.js";
import { needsKey } from "./gateway.js";

function recipes(address, keyed) {
  const key = keyed ? "$TOOLMEND_KEY" : "none";
  return {
    "Codex, in ~/.codex/config.toml": `model = "qwen3-coder"
model_provider = "toolmend"

[model_providers.toolmend]
name = "toolmend"
base_url = "${address}/v1"
model_catalog_url = "${address}/v1/models"${keyed ? '\nenv_key = "TOOLMEND_KEY"' : ""}`,
    "Claude Code": `export ANTHROPIC_BASE_URL=${address}
export ANTHROPIC_AUTH_TOKEN=${key}
export ANTHROPIC_MODEL=qwen3-coder ANTHROPIC_DEFAULT_HAIKU_MODEL=qwen3-coder
export CLAUDE_CODE_MAX_CONTEXT_TOKENS=65536
claude --permission-mode default`,
    "opencode, in opencode.json": `{
  "model": "toolmend/qwen3-coder",
  "provider": {
    "toolmend": {
      "npm": "@ai-sdk/openai-compatible",
      "options": { "baseURL": "${address}/v1", "apiKey": "${keyed ? "{env:TOOLMEND_KEY}" : "none"}" },
      "models": { "qwen3-coder": { "limit": { "context": 65536, "output": 16384 } } }
    }
  }
}`,
    "qwen-code, and OpenAI's SDKs": `export OPENAI_BASE_URL=${address}/v1 OPENAI_API_KEY=${key} OPENAI_MODEL=qwen3-coder
qwen --auth-type openai`,
    "Copilot CLI": `export COPILOT_PROVIDER_BASE_URL=${address}/v1 COPILOT_PROVIDER_API_KEY=${key}
export COPILOT_MODEL=qwen3-coder COPILOT_OFFLINE=true
copilot`,
  };
}

let drawnFor = "";

export async function drawSetup() {
  if (drawnFor === feed.run) return;
  const keyed = await needsKey().catch(() => null);
  if (keyed === null) return;
  drawnFor = feed.run;
  const address = location.origin + location.pathname.replace(/\/$/, "");
  $("recipes").replaceChildren(element("div", {},
    keyed && element("p", {}, "This gateway has a client key. Put it in the variable ", element("code", {}, "TOOLMEND_KEY"), " first."),
    Object.entries(recipes(address, keyed)).map(([title, text]) => [element("h3", {}, title), element("pre", {}, text)])));
}
