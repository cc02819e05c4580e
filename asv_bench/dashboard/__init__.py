"""The dashboard: a static front page, and beneath it the pages that asv publishes."""
