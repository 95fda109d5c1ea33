"""The default model against tuned peers, on real tables that packages ship."""
