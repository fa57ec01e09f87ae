"""The command, the pages, batches and the demo."""
