from django.db import migrations


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ezflow_workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Console",
            fields=[],
            options={
                "verbose_name_plural": "console",
                "proxy": True,
                "default_permissions": (),
                "indexes": [],
                "constraints": [],
            },
            bases=("ezflow_workspaces.workspace",),
        ),
    ]
