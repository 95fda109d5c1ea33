"""From what people record to label distributions."""
