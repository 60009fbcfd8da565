"""Pictures of what a transform does."""
