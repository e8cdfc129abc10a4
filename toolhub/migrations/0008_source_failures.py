"""Counts the calls in a row that a source's service has failed."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0007_submission"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="failures",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
    ]
