"""The settings of a standalone installation. docs/reference/settings.md lists the variables."""

import os

from ezflow.conf.base_settings import *  # noqa: F403
from ezflow.conf.environment import read_settings

globals().update(read_settings(os.environ))
