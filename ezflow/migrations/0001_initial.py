from django.db import migrations, models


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
        migrations.CreateModel(
            name="LoginAttempt",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("counter", models.CharField(max_length=64)),
                ("at", models.DateTimeField(db_index=True)),
            ],
            options={
                "indexes": [
                    models.Index(models.F("counter"), models.F("at"), name="ezflow_login_counter")
                ],
            },
        ),
    ]
