"""Turns documents into Markdown, as a person sees them. This code runs only in the extractor's child process."""
