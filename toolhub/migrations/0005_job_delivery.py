"""Lets a tenant's stored results be bounded, and deadlines follow a clock that jumps."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0004_invitation_key"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="deadline_set_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="delivery",
            field=models.CharField(
                choices=[("request", "In Request"), ("promised", "Promised"), ("collected", "Collected")],
                default="promised",
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="result_bytes",
            field=models.PositiveIntegerField(blank=True, null=True),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["tenant", "delivery", "ended_at", "result_bytes"], name="job_by_delivery"),
        ),
    ]
