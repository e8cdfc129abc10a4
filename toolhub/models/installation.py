"""The one row that stands for the whole installation."""

from django.db import models


class Installation(models.Model):
    #: Grows with every change of configuration; each process polls it. Writers lock this row first.
    version = models.BigIntegerField(default=0)
    #: A known text under the secret key. A process that cannot decrypt it has another key.
    key_check = models.TextField(blank=True)
    #: Random, and also kept in the home folder. A process that finds another there has another home.
    home_id = models.CharField(max_length=32, blank=True)

    def __str__(self) -> str:
        return "installation"

    @classmethod
    def current_version(cls) -> int:
        return cls.objects.values_list("version", flat=True).first() or 0
