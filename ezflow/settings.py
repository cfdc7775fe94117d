"""The settings of a standalone installation. docs/settings.md lists the variables."""

import os

from ezflow.base_settings import *  # noqa: F403
from ezflow.environment import read_settings

globals().update(read_settings(os.environ))
