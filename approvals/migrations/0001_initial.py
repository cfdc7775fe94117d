import django.db.models.deletion
from django.db import migrations, models

import workflows.ids
import workflows.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ezflow_waits", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SlackQuestion",
            fields=[
                (
                    "wait",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="ezflow_waits.commwaitpool",
                    ),
                ),
                ("connection", models.CharField(max_length=255)),
                ("team", models.CharField(blank=True, max_length=64)),
                ("revision", models.PositiveIntegerField(default=0)),
                ("withdrawn_for", models.CharField(blank=True, max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name="SlackPost",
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
                ("channel", models.CharField(max_length=64)),
                ("ts", models.CharField(max_length=64)),
                ("shows", models.PositiveIntegerField(default=0)),
                ("updating", models.BooleanField(default=False)),
                (
                    "question",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="posts",
                        to="ezflow_approvals.slackquestion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SlackClick",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                (
                    "question",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_approvals.slackquestion",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Vote",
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
                ("position", models.PositiveSmallIntegerField()),
                ("person", models.CharField(max_length=255)),
                ("account", models.CharField(blank=True, max_length=64)),
                ("sealed_name", workflows.sealing.SealedField(null=True)),
                (
                    "decision",
                    models.CharField(
                        choices=[("approve", "Approve"), ("reject", "Reject")], max_length=7
                    ),
                ),
                ("route", models.CharField(max_length=16)),
                ("decided_at", models.DateTimeField()),
                ("sealed_comment", workflows.sealing.SealedField(null=True)),
                ("sealed_fields", workflows.sealing.SealedField(null=True)),
                (
                    "wait",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="ezflow_waits.commwaitpool",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("wait"), models.F("person"), name="ezflow_vote_one_a_person"
                    )
                ],
            },
        ),
    ]
