"""Notes when a key was rotated and who made a provisioning key, and fills both in from the history."""

import re
from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def fill_in_from_history(apps: Any, schema_editor: object) -> None:
    changes, keys = (apps.get_model("toolhub", name).objects for name in ("Change", "ApiKey"))
    users = apps.get_model(settings.AUTH_USER_MODEL).objects

    def key_of(change: Any) -> Any:
        hint = re.match(r".*\((th._\w{4})…\) of ", change.subject)
        return keys.filter(tenant=change.tenant_id, hint=hint[1]) if hint else keys.none()

    for change in changes.filter(action="rotated"):
        key_of(change).update(rotated_at=change.at)
    for change in changes.filter(action="created", origin="admin", subject__startswith="provisioning key "):
        key_of(change).update(made_by=users.filter(username=change.actor).first())


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0009_tool_alias"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="apikey",
            name="made_by",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="apikey",
            name="rotated_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.RunPython(fill_in_from_history, migrations.RunPython.noop),
    ]
