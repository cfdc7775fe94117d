import os

import django

os.environ["DJANGO_SETTINGS_MODULE"] = "ezflow.conf.base_settings"
django.setup()

from tools.reference.pages import files  # noqa: E402 (it imports models)

for path, text in files().items():
    path.write_text(text, encoding="utf-8")
