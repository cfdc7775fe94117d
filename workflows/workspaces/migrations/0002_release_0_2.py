import uuid
from typing import Any

import django.db.models.deletion
import django.utils.timezone
from django.apps import apps as installed_apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.db import migrations, models


def copy_admin_log(apps: Any, schema_editor: Any) -> None:
    """Copy the entries that 0.1.0 wrote to the admin's log, and leave that log as it is.

    A host project may add or drop the admin at any time, so this can't depend on its migrations.
    """
    connection = schema_editor.connection
    workspaces = apps.get_model("ezflow_workspaces", "Workspace").objects.using(connection.alias)
    slugs = {str(id): slug for id, slug in workspaces.values_list("id", "slug")}
    if not (slugs and installed_apps.is_installed("django.contrib.admin")):
        return
    log = installed_apps.get_model("admin", "LogEntry")
    if log._meta.db_table not in connection.introspection.table_names():
        return
    entries = log.objects.using(connection.alias).filter(
        content_type__app_label="ezflow_workspaces", content_type__model="workspace"
    )
    login = f"user__{get_user_model().USERNAME_FIELD}"
    columns = ("object_id", "object_repr", "action_time", login, "change_message")
    change = apps.get_model("ezflow_workspaces", "Change")
    change.objects.using(connection.alias).bulk_create(
        [
            change(workspace_id=id, at=at, route="console", actor=str(who)[:255], description=what)
            for id, title, at, who, what in entries.order_by("id").values_list(*columns)
            # A host's own admin page for workspaces writes entries of another form.
            if id in slugs and title.startswith(f"{slugs[id]}: ")
        ],
        batch_size=500,
    )


class Migration(migrations.Migration):
    dependencies = [
        ("ezflow_workspaces", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField("connection", "rate", models.JSONField(blank=True, null=True)),
        migrations.CreateModel(
            name="Change",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "route",
                    models.CharField(
                        choices=[
                            ("console", "Console"),
                            ("api", "API"),
                            ("command", "Command"),
                            ("python", "Python"),
                        ],
                        max_length=8,
                    ),
                ),
                ("actor", models.CharField(blank=True, max_length=255)),
                ("description", models.TextField()),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="ezflow_workspaces.workspace",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("workspace"), models.F("id"), name="ezflow_change_listing"
                    )
                ],
            },
        ),
        migrations.RunPython(copy_admin_log, migrations.RunPython.noop),
        migrations.AddField(
            model_name="apikey",
            name="last_used_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="apikey",
            name="name",
            field=models.CharField(blank=True, db_default="", default="", max_length=100),
        ),
        migrations.AddField(
            model_name="apikey",
            name="scopes",
            field=models.CharField(db_default="admin", default="admin", max_length=100),
        ),
        migrations.CreateModel(
            name="WorkspaceLogo",
            fields=[
                (
                    "workspace",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ezflow_workspaces.workspace",
                    ),
                ),
                ("content", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="workspace",
            name="color",
            field=models.CharField(blank=True, default="", max_length=7),
        ),
        migrations.AddField(
            model_name="workspace",
            name="language",
            field=models.CharField(default="en", max_length=35),
        ),
        migrations.AddField(
            model_name="workspace",
            name="logo_digest",
            field=models.CharField(blank=True, default="", max_length=64),
        ),
        migrations.AlterField(
            model_name="change",
            name="route",
            field=models.CharField(
                choices=[
                    ("console", "Console"),
                    ("api", "API"),
                    ("inbox", "Inbox"),
                    ("command", "Command"),
                    ("python", "Python"),
                ],
                max_length=8,
            ),
        ),
        migrations.CreateModel(
            name="Identity",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("issuer", models.CharField(max_length=255)),
                ("subject", models.CharField(max_length=255)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="ezflow_identities",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("issuer", "subject"), name="ezflow_subject_once"
                    ),
                    models.UniqueConstraint(fields=("issuer", "user"), name="ezflow_identity_once"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Invitation",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=uuid.uuid4, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("email", models.EmailField(max_length=254)),
                (
                    "role",
                    models.CharField(
                        choices=[
                            ("owner", "Owner"),
                            ("operator", "Operator"),
                            ("approver", "Approver"),
                        ],
                        max_length=8,
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("expires_at", models.DateTimeField()),
                ("accepted_at", models.DateTimeField(null=True)),
                (
                    "sender",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="invitations",
                        to="ezflow_workspaces.workspace",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("workspace", "email"), name="ezflow_invitation_once"
                    )
                ],
            },
        ),
    ]
