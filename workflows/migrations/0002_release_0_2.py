import django.db.models.deletion
import django.db.models.functions.comparison
import django.db.models.lookups
from django.db import migrations, models

import workflows.db.encryption
import workflows.ids
import workflows.models.fields
import workflows.trigger_chain
from workflows.models.backlog_index import backlog_index


class Migration(migrations.Migration):
    dependencies = [
        ("ezflow_workflows", "0001_initial"),
        ("ezflow_workspaces", "0002_release_0_2"),
    ]

    operations = [
        migrations.RenameModel("Tally", "MetricCounter"),
        migrations.RenameField("effect", "cleanup", "outlives_step"),
        migrations.RemoveIndex("historyentry", "ezflow_history_unsent"),
        migrations.AddIndex(
            "historyentry",
            models.Index(
                models.F("kind"),
                models.F("at"),
                condition=models.Q(
                    models.Func(
                        "kind",
                        template="substr(%(expressions)s, length(%(expressions)s) - 6) = '_failed'",
                        output_field=models.BooleanField(),
                    )
                ),
                name="ezflow_history_failures",
            ),
        ),
        migrations.CreateModel(
            name="UsedIdempotencyKey",
            fields=[
                ("job_id", models.UUIDField(primary_key=True, serialize=False)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("digest", models.CharField(max_length=64)),
                ("erased_at", models.DateTimeField(db_index=True)),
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
            ],
            options={
                "indexes": [models.Index(models.F("digest"), name="ezflow_used_key_digest")],
            },
        ),
        migrations.CreateModel(
            name="Pace",
            fields=[
                ("key", models.CharField(max_length=24, primary_key=True, serialize=False)),
                ("next_call_at", models.DateTimeField()),
                ("limit", models.PositiveIntegerField(null=True)),
                ("per_seconds", models.FloatField(null=True)),
                ("round", models.PositiveIntegerField(default=0)),
                ("round_began_at", models.DateTimeField(null=True)),
                ("accepted", models.PositiveIntegerField(default=0)),
                ("paused_at", models.DateTimeField(null=True)),
                ("throttled", models.BooleanField(default=False)),
                ("failing_since", models.DateTimeField(null=True)),
                ("learnt_rate", models.FloatField(null=True)),
                ("estimates", models.PositiveIntegerField(default=0)),
            ],
        ),
        migrations.AddField(
            model_name="effect",
            name="deferred_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="effect",
            name="destination",
            field=models.CharField(blank=True, db_default="", default="", max_length=24),
        ),
        migrations.AddField(
            model_name="effect",
            name="lane",
            field=models.CharField(blank=True, db_default="", default="", max_length=160),
        ),
        migrations.AddField(
            model_name="effect",
            name="patient",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="priority",
            field=models.SmallIntegerField(
                choices=[(0, "high"), (1, "normal"), (2, "low")], db_default=1, default=1
            ),
        ),
        migrations.AddIndex(
            model_name="effect",
            index=models.Index(models.F("lane"), models.F("due_at"), name="ezflow_effect_lane_due"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=backlog_index("workflow", name="ezflow_job_workflow_due"),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("due_at"),
                condition=models.Q(("due_at__isnull", False), ("priority", 0)),
                name="ezflow_job_high_due",
            ),
        ),
        migrations.AddField(
            model_name="effect",
            name="refusals",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="pace",
            name="counting_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="has_origin",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.CreateModel(
            name="JobOrigin",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="origin_row",
                        serialize=False,
                        to="ezflow_workflows.job",
                    ),
                ),
                ("subject", models.CharField(blank=True, max_length=255)),
                ("subject_model", models.CharField(blank=True, max_length=255)),
                ("requester", models.EmailField(blank=True, max_length=254)),
                ("requester_user", models.CharField(blank=True, max_length=255)),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("subject"),
                        condition=models.Q(("subject__gt", "")),
                        name="ezflow_origin_subject",
                    ),
                    models.Index(
                        models.F("requester"),
                        condition=models.Q(("requester__gt", "")),
                        name="ezflow_origin_requester",
                    ),
                    models.Index(
                        models.F("requester_user"),
                        condition=models.Q(("requester_user__gt", "")),
                        name="ezflow_origin_requester_user",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="StoredFile",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("created_by", models.CharField(max_length=255)),
                ("created_at", models.DateTimeField()),
                ("review_at", models.DateTimeField(db_index=True)),
                ("sealed_value", workflows.db.encryption.SealedField(null=True)),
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
            ],
        ),
        migrations.CreateModel(
            name="FileChunk",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("sealed_content", workflows.db.encryption.SealedField(null=True)),
                (
                    "file",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.storedfile",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="FileUse",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("file_id", models.UUIDField(db_index=True)),
                ("event_key", models.UUIDField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("event_key"),
                        condition=models.Q(("event_key__isnull", False)),
                        name="ezflow_file_use_event",
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="FollowUp",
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
                ("job_id", models.UUIDField()),
                ("kind", models.CharField(max_length=64)),
                ("detail", models.JSONField(default=dict)),
                ("due_at", models.DateTimeField()),
            ],
            options={
                "indexes": [models.Index(models.F("due_at"), name="ezflow_follow_up_due")],
            },
        ),
        migrations.CreateModel(
            name="JobOutput",
            fields=[
                (
                    "job",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="output_row",
                        serialize=False,
                        to="ezflow_workflows.job",
                    ),
                ),
                ("sealed_output", workflows.db.encryption.SealedField(null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="jobstart",
            name="sealed_sent",
            field=workflows.db.encryption.SealedField(null=True),
        ),
        migrations.AddField(
            model_name="workflow",
            name="has_inputs",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="workflow",
            name="has_start_form",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.CreateModel(
            name="StoredValue",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("sealed_entry", workflows.db.encryption.SealedField(null=True)),
                ("updated_at", models.DateTimeField()),
                ("updated_by", models.UUIDField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="fileuse",
            name="value_id",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="response_step",
            field=models.UUIDField(null=True),
        ),
        migrations.AddIndex(
            model_name="fileuse",
            index=models.Index(
                models.F("value_id"),
                condition=models.Q(("value_id__isnull", False)),
                name="ezflow_file_use_value",
            ),
        ),
        migrations.AddField(
            model_name="storedvalue",
            name="workflow",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workflows.workflow",
            ),
        ),
        migrations.AddField(
            model_name="storedvalue",
            name="workspace",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workspaces.workspace",
            ),
        ),
        migrations.AddIndex(
            model_name="storedvalue",
            index=models.Index(
                models.F("workspace"),
                models.F("mode"),
                models.F("workflow"),
                models.F("id"),
                name="ezflow_value_listing",
            ),
        ),
        migrations.AddIndex(
            model_name="storedvalue",
            index=models.Index(
                models.F("expires_at"),
                condition=models.Q(("expires_at__isnull", False)),
                name="ezflow_value_expiry",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="scheduled_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="trigger_depth",
            field=models.PositiveSmallIntegerField(
                db_default=0, default=workflows.trigger_chain.current_depth
            ),
        ),
        migrations.CreateModel(
            name="Firing",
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
                ("workspace_id", models.BigIntegerField()),
                (
                    "mode",
                    models.CharField(
                        choices=[("live", "Live"), ("test", "Test")], default="live", max_length=4
                    ),
                ),
                ("trigger", models.CharField(max_length=64)),
                ("at", models.DateTimeField()),
                ("last_at", models.DateTimeField()),
                ("count", models.PositiveIntegerField(default=1)),
                ("event_id", models.BigIntegerField(null=True)),
                ("actor", models.CharField(blank=True, max_length=255)),
                ("due_at", models.DateTimeField(null=True)),
                ("skip_reason", models.CharField(blank=True, max_length=64)),
                ("sealed_message", workflows.db.encryption.SealedField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="firings",
                        to="ezflow_workflows.job",
                    ),
                ),
                (
                    "workflow",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="firings",
                        to="ezflow_workflows.workflow",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("due_at"),
                        models.F("at"),
                        condition=models.Q(("due_at__isnull", False)),
                        name="ezflow_firing_due",
                    ),
                    models.Index(
                        models.F("workspace_id"),
                        django.db.models.functions.comparison.Coalesce("due_at", "due_at"),
                        models.F("at"),
                        condition=models.Q(
                            django.db.models.lookups.IsNull(
                                django.db.models.functions.comparison.Coalesce("due_at", "due_at"),
                                False,
                            )
                        ),
                        name="ezflow_firing_workspace_due",
                    ),
                    models.Index(
                        models.F("workflow"),
                        models.F("trigger"),
                        models.F("at"),
                        name="ezflow_firing_trigger",
                    ),
                    models.Index(
                        models.F("workflow"), models.F("at"), name="ezflow_firing_listing"
                    ),
                    models.Index(
                        models.F("job"),
                        condition=models.Q(("job__isnull", False)),
                        name="ezflow_firing_job",
                    ),
                    models.Index(
                        models.F("event_id"),
                        condition=models.Q(("event_id__isnull", False)),
                        name="ezflow_firing_event",
                    ),
                    models.Index(
                        models.F("last_at"),
                        condition=models.Q(("skip_reason__gt", "")),
                        name="ezflow_firing_skipped",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="WorkflowTrigger",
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
                ("workspace_id", models.BigIntegerField()),
                ("name", models.CharField(max_length=64)),
                ("event", models.CharField(blank=True, max_length=255)),
                ("cron", models.CharField(blank=True, max_length=255)),
                ("timezone", models.CharField(blank=True, max_length=64)),
                ("catch_up", models.CharField(blank=True, max_length=6)),
                ("since", models.DateTimeField()),
                ("next_at", models.DateTimeField(null=True)),
                ("due_at", models.DateTimeField(null=True)),
                (
                    "workflow",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="triggers",
                        to="ezflow_workflows.workflow",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("workspace_id"), models.F("event"), name="ezflow_trigger_event"
                    ),
                    models.Index(
                        models.F("due_at"),
                        condition=models.Q(("due_at__isnull", False)),
                        name="ezflow_trigger_due",
                    ),
                    models.Index(
                        models.F("workspace_id"),
                        django.db.models.functions.comparison.Coalesce("due_at", "due_at"),
                        condition=models.Q(
                            django.db.models.lookups.IsNull(
                                django.db.models.functions.comparison.Coalesce("due_at", "due_at"),
                                False,
                            )
                        ),
                        name="ezflow_trigger_workspace_due",
                    ),
                ],
                "constraints": [
                    models.UniqueConstraint(
                        models.F("workflow"), models.F("name"), name="ezflow_trigger_name"
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="job",
            name="has_children",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="job",
            name="parent_id",
            field=models.UUIDField(null=True),
        ),
        migrations.AlterField(
            model_name="effect",
            name="job",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workflows.job",
            ),
        ),
        migrations.CreateModel(
            name="Delivery",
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
                ("subscriber", models.UUIDField()),
                ("handler", models.TextField(blank=True)),
                ("job_id", models.UUIDField()),
                ("type", models.CharField(max_length=32)),
                ("payload", models.JSONField()),
                ("count", models.PositiveIntegerField(default=1)),
                ("is_counting", models.BooleanField(default=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("delivered", "Delivered"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=10,
                    ),
                ),
                ("send_at", models.DateTimeField()),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("error_code", models.CharField(blank=True, max_length=64)),
                ("sealed_error_message", workflows.db.encryption.SealedField(null=True)),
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
            ],
            options={
                "verbose_name_plural": "deliveries",
                "indexes": [
                    models.Index(
                        models.F("subscriber"), models.F("send_at"), name="ezflow_delivery_listing"
                    ),
                    models.Index(
                        models.F("subscriber"),
                        models.F("status"),
                        models.F("send_at"),
                        name="ezflow_delivery_status",
                    ),
                    models.Index(models.F("send_at"), name="ezflow_delivery_age"),
                    models.Index(
                        models.F("job_id"),
                        condition=models.Q(("sealed_error_message__isnull", False)),
                        name="ezflow_delivery_errors",
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Subscription",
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
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("name", models.CharField(max_length=64)),
                ("events", models.CharField(max_length=255)),
                ("workflows", models.JSONField(default=list)),
                (
                    "channel",
                    models.CharField(
                        choices=[("url", "Url"), ("email", "Email"), ("slack", "Slack")],
                        max_length=8,
                    ),
                ),
                ("connection", models.CharField(blank=True, max_length=64)),
                ("sealed_target", workflows.db.encryption.SealedField(null=True)),
                ("sealed_secret", workflows.db.encryption.SealedField(null=True)),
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
                "constraints": [
                    models.UniqueConstraint(
                        models.F("workspace"),
                        models.F("mode"),
                        models.F("name"),
                        name="ezflow_subscription_name",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="cancelrequest",
            name="action",
            field=models.CharField(
                choices=[
                    ("cancel", "Cancel"),
                    ("suspend", "Suspend"),
                    ("resume", "Resume"),
                    ("retry", "Retry"),
                ],
                db_default="cancel",
                default="cancel",
                max_length=8,
            ),
        ),
        migrations.CreateModel(
            name="ChildRun",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("node_id", models.CharField(max_length=255)),
                ("index", workflows.models.fields.IndexField(default=tuple, max_length=255)),
                ("awaited", models.BooleanField()),
                ("tied", models.BooleanField()),
                ("lineage", models.JSONField()),
                ("tied_to", models.JSONField()),
                ("dismissed", models.BooleanField(default=False)),
                ("timed_out", models.BooleanField(default=False)),
                ("ended_on_no", models.BooleanField(default=False)),
                (
                    "child",
                    models.OneToOneField(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="run_by",
                        to="ezflow_workflows.job",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="child_runs",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("parent"),
                        condition=models.Q(("ended_on_no", True)),
                        name="ezflow_child_on_no",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="joborigin",
            name="requester_accounts",
            field=models.JSONField(null=True),
        ),
        migrations.AlterField(
            model_name="job",
            name="response_step",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="+",
                to="ezflow_workflows.step",
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="past_moves",
            field=models.JSONField(null=True),
        ),
        migrations.CreateModel(
            name="Installation",
            fields=[
                ("identity", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("paused_at", models.DateTimeField(null=True)),
                ("resumed_at", models.DateTimeField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Resumption",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="workflow",
            name="paused_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="workflow",
            name="resumed_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddIndex(
            model_name="workflow",
            index=models.Index(
                models.F("id"),
                condition=models.Q(("paused_at__isnull", False)),
                name="ezflow_workflow_paused",
            ),
        ),
        migrations.AddField(
            model_name="childrun",
            name="telling",
            field=models.JSONField(default=list),
        ),
        migrations.CreateModel(
            name="BulkAction",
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
                (
                    "kind",
                    models.CharField(
                        choices=[("cancel", "Cancel"), ("retry", "Retry")], max_length=16
                    ),
                ),
                ("actor", models.CharField(max_length=255)),
                ("user", models.CharField(max_length=255)),
                ("shown_at", models.DateTimeField()),
                ("created_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("finished_at", models.DateTimeField(null=True)),
                ("stop_reason", models.TextField(blank=True)),
                ("total", models.PositiveIntegerField(default=0)),
                ("counts", models.JSONField(default=dict)),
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
            name="BulkItem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("done", "Done"),
                            ("skipped", "Skipped"),
                            ("in_doubt", "In doubt"),
                            ("refused", "Refused"),
                            ("pending", "Not reached"),
                        ],
                        db_default="pending",
                        max_length=16,
                    ),
                ),
                ("reason", models.TextField(blank=True, db_default="")),
                ("despite_doubt", models.BooleanField(db_default=False)),
                (
                    "action",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="items",
                        to="ezflow_workflows.bulkaction",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="bulkaction",
            index=models.Index(
                models.F("due_at"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_bulk_action_due",
            ),
        ),
        migrations.AddIndex(
            model_name="bulkitem",
            index=models.Index(
                models.F("action"),
                models.F("outcome"),
                models.F("id"),
                name="ezflow_bulk_item_listing",
            ),
        ),
        migrations.CreateModel(
            name="WebhookRequest",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("key", models.UUIDField(default=workflows.ids.new_id, editable=False)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("at", models.DateTimeField()),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("taken", "Taken"),
                            ("ignored", "Ignored"),
                            ("refused", "Refused"),
                        ],
                        max_length=8,
                    ),
                ),
                ("status", models.PositiveSmallIntegerField()),
                ("code", models.CharField(max_length=64)),
                ("sealed_reason", workflows.db.encryption.SealedField(null=True)),
                (
                    "connection",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="requests",
                        to="ezflow_workspaces.connection",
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
            ],
            options={
                "indexes": [
                    models.Index(
                        models.F("connection"),
                        models.F("code"),
                        models.F("id"),
                        name="ezflow_request_by_cause",
                    )
                ],
            },
        ),
        migrations.AddField(
            model_name="effect",
            name="has_window",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="joborigin",
            name="excluded_accounts",
            field=models.JSONField(null=True),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(
                models.F("workspace"),
                models.F("created_at"),
                condition=models.Q(("status", "FAILED")),
                name="ezflow_job_failed",
            ),
        ),
    ]
