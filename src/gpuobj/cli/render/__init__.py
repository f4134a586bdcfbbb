"""Answers as text for people: tables, pages and Markdown."""
