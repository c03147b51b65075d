"""Logs in with Google's own library again and again, and prints a line for each attempt.

    python keep_logging_in.py CREDENTIALS_FILE

Like a long-running application, it reads the file once.
"""

import json
import runpy
import sys
import time
from pathlib import Path

from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

if __name__ == "__main__":
    # The lab runs Python with -I, which keeps this folder off the import path.
    load = runpy.run_path(str(Path(__file__).with_name("login.py")))["load"]
    credentials = load(json.loads(Path(sys.argv[1]).read_bytes()))
    while True:
        try:
            credentials.refresh(Request())
            print("ok", flush=True)
        except GoogleAuthError as error:
            print("failed:", error, flush=True)
        time.sleep(0.1)
