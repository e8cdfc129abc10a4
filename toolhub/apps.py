"""Registers Toolhub with Django."""

from django.apps import AppConfig


class ToolhubConfig(AppConfig):
    name = "toolhub"
