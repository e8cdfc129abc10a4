"""Renames a field in the model only. Its column keeps its name, so the previous release can still write to it."""

from django.db import migrations, models

ORIGINS = [
    ("admin", "Admin"),
    ("api", "API"),
    ("manifest", "Manifest"),
    ("command", "Command"),
    ("member", "Members' site"),
    ("system", "System"),
]


class Migration(migrations.Migration):
    dependencies = [("toolhub", "0005_job_delivery")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("change", "door", "origin"),
                migrations.AlterField(
                    "change", "origin", models.CharField(choices=ORIGINS, db_column="door", max_length=10)
                ),
            ]
        )
    ]
