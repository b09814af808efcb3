from tests.support.ollama import scripted_ollama  # noqa: F401
