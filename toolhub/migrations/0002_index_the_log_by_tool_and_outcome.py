"""Lets the log be filtered by tool, outcome and key without reading every row."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0001_initial"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="call",
            name="call_by_tenant",
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tenant", "id", "key", "tool", "outcome"], name="call_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tool", "id", "tenant", "outcome"], name="call_by_tool"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("outcome", "ok"), _negated=True),
                fields=["outcome", "id", "tenant", "tool"],
                name="call_by_outcome",
            ),
        ),
    ]
