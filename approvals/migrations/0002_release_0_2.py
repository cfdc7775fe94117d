import django.db.models.deletion
from django.db import migrations, models

import workflows.db.encryption
import workflows.ids


class Migration(migrations.Migration):
    dependencies = [
        ("ezflow_approvals", "0001_initial"),
        ("ezflow_workflows", "0002_release_0_2"),
        ("ezflow_workspaces", "0002_release_0_2"),
        ("ezflow_waits", "0002_release_0_2"),
    ]

    operations = [
        migrations.CreateModel(
            name="ArchivedJob",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("finished_at", models.DateTimeField(db_index=True)),
                ("sealed_mentions", workflows.db.encryption.SealedField(null=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ArchivedDecision",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("created_at", models.DateTimeField()),
                ("facts", models.JSONField()),
                ("sealed_content", workflows.db.encryption.SealedField(null=True)),
                (
                    "workflow",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.workflow",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workspaces.workspace",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="decisions",
                        to="ezflow_approvals.archivedjob",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("workspace"), models.F("created_at"), name="ezflow_archive_listing"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="slackpost",
            name="posted_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AlterField(
            model_name="vote",
            name="decision",
            field=models.CharField(max_length=64),
        ),
        migrations.RemoveConstraint(
            model_name="vote",
            name="ezflow_vote_one_a_person",
        ),
        migrations.AddField(
            model_name="vote",
            name="on_behalf_of",
            field=models.CharField(blank=True, db_default="", default="", max_length=300),
        ),
        migrations.AddField(
            model_name="vote",
            name="user",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(
                models.F("wait"),
                models.F("person"),
                models.F("user"),
                name="ezflow_vote_one_a_person",
            ),
        ),
        migrations.AddField(
            model_name="vote",
            name="key",
            field=models.CharField(blank=True, db_default="", default="", max_length=16),
        ),
        migrations.AddField(
            model_name="slackquestion",
            name="grid",
            field=models.CharField(blank=True, db_default="", default="", max_length=64),
        ),
        migrations.CreateModel(
            name="SlackSocket",
            fields=[
                (
                    "id",
                    models.UUIDField(
                        default=workflows.ids.new_id,
                        editable=False,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("credentials", models.CharField(max_length=64)),
                ("app", models.CharField(blank=True, max_length=64)),
                ("holder", models.UUIDField(null=True)),
                ("due_at", models.DateTimeField()),
                ("state", models.CharField(max_length=16)),
                ("error", models.CharField(blank=True, max_length=500)),
                ("changed_at", models.DateTimeField()),
                (
                    "connection",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workspaces.connection",
                    ),
                ),
            ],
        ),
    ]
