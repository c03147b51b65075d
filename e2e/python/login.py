"""Logs in with Google's own library, as an application would, and prints the access token.

The credentials file comes on standard input.
"""

import json
import os
import sys
from typing import Any

from google.auth import identity_pool, pluggable
from google.auth.transport.requests import Request
from google.oauth2 import service_account

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


# Not google.auth.default(): for an external account it asks Resource Manager for the project, at a fixed host.
def load(info: dict[str, Any]) -> Any:
    if info["type"] == "service_account":
        return service_account.Credentials.from_service_account_info(info, scopes=SCOPES)
    if "executable" in info["credential_source"]:
        os.environ["GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES"] = "1"
        return pluggable.Credentials.from_info(info, scopes=SCOPES)
    return identity_pool.Credentials.from_info(info, scopes=SCOPES)


if __name__ == "__main__":
    credentials = load(json.load(sys.stdin))
    credentials.refresh(Request())
    print(credentials.token)
