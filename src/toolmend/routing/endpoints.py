"""The endpoints of a model server that pass through the gateway unchanged, and those that never do.

Only a path that is in the first table passes, and the upstream gets the table's spelling of it. So
the second table only explains a refusal, and no other spelling of its paths can get through.
"""

_POSTED = """
/v1/embeddings /v1/completions /v1/moderations /v1/rerank /v1/reranking /v1/score /v1/classify
/v1/audio/speech /v1/audio/transcriptions /v1/audio/translations
/v1/images/generations /v1/images/edits /v1/images/variations
/v1/fim/completions /v1/ocr /v1/tokenize /v1/detokenize
/api/generate /api/embed /api/embeddings
/completion /embedding /infill /apply-template /tokenize /detokenize
/pooling /classify /v2/rerank /v2/embed
"""
_FETCHED = "/props /health /version /lora-adapters /tokenizer_info /v1/audio/voices"
PASSED = dict.fromkeys(_POSTED.split(), "POST") | dict.fromkeys(_FETCHED.split(), "GET")

# Each is the start of a path, with or without /v1 before it.
_WITHHELD = {
    "it manages the server": """
        /api/pull /api/push /api/create /api/copy /api/delete /api/blobs /api/me /api/signout
        /api/user /models/load /models/unload /props /lora-adapters /tools /cors-proxy
        /api/v1/models/load /api/v1/models/unload /api/v1/models/download
        /load_lora_adapter /unload_lora_adapter /sleep /wake_up /pause /resume /reset_prefix_cache
        /collective_rpc /scale_elastic_ep /start_profile /stop_profile /fine_tuning /organization
    """,
    "it shows what other clients have sent": "/slots /files /batches /uploads /vector_stores",
}
_REASONS = {path: reason for reason, paths in _WITHHELD.items() for path in paths.split()}


def why_withheld(path: str) -> str | None:
    path = path.lower().removeprefix("/v1") + "/"
    return next((why for start, why in _REASONS.items() if path.startswith(f"{start}/")), None)
