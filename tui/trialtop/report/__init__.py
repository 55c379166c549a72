"""A summary, comparison or ledger as text, Markdown, JSON, CSV or HTML."""
