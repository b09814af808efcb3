"""How a server of each API words a reply. They follow the official SDKs' types, not toolmend."""

from benchmarks.harness.mocks.chat import ChatMock
from benchmarks.harness.mocks.messages import MessagesMock
from benchmarks.harness.mocks.mock import Mock
from benchmarks.harness.mocks.ollama import OllamaMock
from benchmarks.harness.mocks.responses import ResponsesMock

MOCKS: dict[str, Mock] = {
    "chat": ChatMock(),
    "responses": ResponsesMock(),
    "messages": MessagesMock(),
    "ollama": OllamaMock(),
}
