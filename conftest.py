import os

import pytest

pytest_plugins = ["pytester"]


@pytest.fixture(autouse=True)
def no_real_credentials(request, monkeypatch):
    """Only a live or recording run may see the developer's key or base URL."""
    if not (request.config.option.respkit_live or request.config.option.respkit_record):
        for name, value in list(os.environ.items()):
            if name.startswith(("OPENAI_", "AZURE_OPENAI_", "RESPKIT_BASE")) and "respkit-dummy" not in value:
                monkeypatch.delenv(name)
