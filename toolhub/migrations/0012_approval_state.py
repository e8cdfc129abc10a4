"""Stores what an approver was shown, and marks waiting calls as such in the log."""

from typing import Any

from django.db import migrations, models


def mark_waiting_calls(apps: Any, schema_editor: Any) -> None:
    waiting = apps.get_model("toolhub", "Job").objects.filter(state="waiting").values("call_id")
    apps.get_model("toolhub", "Call").objects.filter(pk__in=waiting, outcome="started").update(outcome="waiting")


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0011_source_secrets_checked"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="preview_state",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="job",
            name="terms",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AlterField(
            model_name="call",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("ok", "OK"),
                    ("error", "Tool error"),
                    ("failed", "Internal error"),
                    ("cancelled", "Cancelled"),
                    ("started", "Started; no outcome yet"),
                    ("waiting", "Waiting for approval"),
                    ("invalid", "Refused: malformed"),
                    ("denied", "Refused: not allowed"),
                    ("limited", "Refused: over a limit"),
                    ("unauthorized", "Refused: no valid key"),
                ],
                max_length=12,
            ),
        ),
        migrations.RunPython(mark_waiting_calls, migrations.RunPython.noop),
    ]
