"""A report as terminal text, JSON, Markdown or one offline page."""
