import django.db.models.deletion
from django.db import migrations, models

import workflows.ids
import workflows.models.fields
import workflows.sealing


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("ezflow_workflows", "0001_initial"),
        ("ezflow_workspaces", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="TicketKey",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("sealed_key", workflows.sealing.SealedField(null=True)),
            ],
        ),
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
                ("index", workflows.models.fields.IndexField(default=tuple, max_length=255)),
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
            ],
            options={
                "verbose_name": "wait",
            },
        ),
        migrations.CreateModel(
            name="Event",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.UUIDField(editable=False, unique=True)),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("source", models.CharField(max_length=255)),
                ("topic", models.UUIDField()),
                ("name", models.CharField(blank=True, max_length=255)),
                ("correlation_id", models.CharField(blank=True, max_length=255)),
                ("communication_type", models.CharField(blank=True, max_length=32)),
                ("received_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(null=True)),
                ("offered_up_to", models.UUIDField(null=True)),
                ("sealed_body", workflows.sealing.SealedField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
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
        ),
        migrations.CreateModel(
            name="Link",
            fields=[
                (
                    "digest",
                    models.CharField(
                        editable=False, max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("kind", models.CharField(max_length=32)),
                ("target", models.UUIDField()),
                ("action", models.CharField(blank=True, max_length=64)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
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
        ),
        migrations.CreateModel(
            name="Listener",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("topic", models.UUIDField()),
                ("wait_id", models.UUIDField(null=True)),
                ("since", models.DateTimeField()),
                ("passed_at", models.DateTimeField()),
                ("passed_id", models.BigIntegerField(default=0)),
                ("missed", models.PositiveIntegerField(default=0)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Look",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("due_at", models.DateTimeField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="MailboxMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("address", models.EmailField(max_length=254)),
                ("received_at", models.DateTimeField()),
                ("sealed_source", workflows.sealing.SealedField(null=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                (
                    "id",
                    models.CharField(
                        editable=False, max_length=26, primary_key=True, serialize=False
                    ),
                ),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("step_id", models.UUIDField()),
                ("node_id", models.CharField(max_length=255)),
                ("index", workflows.models.fields.IndexField(default=tuple, max_length=255)),
                ("communication_type", models.CharField(max_length=32)),
                ("connection", models.CharField(max_length=255)),
                ("recipient", models.CharField(max_length=255)),
                ("provider_id", models.CharField(blank=True, max_length=255)),
                ("sent_at", models.DateTimeField()),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="messages",
                        to="ezflow_workflows.job",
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
        ),
        migrations.CreateModel(
            name="Addressee",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(db_index=True, max_length=255)),
                (
                    "message",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_waits.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Recipient",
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
                ("address", models.EmailField(blank=True, max_length=254)),
                ("account", models.CharField(blank=True, max_length=64)),
                (
                    "reason",
                    models.CharField(
                        choices=[
                            ("listed", "Listed"),
                            ("escalation", "Escalation"),
                            ("reassignment", "Reassignment"),
                            ("channel", "Channel"),
                        ],
                        default="listed",
                        max_length=12,
                    ),
                ),
                ("asked_at", models.DateTimeField()),
                ("may_answer", models.BooleanField(default=True)),
                ("answered_at", models.DateTimeField(null=True)),
                ("replaced_by", models.CharField(blank=True, max_length=254)),
                (
                    "delivery",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("retrying", "Retrying"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                        ],
                        default="pending",
                        max_length=8,
                    ),
                ),
                ("attempts", models.PositiveIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                ("latest_mail", models.UUIDField(null=True)),
                ("sealed_error", workflows.sealing.SealedField(null=True)),
                (
                    "wait",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="recipients",
                        to="ezflow_waits.commwaitpool",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SentMail",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("pressed_at", models.DateTimeField(null=True)),
                ("sealed_content", workflows.sealing.SealedField(null=True)),
                (
                    "message",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_waits.message",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sighting",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                ("verdicts", models.JSONField(default=list)),
                ("judged_by", models.JSONField(default=list)),
                ("used_by", models.JSONField(default=dict)),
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
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Suppression",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "mode",
                    models.CharField(choices=[("live", "Live"), ("test", "Test")], max_length=4),
                ),
                ("address", models.EmailField(max_length=254)),
                (
                    "reason",
                    models.CharField(
                        choices=[("unsubscribed", "Unsubscribed"), ("bounced", "Bounced")],
                        max_length=12,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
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
        ),
        migrations.AddIndex(
            model_name="commwaitpool",
            index=models.Index(
                models.F("due_at"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_wait_due",
            ),
        ),
        migrations.AddIndex(
            model_name="commwaitpool",
            index=models.Index(
                models.F("workspace"),
                models.F("created_at"),
                models.F("already_executed"),
                models.F("mode"),
                name="ezflow_wait_listing",
            ),
        ),
        migrations.AddIndex(
            model_name="commwaitpool",
            index=models.Index(
                models.F("correlation_id"),
                condition=models.Q(("correlation_id", ""), _negated=True),
                name="ezflow_wait_correlation",
            ),
        ),
        migrations.AddIndex(
            model_name="commwaitpool",
            index=models.Index(
                models.F("group"),
                condition=models.Q(("group__isnull", False)),
                name="ezflow_wait_rivals",
            ),
        ),
        migrations.AddConstraint(
            model_name="commwaitpool",
            constraint=models.UniqueConstraint(
                condition=models.Q(("already_executed", False)),
                fields=("step_id",),
                name="ezflow_wait_one_a_step",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                models.F("topic"),
                models.F("received_at"),
                models.F("id"),
                name="ezflow_event_topic",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                models.F("due_at"),
                models.F("id"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_event_due",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                models.F("topic"),
                models.F("due_at"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_event_unoffered",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                models.F("job"), condition=models.Q(("job__isnull", False)), name="ezflow_event_job"
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                models.F("workspace"),
                models.F("received_at"),
                condition=models.Q(
                    ("job__isnull", False),
                    ("name__in", ["bounced", "failed"]),
                    models.Q(("communication_type", ""), _negated=True),
                ),
                name="ezflow_event_undelivered",
            ),
        ),
        migrations.AddIndex(
            model_name="listener",
            index=models.Index(models.F("topic"), models.F("id"), name="ezflow_listener_topic"),
        ),
        migrations.AddIndex(
            model_name="look",
            index=models.Index(models.F("due_at"), name="ezflow_look_due"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                models.F("workspace"), models.F("recipient"), name="ezflow_message_recipient"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                models.F("provider_id"),
                condition=models.Q(("provider_id", ""), _negated=True),
                name="ezflow_message_provider",
            ),
        ),
        migrations.AddConstraint(
            model_name="addressee",
            constraint=models.UniqueConstraint(
                models.F("message"), models.F("name"), name="ezflow_addressee_once"
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                models.F("address"), models.F("asked_at"), name="ezflow_recipient_address"
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                models.F("asked_at"),
                condition=models.Q(("delivery", "failed")),
                name="ezflow_recipient_unreached",
            ),
        ),
        migrations.AddConstraint(
            model_name="recipient",
            constraint=models.UniqueConstraint(
                condition=models.Q(("replaced_by", ""), models.Q(("address", ""), _negated=True)),
                fields=("wait", "address"),
                name="ezflow_recipient_address_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="recipient",
            constraint=models.UniqueConstraint(
                condition=models.Q(("replaced_by", ""), models.Q(("account", ""), _negated=True)),
                fields=("wait", "account"),
                name="ezflow_recipient_account_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="suppression",
            constraint=models.UniqueConstraint(
                fields=("workspace", "mode", "address", "reason"), name="ezflow_suppression_once"
            ),
        ),
    ]
