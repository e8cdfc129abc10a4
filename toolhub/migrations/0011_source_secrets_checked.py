"""Marks the sources whose settings may still hold a secret in the clear. The next start encrypts those."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("toolhub", "0010_key_maker_and_rotation"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="secrets_checked",
            field=models.BooleanField(db_default=False, default=False),
        ),
    ]
