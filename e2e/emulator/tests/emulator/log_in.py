"""Prints the access token that Google's own library gets with a credentials file, or from the metadata server."""

import json
import sys
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from google.auth import compute_engine, identity_pool
from google.auth.credentials import Credentials
from google.auth.transport.requests import Request
from google.oauth2 import service_account

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def loopback_only(url: str, *args: Any, **kwargs: Any) -> Any:
    assert urlsplit(url).hostname == "127.0.0.1", url
    return Request()(url, *args, **kwargs)


credentials: Credentials
for source in sys.argv[1:]:
    if source == "metadata":
        credentials = compute_engine.Credentials()
    elif (info := json.loads(Path(source).read_text("utf-8")))["type"] == "service_account":
        credentials = service_account.Credentials.from_service_account_info(info, scopes=SCOPES)
    else:
        credentials = identity_pool.Credentials.from_info(info, scopes=SCOPES)
    credentials.refresh(loopback_only)
    print(credentials.token)
