"""The APIs, each a translation to and from Chat Completions for clients and for upstreams."""
