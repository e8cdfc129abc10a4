"""Lets the sweep find overdue jobs without reading every unfinished one."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0002_index_the_log_by_tool_and_outcome"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["state", "deadline"], name="job_by_deadline"),
        ),
    ]
