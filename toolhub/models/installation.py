"""The one row that stands for the whole installation."""

from django.db import models


class Installation(models.Model):
    #: Grows with every change of configuration; each process polls it. Writers lock this row first.
    version = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return "installation"

    @classmethod
    def current_version(cls) -> int:
        return cls.objects.values_list("version", flat=True).first() or 0
