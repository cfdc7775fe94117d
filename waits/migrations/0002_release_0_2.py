from typing import Any

import django.db.models.deletion
from django.db import migrations, models

import waits.models.links
import workflows.db.encryption
import workflows.ids
from workflows.models.backlog_index import backlog_index


def copy_from_open_waits(apps: Any, schema_editor: Any) -> None:
    """Give those whom an open wait asks its deadline and workflow, by which they are listed."""
    connection = schema_editor.connection
    waits = apps.get_model("ezflow_waits", "CommWaitPool").objects.filter(
        id=models.OuterRef("wait_id")
    )
    recipients = apps.get_model("ezflow_waits", "Recipient").objects.using(connection.alias)
    recipients.filter(wait__already_executed=False).update(
        open_until=models.Subquery(waits.values("closes_at")),
        workflow_id=models.Subquery(waits.values("workflow_id")),
    )
    if connection.vendor == "postgresql":
        # It refuses to alter a table whose deferred checks are still pending.
        connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [
        ("ezflow_waits", "0001_initial"),
        ("ezflow_workflows", "0002_release_0_2"),
        ("ezflow_workspaces", "0002_release_0_2"),
    ]

    operations = [
        migrations.RenameModel("Look", "PendingBackfill"),
        migrations.RenameIndex("pendingbackfill", "ezflow_backfill_due", "ezflow_look_due"),
        migrations.RenameModel("Sighting", "EventReceipt"),
        migrations.CreateModel(
            name="FormerMember",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
            ],
        ),
        migrations.CreateModel(
            name="FormSubmission",
            fields=[
                (
                    "id",
                    models.CharField(
                        editable=False, max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("fields_digest", models.CharField(max_length=64)),
                ("created_at", models.DateTimeField(db_index=True)),
                ("finished", models.BooleanField(default=False)),
                ("encrypted_response", models.BinaryField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="eventreceipt",
            name="event_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="eventreceipt",
            name="used_in_workflow",
            field=models.UUIDField(null=True),
        ),
        migrations.AlterField(
            model_name="eventreceipt",
            name="job",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workflows.job",
            ),
        ),
        migrations.AddIndex(
            model_name="eventreceipt",
            index=models.Index(
                models.F("event_id"),
                models.F("used_in_workflow"),
                condition=models.Q(("used_in_workflow__isnull", False)),
                name="ezflow_receipt_used",
            ),
        ),
        migrations.AddField(
            model_name="formermember",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workspaces.workspace",
            ),
        ),
        migrations.AddIndex(
            model_name="formsubmission",
            index=models.Index(
                models.F("created_at"),
                condition=models.Q(("encrypted_response__isnull", False)),
                name="ezflow_form_response",
            ),
        ),
        migrations.AddConstraint(
            model_name="formermember",
            constraint=models.UniqueConstraint(
                fields=("workspace", "digest"), name="ezflow_former_member_once"
            ),
        ),
        migrations.AddField(
            model_name="pendingbackfill",
            name="workspace_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.RemoveIndex("event", "ezflow_event_unoffered"),
        migrations.AddIndex(
            model_name="event",
            index=models.Index(
                models.F("topic"),
                models.F("received_at"),
                condition=models.Q(("due_at__isnull", False)),
                name="ezflow_event_unoffered",
            ),
        ),
        migrations.AddIndex(
            model_name="event",
            index=backlog_index("workspace", "id", name="ezflow_event_workspace_due"),
        ),
        migrations.AddIndex(
            model_name="pendingbackfill",
            index=backlog_index("workspace_id", name="ezflow_backfill_workspace_due"),
        ),
        migrations.AddIndex(
            model_name="commwaitpool",
            index=backlog_index("workspace", name="ezflow_wait_workspace_due"),
        ),
        migrations.CreateModel(
            name="DigestResult",
            fields=[
                ("id", models.UUIDField(editable=False, primary_key=True, serialize=False)),
                (
                    "delivery",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("retrying", "Retrying"),
                            ("sent", "Sent"),
                            ("failed", "Failed"),
                        ],
                        max_length=8,
                    ),
                ),
                ("attempt", models.PositiveIntegerField()),
                ("sealed_error", workflows.db.encryption.SealedField(null=True)),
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
            name="DigestEntry",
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
                ("key", models.CharField(max_length=64)),
                ("mail", models.UUIDField(null=True)),
                ("due_at", models.DateTimeField(db_index=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_workflows.job",
                    ),
                ),
                (
                    "recipient",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="ezflow_waits.recipient",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(models.F("key"), models.F("mail"), name="ezflow_digest_entry_key")
                ],
            },
        ),
        migrations.AddField(
            model_name="recipient",
            name="due_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="recipient",
            name="reached_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="recipient",
            name="open_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="recipient",
            name="workflow_id",
            field=models.UUIDField(null=True),
        ),
        migrations.RunPython(copy_from_open_waits, migrations.RunPython.noop),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                waits.models.links.MailboxOf("address"),
                models.F("open_until"),
                models.F("id"),
                condition=models.Q(("may_answer", True), ("open_until__isnull", False)),
                name="ezflow_recipient_open",
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                waits.models.links.MailboxOf("address"),
                models.F("workflow_id"),
                models.F("open_until"),
                models.F("id"),
                condition=models.Q(("may_answer", True), ("open_until__isnull", False)),
                name="ezflow_recipient_open_workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                waits.models.links.MailboxOf("address"),
                models.F("answered_at"),
                models.F("id"),
                name="ezflow_recipient_answered",
            ),
        ),
        migrations.CreateModel(
            name="Delegation",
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
                ("delegator", models.CharField(max_length=300)),
                ("stored_delegate", models.JSONField()),
                ("starts", models.DateTimeField()),
                ("ends", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                ("due_at", models.DateTimeField(db_index=True)),
                ("after_wait", models.UUIDField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Group",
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
                ("name", models.CharField(max_length=64)),
                ("members", models.JSONField(default=list)),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="recipient",
            name="ezflow_recipient_address_once",
        ),
        migrations.RemoveConstraint(
            model_name="recipient",
            name="ezflow_recipient_account_once",
        ),
        migrations.AddField(
            model_name="recipient",
            name="delegator_id",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="recipient",
            name="groups",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="recipient",
            name="is_host_user",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="recipient",
            name="on_behalf_of",
            field=models.CharField(blank=True, db_default="", default="", max_length=300),
        ),
        migrations.AddField(
            model_name="recipient",
            name="user",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AlterField(
            model_name="recipient",
            name="reason",
            field=models.CharField(
                choices=[
                    ("listed", "Listed"),
                    ("escalation", "Escalation"),
                    ("reassignment", "Reassignment"),
                    ("delegation", "Delegation"),
                    ("channel", "Channel"),
                ],
                default="listed",
                max_length=12,
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                models.F("user"),
                models.F("open_until"),
                models.F("id"),
                condition=models.Q(
                    ("may_answer", True), ("open_until__isnull", False), ("is_host_user", True)
                ),
                name="ezflow_user_open",
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                models.F("user"),
                models.F("workflow_id"),
                models.F("open_until"),
                models.F("id"),
                condition=models.Q(
                    ("may_answer", True), ("open_until__isnull", False), ("is_host_user", True)
                ),
                name="ezflow_user_open_workflow",
            ),
        ),
        migrations.AddIndex(
            model_name="recipient",
            index=models.Index(
                models.F("user"),
                models.F("answered_at"),
                models.F("id"),
                condition=models.Q(("is_host_user", True)),
                name="ezflow_user_answered",
            ),
        ),
        migrations.AddConstraint(
            model_name="recipient",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("delegator_id", None),
                    ("is_host_user", False),
                    ("replaced_by", ""),
                    models.Q(("address", ""), _negated=True),
                ),
                fields=("wait", "address"),
                name="ezflow_recipient_address_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="recipient",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("delegator_id", None),
                    ("is_host_user", False),
                    ("replaced_by", ""),
                    models.Q(("account", ""), _negated=True),
                ),
                fields=("wait", "account"),
                name="ezflow_recipient_account_once",
            ),
        ),
        migrations.AddField(
            model_name="delegation",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workspaces.workspace",
            ),
        ),
        migrations.AddField(
            model_name="group",
            name="workspace",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workspaces.workspace",
            ),
        ),
        migrations.AddConstraint(
            model_name="delegation",
            constraint=models.UniqueConstraint(
                models.F("workspace"),
                models.F("mode"),
                models.F("delegator"),
                name="ezflow_delegation_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="group",
            constraint=models.UniqueConstraint(
                models.F("workspace"), models.F("mode"), models.F("name"), name="ezflow_group_once"
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="unconfirmed",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="mailboxmessage",
            name="job",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="ezflow_workflows.job",
            ),
        ),
        migrations.AddField(
            model_name="message",
            name="sealed_request",
            field=workflows.db.encryption.SealedField(null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="throttled_ids",
            field=models.JSONField(null=True),
        ),
    ]
