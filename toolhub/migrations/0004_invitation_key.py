"""Lets an invitation end with the provisioning key that made it."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0003_job_by_deadline"),
    ]

    operations = [
        migrations.AddField(
            model_name="invitation",
            name="key",
            field=models.ForeignKey(
                blank=True, null=True, on_delete=models.CASCADE, related_name="+", to="toolhub.apikey"
            ),
        ),
    ]
