import django.db.models.deletion
from django.db import migrations, models

import workflows.ids
import workflows.models
import workflows.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ezflow_workflows", "0001_initial"),
        ("ezflow_workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CommWaitPool",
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
                ("step_id", models.UUIDField()),
                ("node_id", models.CharField(max_length=255)),
                ("index", workflows.models.IndexField(default=tuple, max_length=255)),
                ("tracking_id", models.UUIDField()),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("kind", models.CharField(max_length=32)),
                ("communication_type", models.CharField(blank=True, max_length=32)),
                ("event", models.CharField(blank=True, max_length=255)),
                ("correlation_id", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("closes_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("group", models.UUIDField(null=True)),
                ("rank", models.PositiveIntegerField(default=0)),
                ("already_executed", models.BooleanField(default=False)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("answered", "Answered"),
                            ("timed_out", "Timed Out"),
                            ("failed", "Failed"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        max_length=10,
                    ),
                ),
                ("ended_at", models.DateTimeField(null=True)),
                ("sealed_data", workflows.sealing.SealedField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.workflow",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workspaces.workspace",
                    ),
                ),
            ],
            options={
                "verbose_name": "wait",
                "indexes": [
                    models.Index(
                        models.F("due_at"),
                        condition=models.Q(("due_at__isnull", False)),
                        name="ezflow_wait_due",
                    ),
                    models.Index(
                        models.F("workspace"), models.F("created_at"), name="ezflow_wait_listing"
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("already_executed", False)),
                        fields=("step_id",),
                        name="ezflow_wait_one_a_step",
                    )
                ],
            },
        ),
    ]
