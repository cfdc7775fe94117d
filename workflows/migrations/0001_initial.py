import django.db.models.deletion
from django.db import migrations, models

import workflows.ids
import workflows.models.fields
import workflows.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ezflow_workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="CancelRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("job_id", models.UUIDField(db_index=True)),
                ("actor", models.CharField(max_length=255)),
                ("due_at", models.DateTimeField(db_index=True)),
            ],
        ),
        migrations.CreateModel(
            name="Heartbeat",
            fields=[
                ("name", models.CharField(max_length=32, primary_key=True, serialize=False)),
                ("at", models.DateTimeField()),
                ("key_id", models.CharField(blank=True, max_length=8)),
            ],
        ),
        migrations.CreateModel(
            name="Job",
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
                ("epoch", models.PositiveIntegerField()),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("named_session", models.CharField(max_length=255, null=True)),
                ("idempotency_digest", models.CharField(blank=True, editable=False, max_length=64)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("QUEUED", "Queued"),
                            ("RUNNING", "Running"),
                            ("WAITING", "Waiting"),
                            ("COMPLETED", "Completed"),
                            ("FAILED", "Failed"),
                            ("CANCELLED", "Cancelled"),
                        ],
                        default="QUEUED",
                        max_length=10,
                    ),
                ),
                ("started_by", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                ("failed_turns", models.PositiveIntegerField(default=0)),
                ("error_code", models.CharField(blank=True, max_length=64)),
                ("error_node", models.CharField(blank=True, max_length=255)),
                ("sealed_error_message", workflows.sealing.SealedField(null=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="ezflow_workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="JobStart",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="given",
                        serialize=False,
                        to="ezflow_workflows.job",
                    ),
                ),
                ("sealed_start", workflows.sealing.SealedField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ResumeWorkflowSnapshot",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("sealed_state", workflows.sealing.SealedField(null=True)),
                ("saved_at", models.DateTimeField()),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="snapshot",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=32)),
                ("label", models.CharField(blank=True, max_length=64)),
                ("total", models.PositiveBigIntegerField(default=0)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        models.F("name"), models.F("label"), name="ezflow_tally_once"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Workflow",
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
                ("slug", models.CharField(max_length=255)),
                ("name", models.TextField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("enabled", "Enabled"),
                            ("draining", "Draining"),
                            ("disabled", "Disabled"),
                        ],
                        default="enabled",
                        max_length=10,
                    ),
                ),
                ("epoch", models.PositiveIntegerField(default=0)),
                ("due_at", models.DateTimeField(editable=False, null=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="ezflow_workspaces.workspace",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="workflow",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                to="ezflow_workflows.workflow",
            ),
        ),
        migrations.CreateModel(
            name="WorkflowVersion",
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
                ("number", models.PositiveIntegerField()),
                ("document", models.TextField()),
                ("source", models.TextField()),
                ("on_abort", models.CharField(blank=True, max_length=255)),
                ("created_by", models.CharField(blank=True, max_length=255)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "workflow",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="versions",
                        to="ezflow_workflows.workflow",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="workflow",
            name="latest",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="ezflow_workflows.workflowversion",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="version",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.RESTRICT,
                to="ezflow_workflows.workflowversion",
            ),
        ),
        migrations.CreateModel(
            name="HistoryEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("kind", models.CharField(max_length=64)),
                ("actor", models.CharField(blank=True, max_length=255)),
                ("node_id", models.CharField(blank=True, max_length=255)),
                ("index", workflows.models.fields.IndexField(default=tuple, max_length=255)),
                ("sealed_detail", workflows.sealing.SealedField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="history",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "history entries",
                "indexes": [
                    models.Index(models.F("job"), models.F("id"), name="ezflow_history_listing"),
                    models.Index(
                        models.F("at"),
                        condition=models.Q(("kind__in", ["request_failed", "slack_post_failed"])),
                        name="ezflow_history_unsent",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Effect",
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
                ("index", workflows.models.fields.IndexField(default=tuple, max_length=255)),
                ("kind", models.CharField(max_length=64)),
                ("sealed_request", workflows.sealing.SealedField(null=True)),
                ("due_at", models.DateTimeField()),
                ("claim", models.UUIDField(null=True)),
                ("attempt", models.PositiveIntegerField(default=0)),
                ("max_attempts", models.PositiveIntegerField()),
                ("backoff_seconds", models.FloatField()),
                ("repeatable", models.BooleanField()),
                ("cleanup", models.BooleanField(default=False)),
                ("withdrawn", models.BooleanField(default=False)),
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
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "indexes": [models.Index(models.F("due_at"), name="ezflow_effect_due")],
            },
        ),
        migrations.CreateModel(
            name="CleanUp",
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
                ("slug", models.CharField(max_length=255)),
                ("due_at", models.DateTimeField(null=True)),
                ("refusal", models.CharField(blank=True, max_length=64)),
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="clean_up",
                        to="ezflow_workflows.job",
                    ),
                ),
                (
                    "run",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="cleans_up",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("due_at"),
                        condition=models.Q(("due_at__isnull", False)),
                        name="ezflow_cleanup_due",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("position", models.PositiveIntegerField()),
                ("node_id", models.CharField(max_length=255)),
                ("index", workflows.models.fields.IndexField(default=tuple, max_length=255)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("waiting", "Waiting"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("skipped", "Skipped"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=10,
                    ),
                ),
                ("labels", models.JSONField(default=list)),
                ("pending", models.BooleanField(default=False)),
                ("started_at", models.DateTimeField()),
                ("finished_at", models.DateTimeField(null=True)),
                ("sealed_input", workflows.sealing.SealedField(null=True)),
                ("sealed_output", workflows.sealing.SealedField(null=True)),
                ("sealed_error", workflows.sealing.SealedField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="steps",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(models.F("job"), models.F("position"), name="ezflow_step_listing"),
                    models.Index(
                        models.F("job"),
                        condition=models.Q(("pending", True)),
                        name="ezflow_step_pending",
                    ),
                ],
            },
        ),
        migrations.AddConstraint(
            model_name="workflowversion",
            constraint=models.UniqueConstraint(
                models.F("workflow"), models.F("number"), name="ezflow_version_number"
            ),
        ),
        migrations.AddIndex(
            model_name="workflow",
            index=models.Index(
                models.F("due_at"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_workflow_due",
            ),
        ),
        migrations.AddConstraint(
            model_name="workflow",
            constraint=models.UniqueConstraint(
                models.F("workspace"), models.F("slug"), name="ezflow_workflow_slug"
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("due_at"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_job_due",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("workspace"),
                models.F("created_at"),
                models.F("status"),
                models.F("mode"),
                models.F("workflow"),
                name="ezflow_job_listing",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("named_session"),
                models.F("workspace"),
                condition=models.Q(("named_session__isnull", False)),
                name="ezflow_job_session",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("workflow"),
                models.F("epoch"),
                condition=models.Q(("finished_at__isnull", True)),
                name="ezflow_job_unfinished",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("finished_at"),
                condition=models.Q(("finished_at__isnull", False)),
                name="ezflow_job_finished",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("id"),
                condition=models.Q(("failed_turns__gt", 0), ("finished_at__isnull", True)),
                name="ezflow_job_stalled",
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("id"),
                condition=models.Q(("started_by", "onAbort"), ("status", "FAILED")),
                name="ezflow_job_failed_clean_up",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("finished_at__isnull", True), ("named_session__isnull", False)),
                fields=("workflow", "mode", "named_session"),
                name="ezflow_job_one_a_session",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.UniqueConstraint(
                condition=models.Q(("idempotency_digest", ""), _negated=True),
                fields=("workflow", "mode", "idempotency_digest"),
                name="ezflow_job_one_a_key",
            ),
        ),
        migrations.AddConstraint(
            model_name="job",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(
                        ("finished_at__isnull", True),
                        ("status__in", ["QUEUED", "RUNNING", "WAITING"]),
                    ),
                    models.Q(
                        ("finished_at__isnull", False),
                        ("status__in", ["COMPLETED", "FAILED", "CANCELLED"]),
                    ),
                    _connector="OR",
                ),
                name="ezflow_job_finished_at",
            ),
        ),
    ]
