"""An embedded installation in a temporary directory, or on PostgreSQL if the run asks for it."""

import atexit
import os
import shutil
import tempfile

from ezflow.conf.base_settings import *  # noqa: F403
from ezflow.conf.environment import read_settings

_directory = tempfile.mkdtemp(prefix="ezflow-test-")
atexit.register(shutil.rmtree, _directory, ignore_errors=True)
_embedded = read_settings({"EZFLOW_DATA_DIR": _directory, "EZFLOW_BASE_URL": "http://testserver"})
globals().update(_embedded)

DATABASES = _embedded["DATABASES"]
match os.environ.get("EZFLOW_TEST_DATABASE") or "sqlite":
    case "sqlite":
        DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
    case "postgres":
        # tests/conftest.py starts the server and fills in its port.
        DATABASES["default"] = {
            "ENGINE": "django.db.backends.postgresql",
            "NAME": "postgres",
            "USER": "postgres",
            "HOST": "127.0.0.1",
        }
    case other:
        raise SystemExit(f"EZFLOW_TEST_DATABASE must be sqlite or postgres, not {other!r}.")

EZFLOW_NUDGE = False
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Otherwise each test client would list every static file when it starts.
WHITENOISE_AUTOREFRESH = True
